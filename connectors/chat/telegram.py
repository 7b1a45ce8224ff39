"""Telegram's Bot API, in both directions."""

import os
import re
from collections.abc import Sequence
from typing import Any

import msgspec
import structlog

from reveil.config.channel import Sendable
from reveil.config.errors import ConfigError, GiveUpError, InvalidInputError
from reveil.config.limits import Rate
from reveil.config.seams import AccountError
from reveil.config.sources import HookRequest, Inlet, Poller, Webhook
from reveil.connectors.chat import buttons
from reveil.connectors.chat.api import Api
from reveil.connectors.chat.buttons import Button, Words
from reveil.connectors.chat.chat import Chat, Said, check_token, place_of
from reveil.connectors.chat.files import File
from reveil.connectors.chat.telegram_updates import Message, Press, Update
from reveil.connectors.chat.text import Span, text_of, units
from reveil.connectors.webhooks.signatures import Secret, Secrets

log = structlog.get_logger()

_POLL_SECONDS = 25
_KINDS = ("message", "callback_query")
_ENTITIES = {"strike": "strikethrough"}
_UNSET: Any = object()


class _MovedError(GiveUpError):
    """A group has become a supergroup, which has another id."""

    def __init__(self, chat: str) -> None:
        super().__init__("Telegram has made the group a supergroup")
        self.chat = chat


class Telegram(Chat):
    """A Telegram bot. Put it in `channels=`, and the gateway hears it too.

    Args:
        token: The bot's token, from @BotFather.
        secret: The webhook's secret token. With it, updates come to `/hooks/<name>`; without it,
            they are fetched by long polling, which needs no public address.
        owner: A user for whom `reveil up` prints a link code until they are linked.
        rate: The limit for the bot as a whole, which Telegram raises for paid broadcasts.
        base_url: By default TELEGRAM_API_URL, or else Telegram's own.
        words: The channel's own texts.
        name: The channel's name.
    """

    most_units = 4096
    chat_rate = Rate(1, 1)
    group_rate = Rate(20, 60)

    def __new__(cls, *args: Any, secret: Secret = _UNSET, **options: Any) -> "Telegram":
        # A secret of None is a variable that was not set, and must not quietly turn to polling.
        chosen = _Polled if secret is _UNSET else _Hooked
        return super().__new__(chosen if cls is Telegram else cls)

    def __init__(
        self,
        token: str | None,
        *,
        secret: Secret = _UNSET,
        owner: str | None = None,
        rate: Rate = Rate(30, 1),  # noqa: B008
        base_url: str | None = None,
        words: Words | None = None,
        name: str = "telegram",
    ) -> None:
        token = check_token("Telegram", token)
        if not (shape := re.fullmatch(r"(\d+):.+", token)):
            raise ConfigError("Telegram's token is digits, a colon and a key; ask @BotFather")
        root = base_url or os.getenv("TELEGRAM_API_URL") or "https://api.telegram.org"
        super().__init__(name, Api("Telegram", f"{root.rstrip('/')}/bot{token}", {}), owner, words)
        self.rate = rate
        self._files = f"{root.rstrip('/')}/file/bot{token}"
        self._bot = int(shape[1])
        self._username = ""
        if secret is not _UNSET:
            self._secrets = Secrets(f'the channel "{name}"', secret)

    def place_rates(self, message: Sendable) -> dict[str, Rate]:
        """The ids of groups are negative."""
        chat = place_of(message).partition(":")[0]
        group = {f"group {chat}": self.group_rate} if chat.startswith(("-", "@")) else {}
        return group | {f"chat {chat}": self.chat_rate}

    async def invitation(self, code: str) -> str:
        """A link that opens the bot's chat, and sends the code."""
        return f"open https://t.me/{await self._own_name()}?start={code} and press Start"

    def _content(self, spans: Sequence[Span], under: Sequence[Button]) -> dict[str, Any]:
        entities, at = [], 0
        for span in spans:
            where = {"offset": at, "length": units(span.text)}
            at += where["length"]
            # Code can be combined with no other entity.
            styles = ("code",) if "code" in span.styles else span.styles
            marks = [{"type": _ENTITIES.get(style, style)} for style in styles]
            if span.url:
                link = {"type": "text_link", "url": span.url}
                marks = [link] if "code" in styles else [link, *marks]
            entities += [{**mark, **where} for mark in marks]
        content: dict[str, Any] = {"text": text_of(spans), "entities": entities}
        if keys := [{"text": each.label, "callback_data": each.data} for each in under]:
            content["reply_markup"] = {"inline_keyboard": [keys]}
        return content

    async def _post(self, place: str, content: dict[str, Any]) -> None:
        chat, topic, earlier, *_ = f"{place}::".split(":")
        fields = content | {"chat_id": chat, "link_preview_options": {"is_disabled": True}}
        if topic.isdecimal():
            fields["message_thread_id"] = int(topic)
        if earlier.isdecimal():
            reply = {"message_id": int(earlier), "allow_sending_without_reply": True}
            fields["reply_parameters"] = reply
        try:
            await self._call("sendMessage", **fields)
        except _MovedError as moved:  # the ids of its messages do not move with it
            await self._post(moved.chat, content)

    async def _download(self, file: File) -> bytes:
        """Telegram refuses one of more than 20 MB."""
        found = await self._call("getFile", file_id=file.handle)
        answer = await self._api.get(f"{self._files}/{found.get('file_path')}")
        answer.check()
        return answer.body

    async def _call(self, method: str, **fields: Any) -> Any:
        status, body = await self._api.post(method, fields)
        if body["ok"]:
            return body.get("result")
        if status in (401, 404):
            raise AccountError("Telegram refuses the bot's token; check it with @BotFather")
        if chat := body.get("parameters", {}).get("migrate_to_chat_id"):
            raise _MovedError(str(chat))
        cause = f"Telegram says: {str(body.get('description'))[:200]}"
        raise AccountError(cause) if status == 409 else GiveUpError(cause)

    async def _own_name(self) -> str:
        self._username = self._username or (await self._call("getMe"))["username"]
        return self._username

    async def _take(self, update: Update, inlet: Inlet) -> None:
        id = f"{self._bot}-{update.update_id}"
        if update.message:
            await self._take_message(id, update.message, inlet)
        elif update.callback_query:
            await self._take_press(id, update.callback_query, inlet)

    async def _take_message(self, id: str, message: Message, inlet: Inlet) -> None:
        sender, earlier = message.sender, message.reply_to_message
        if sender is None or sender.is_bot or message.sender_chat:
            return
        own, quoted = message.words(self._bot)
        private = message.chat.type == "private"
        replies = earlier is not None and earlier.is_from(self._bot)
        # What a person says to the others in a group is not for their agent to answer there.
        if private or replies or re.search(rf"@{await self._own_name()}\b", own, re.I):
            question = earlier.button_data if earlier and replies else ""
            question = question if buttons.is_question(question) else ""
            said = Said(id, str(sender.id), message.place, private, own, quoted, question)
            await self._hear(said._replace(files=message.uploads), inlet)

    async def _take_press(self, id: str, press: Press, inlet: Inlet) -> None:
        if not (message := press.message):
            return
        said, calls = Said(id, str(press.sender.id), message.place, False, ""), []
        if buttons.is_question(press.data):
            toast = self._words.answer
        elif await self._press(said, press.data, inlet):
            toast, where = "", {"chat_id": message.chat.id, "message_id": message.message_id}
            calls.append(self._call("editMessageReplyMarkup", **where))
        else:
            toast = self._words.not_yours
        calls.append(self._call("answerCallbackQuery", callback_query_id=press.id, text=toast))
        await self._courtesy(*calls)


class _Polled(Telegram, Poller):
    async def poll(self, inlet: Inlet) -> float:
        """No offset is kept: after a quiet week ids start anew, and an old one would drop news."""
        updates = await self._call("getUpdates", timeout=_POLL_SECONDS, allowed_updates=_KINDS)
        for update in updates:
            try:
                await self._take(msgspec.convert(update, Update), inlet)
            except (msgspec.ValidationError, InvalidInputError) as error:
                # It would come first for ever, and hold up everyone's messages.
                log.warning("update.skipped", channel=self.name, cause=str(error))
        if updates:
            await self._call("getUpdates", offset=updates[-1]["update_id"] + 1, limit=1)
        return 0


class _Hooked(Telegram, Webhook):
    async def receive(self, request: HookRequest, inlet: Inlet) -> None:
        """Telegram signs nothing: it sends the secret itself."""
        self._secrets.check_token(request.headers.get("x-telegram-bot-api-secret-token", ""))
        try:
            update = msgspec.json.decode(request.body, type=Update)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidInputError(f"the update is malformed: {error}") from None
        await self._take(update, inlet)
