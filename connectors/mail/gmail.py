"""Gmail as a source: Pub/Sub says that a mailbox changed, and its history says how."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any
from urllib.parse import quote

import msgspec
import structlog
from msgspec import Struct

from reveil.config.base64url import from_text
from reveil.config.calling import call_own, cause_of
from reveil.config.errors import ConfigError, InvalidInputError, NotFoundError
from reveil.config.relay import ChoiceError, Chooser, Relay
from reveil.config.settings import DAY
from reveil.config.sources import HookRequest, HookResponse, Inlet, Poller, Webhook
from reveil.connectors.calls import Calls
from reveil.connectors.mail.reading import read_mail
from reveil.connectors.webhooks.pubsub import Pushes
from reveil.connectors.webhooks.signed import unrouted

log = structlog.get_logger()

_LABEL = "INBOX"
_CLOCK_SLACK = 300


class _Cursor(Struct, frozen=True):
    """All mail up to a history id is published, and so is all that came between two times."""

    history: str
    began: int
    complete: int


class Gmail(Calls, Webhook, Poller):
    """Each mail that reaches the inbox of some Gmail accounts, as an untrusted event.

    Args:
        mailboxes: The accounts' addresses, or a function that gives them.
        token: From an address to a fresh OAuth access token that may read its mail, or to None
            for an account that is no longer connected.
        topic: The Pub/Sub topic, as "projects/<project>/topics/<topic>".
        audience: The push subscription's audience; unless you chose one, its endpoint's URL.
        service_account: The address of the account as which the subscription pushes.
        user: From `{"emailAddress": …}` to None, a user's id or several. By default the address.
        thread: From the same to a thread's name, or None for the main inbox.
        automatic: Also take mail marked Auto-Submitted, unless it is a reply or a bounce.
        seconds: The time between two looks for new mailboxes, and for watches to renew.
        name: It is served at `/hooks/<name>`, and is the events' source.
        api_url: Where the Gmail API is.
        keys_url: Where Google's public keys are.
    """

    def __init__(
        self,
        *,
        mailboxes: Sequence[str] | Callable[[], Any],
        token: Callable[[str], Any],
        topic: str | None,
        audience: str | None,
        service_account: str | None,
        user: Chooser = lambda payload: payload["emailAddress"],
        thread: Chooser | None = None,
        automatic: bool = False,
        seconds: float = 60,
        name: str = "gmail",
        api_url: str = "https://gmail.googleapis.com",
        keys_url: str = "https://www.googleapis.com/oauth2/v3/certs",
    ) -> None:
        super().__init__()
        self.name = name
        self._relay = Relay(name, user, thread)
        if not (topic and audience and service_account):
            raise ConfigError(
                f'the webhook "{name}" needs topic=, audience= and service_account=; '
                "check that each is set"
            )
        if isinstance(mailboxes, str) or not callable(token):
            raise ConfigError(
                f'"{name}" takes a list or a function as mailboxes=, and a function as token='
            )
        self._pushes = Pushes(self, keys_url, audience, service_account)
        self._mailboxes, self._token, self._topic = mailboxes, token, topic
        self._automatic, self._seconds, self._api_url = automatic, seconds, api_url.rstrip("/")

    async def receive(self, request: HookRequest, inlet: Inlet) -> HookResponse | None:
        news = await self._pushes.open(request)
        if not (isinstance(news, dict) and isinstance(address := news.get("emailAddress"), str)):
            raise InvalidInputError("a push of Gmail's has an emailAddress")
        try:
            # With no cursor it is not watched from here, or the poller is just about to read it.
            if (cursor := await _load(inlet, address := address.lower())) and (
                account := await self._account(address)
            ):
                await self._catch_up(inlet, account, cursor)
        except ChoiceError as error:
            return unrouted(error)
        return None

    async def poll(self, inlet: Inlet) -> float:
        given = self._mailboxes
        for address in await call_own(given) if callable(given) else given:
            try:
                await self._keep_watched(inlet, address.lower())
            except Exception as error:  # one revoked token must not let the other watches lapse
                cause = cause_of(error)
                log.warning("gmail.unwatched", source=self.name, mailbox=address, cause=cause)
        return self._seconds

    async def _keep_watched(self, inlet: Inlet, address: str) -> None:
        """Renew the watch each day, and fetch whatever a dropped push left behind."""
        key, now = f"renew {address} {self._topic}", int(time.time())
        if now < int(await inlet.load(key) or 0) or not (account := await self._account(address)):
            return
        watch = await account.ask("watch", {"topicName": self._topic, "labelIds": [_LABEL]})
        if (cursor := await _load(inlet, address)) is None:
            await _save(inlet, address, cursor := _Cursor(str(watch["historyId"]), now, now))
        await self._catch_up(inlet, account, cursor)
        halfway = (now + int(watch["expiration"]) // 1000) // 2
        await inlet.save(key, str(min(now + DAY, halfway)))

    async def _account(self, address: str) -> "_Account | None":
        token = await call_own(self._token, address)
        return _Account(self, self._api_url, address, token) if token else None

    async def _catch_up(self, inlet: Inlet, account: "_Account", cursor: _Cursor) -> None:
        """Two gateways may do this at once: the cursor may step back, and ids drop repeats."""
        inboxes = await self._relay.choose({"emailAddress": account.address})
        async for ids, reached in account.news(cursor):
            for id in ids if inboxes else ():
                raw = await account.download(id)
                mail = raw and await call_own(read_mail, raw, self.name, automatic=self._automatic)
                if mail:
                    data = {"mailbox": account.address, "gmail_id": id, **mail}
                    await self._relay.publish(inlet, inboxes, f"{id} {account.address}", data)
            # After each change, so that a push that runs out of time is not begun all over.
            await _save(inlet, account.address, reached)


class _Account:
    """The Gmail API, for one mailbox."""

    def __init__(self, calls: Calls, api_url: str, address: str, token: str) -> None:
        self.address = address
        self._calls, self._headers = calls, {"authorization": f"Bearer {token}"}
        self._url = f"{api_url}/gmail/v1/users/{quote(address, safe='@')}"

    async def ask(self, path: str, body: object = None, **query: Any) -> Any:
        method, url = "GET" if body is None else "POST", f"{self._url}/{path}"
        answer = await self._calls.call(
            "Gmail", method, url, params=query, json=body, headers=self._headers
        )
        if answer.status == 404:
            raise NotFoundError(f"Gmail answered 404 to {path}")
        return answer.json()

    async def news(self, cursor: _Cursor) -> AsyncIterator[tuple[list[str], _Cursor]]:
        """The ids of new mail, oldest first, each lot with the cursor that follows it."""
        now, latest = int(time.time()), cursor.history
        query = {"startHistoryId": latest, "historyTypes": "messageAdded", "labelId": _LABEL}
        try:
            async for page in self._pages("history", **query):
                for change in page.get("history", ()):
                    ids = [added["message"]["id"] for added in change.get("messagesAdded", ())]
                    yield ids, _Cursor(str(change["id"]), cursor.began, cursor.complete)
                latest = page["historyId"]
            yield [], _Cursor(str(latest), cursor.began, now)
        except NotFoundError:  # Gmail keeps about a week of history
            # Read before the listing, so that mail that comes meanwhile is after the new cursor.
            latest = (await self.ask("profile"))["historyId"]
            after = max(cursor.began, cursor.complete - _CLOCK_SLACK)
            pages = self._pages("messages", labelIds=_LABEL, q=f"after:{after}")
            ids = [mail["id"] async for page in pages for mail in page.get("messages", ())]
            yield ids[::-1], _Cursor(str(latest), cursor.began, now)

    async def download(self, id: str) -> bytes:
        """Empty if the mail has been deleted."""
        try:
            return from_text((await self.ask(f"messages/{id}", format="raw"))["raw"])
        except NotFoundError:
            return b""

    async def _pages(self, path: str, **query: Any) -> AsyncIterator[Any]:
        yield (page := await self.ask(path, **query))
        while token := page.get("nextPageToken"):
            yield (page := await self.ask(path, **query, pageToken=token))


async def _load(inlet: Inlet, address: str) -> _Cursor | None:
    saved = await inlet.load(f"cursor {address}")
    return msgspec.json.decode(saved, type=_Cursor) if saved else None


async def _save(inlet: Inlet, address: str, cursor: _Cursor) -> None:
    await inlet.save(f"cursor {address}", msgspec.json.encode(cursor).decode())
