"""Slack: out by the Web API, and in by the Events API and interactivity."""

import os
from collections.abc import Sequence
from itertools import groupby
from typing import Any
from urllib.parse import parse_qs

import msgspec

from reveil.config.channel import Sendable
from reveil.config.errors import GiveUpError, InvalidInputError, PostponeError, RetryError
from reveil.config.limits import MAX_ATTACHMENT_BYTES, Rate
from reveil.config.seams import AccountError
from reveil.config.sources import HookRequest, HookResponse, Inlet, Webhook
from reveil.connectors.chat.api import Api
from reveil.connectors.chat.buttons import Button, Words
from reveil.connectors.chat.chat import Chat, Said, check_token, place_of
from reveil.connectors.chat.files import File
from reveil.connectors.chat.slack_payloads import Envelope, Event, Interaction, escape
from reveil.connectors.chat.text import Span, text_of
from reveil.connectors.webhooks.signatures import Secret, Secrets, check_time

# The notification's text. Escaping can make it five times as long.
_PREVIEW = 500
_OPERATORS = {
    *("invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired"),
    *("missing_scope", "not_allowed_token_type", "no_permission", "accesslimited"),
    *("team_access_not_granted", "org_login_required", "ekm_access_denied"),
    *("messages_tab_disabled", "message_limit_exceeded"),
}
_PASSING = {
    *("ratelimited", "rate_limited", "service_unavailable", "request_timeout"),
    *("internal_error", "fatal_error", "team_added_to_org"),
}
_PERMANENT = {
    *("channel_not_found", "not_in_channel", "is_archived", "user_not_found"),
    *("invalid_blocks", "invalid_arguments", "msg_too_long", "msg_blocks_too_long", "no_text"),
    *("restricted_action", "restricted_action_read_only_channel", "cannot_reply_to_message"),
    *("restricted_action_thread_only_channel", "restricted_action_non_threadable_channel"),
    *("restricted_action_thread_locked", "posting_to_channel_denied"),
}


class Slack(Chat, Webhook):
    """A Slack app in one workspace. Put it in `channels=`, and the gateway hears it too.

    Args:
        token: The bot token, with the scopes chat:write, im:history, app_mentions:read, files:read.
        secret: The app's signing secret, or several during a rotation.
        owner: A user for whom `reveil up` prints a link code until they are linked.
        rate: The limit for the workspace, which Slack gives as several hundred a minute.
        base_url: By default SLACK_API_URL, or else Slack's own.
        words: The channel's own texts.
        name: The channel's name. Events and interactions both come to `/hooks/<name>`.
    """

    most_units = 3000
    channel_rate = Rate(1, 1)

    def __init__(
        self,
        token: str | None,
        *,
        secret: Secret = None,
        owner: str | None = None,
        rate: Rate = Rate(5, 1),  # noqa: B008
        base_url: str | None = None,
        words: Words | None = None,
        name: str = "slack",
    ) -> None:
        root = base_url or os.getenv("SLACK_API_URL") or "https://slack.com/api"
        bearer = {"authorization": f"Bearer {check_token('Slack', token)}"}
        super().__init__(name, Api("Slack", root.rstrip("/"), bearer), owner, words)
        self.rate = rate
        self._secrets = Secrets(f'the channel "{name}"', secret)

    def place_rates(self, message: Sendable) -> dict[str, Rate]:
        """The limit is the channel's, however many users and threads share it."""
        return {f"chat {place_of(message).partition(':')[0]}": self.channel_rate}

    async def receive(self, request: HookRequest, inlet: Inlet) -> HookResponse | None:
        """An event is JSON, and an interaction is a form with JSON in it."""
        stamp = request.headers.get("x-slack-request-timestamp", "")
        check_time(stamp)
        signature = request.headers.get("x-slack-signature", "").removeprefix("v0=")
        self._secrets.check(f"v0:{stamp}:".encode() + request.body, [signature])
        try:
            if request.body.lstrip().startswith(b"{"):
                return await self._take(msgspec.json.decode(request.body, type=Envelope), inlet)
            for payload in parse_qs(request.body.decode()).get("payload", ()):
                fields = msgspec.json.decode(payload, type=dict[str, Any])
                if fields.get("type") == "block_actions" and "message" in fields:
                    await self._take_actions(msgspec.convert(fields, Interaction), inlet)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidInputError(f"the payload is malformed: {error}") from None
        return None

    async def _take(self, envelope: Envelope, inlet: Inlet) -> HookResponse | None:
        if envelope.type == "url_verification":
            return HookResponse(envelope.challenge.encode())
        if envelope.event.get("type") in ("message", "app_mention"):
            event = msgspec.convert(envelope.event, Event)
            if event.is_for_agent:
                # Not the event's id: one message can come both as itself and as a mention.
                id = f"{event.channel}-{event.ts}"
                said = Said(id, event.user, event.place, event.private, *event.words())
                await self._hear(said._replace(files=event.uploads), inlet)
        return None

    async def _take_actions(self, used: Interaction, inlet: Inlet) -> None:
        person, channel, posted = used.user.id, used.channel.id, used.message
        for action in used.actions:
            typed = action.value if action.type == "plain_text_input" else None
            id, place = f"{person}-{action.action_ts}", f"{channel}:{posted.thread_ts}"
            said = Said(id, person, place, False, typed or "")
            if await self._press(said, action.action_id, inlet):
                blocks = [block for block in posted.blocks if block.get("type") == "rich_text"]
                fields = {"ts": posted.ts, "text": posted.text, "blocks": blocks, "parse": "none"}
                call = self._call("chat.update", channel=channel, **fields)
            else:
                text = escape(self._words.not_yours)
                call = self._call("chat.postEphemeral", channel=channel, user=person, text=text)
            await self._courtesy(call)

    def _content(self, spans: Sequence[Span], under: Sequence[Button]) -> dict[str, Any]:
        """In rich text a mention is an element of its own, so no text can turn into one."""
        sections = [
            {
                "type": "rich_text_preformatted" if is_block else "rich_text_section",
                "elements": [_element(span) for span in group],
            }
            for is_block, group in groupby(spans, lambda span: "pre" in span.styles)
        ]
        blocks: list[dict[str, Any]] = [{"type": "rich_text", "elements": sections}]
        if under and under[0].wants_words:
            field = {"type": "plain_text_input", "action_id": under[0].data}
            label = _label(self._words.answer_here)
            blocks.append(
                {"type": "input", "dispatch_action": True, "label": label, "element": field}
            )
        elif under:
            keys = [{"type": "button", "text": _label(b.label), "action_id": b.data} for b in under]
            blocks.append({"type": "actions", "elements": keys})
        return {"text": escape(text_of(spans).strip()[:_PREVIEW]), "blocks": blocks}

    async def _post(self, place: str, content: dict[str, Any]) -> None:
        channel, _, thread = place.partition(":")
        inert = {"unfurl_links": False, "unfurl_media": False, "mrkdwn": False, "parse": "none"}
        within = {"thread_ts": thread} if thread else {}
        await self._call("chat.postMessage", channel=channel, **content, **inert, **within)

    async def _download(self, file: File) -> bytes:
        if file.handle.isalnum():  # an id, and this method reads no JSON
            found = (await self._call(f"files.info?file={file.handle}"))["file"]
            if found.get("size", 0) > MAX_ATTACHMENT_BYTES:
                raise GiveUpError("too large")
            file = File(found.get("url_private", ""), file.name, found.get("mimetype", ""), 0)
        answer = await self._api.get(file.handle)
        # Without the scope it gives its page for signing in, or a redirect to that.
        is_page = "html" in answer.headers.get("content-type", "") and "html" not in file.media_type
        if answer.status == 302 or (answer.status == 200 and is_page):
            raise GiveUpError("Slack withholds it; the app needs the scope files:read")
        answer.check()
        return answer.body

    async def _call(self, method: str, **fields: Any) -> Any:
        _, body = await self._api.post(method, fields)
        if body["ok"]:
            return body
        error = str(body.get("error"))[:100]
        if error in _OPERATORS:
            raise AccountError(f"Slack says {error}; check the app's token, scopes and settings")
        if error in _PASSING:
            raise PostponeError(f"Slack says {error}")
        raise (GiveUpError if error in _PERMANENT else RetryError)(f"Slack says {error}")


def _element(span: Span) -> dict[str, Any]:
    element: dict[str, Any] = {"type": "link", "url": span.url} if span.url else {"type": "text"}
    if style := {name: True for name in span.styles if name != "pre"}:
        element["style"] = style
    return element | {"text": span.text}


def _label(text: str) -> dict[str, str]:
    return {"type": "plain_text", "text": text}
