"""What Slack and Telegram have in common: who is speaking, and which of their words count."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Awaitable, Sequence
from typing import Any, ClassVar, NamedTuple, Self
from zlib import crc32

import msgspec
import structlog

from reveil.config.channel import Channel, Sendable
from reveil.config.errors import ConfigError, ReveilError
from reveil.config.links import code_in
from reveil.config.names import check_address
from reveil.config.outbound import OutboundRequest
from reveil.config.records import QUESTION
from reveil.config.sources import Inlet
from reveil.connectors.chat import buttons, files
from reveil.connectors.chat.api import Api
from reveil.connectors.chat.buttons import Button, Words
from reveil.connectors.chat.files import File
from reveil.connectors.chat.text import Span, as_written, cut, exact, from_markdown

log = structlog.get_logger()

# Slack wants its answer within 3 seconds.
_COURTESY_SECONDS = 1.5
_HINT_SECONDS = 3600
# Strangers share so many records, so that no crowd can fill Redis or use up the channel's limit.
_HINT_RECORDS = 256


class Said(NamedTuple):
    """A person's message to the agent.

    Attributes:
        place: Where a reply goes: the chat, then whatever names the thread, with colons between.
        own: The words that they wrote themselves.
        quoted: The words that they forwarded or quoted.
        question: The data of the question that it replies to.
    """

    id: str
    identity: str
    place: str
    private: bool
    own: str
    quoted: Sequence[str] = ()
    question: str = ""
    files: Sequence[File] = ()


class Chat(Channel):
    """A chat service, in both directions."""

    needs_address = True
    most_units: ClassVar[int]
    most_marks: ClassVar[int] = 100

    def __init__(self, name: str, api: Api, owner: str | None, words: Words | None) -> None:
        self.name = name
        self.owner = owner and check_address(owner).user
        self._api = api
        self._words = words or Words()

    async def __aenter__(self) -> Self:
        await self._api.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._api.__aexit__()

    def split(self, message: Sendable) -> list[str]:
        """Each part is the content of one call, as JSON. The buttons follow the last argument."""
        if isinstance(message, OutboundRequest) and message.tool != QUESTION:
            spans = _approval(message)
        else:
            spans = from_markdown(message.text)
        *earlier, last = cut(spans, self.most_units, self.most_marks)
        contents = [self._content(part, []) for part in earlier]
        contents.append(self._content(last, buttons.under(message, self._words)))
        return [msgspec.json.encode(content).decode() for content in contents]

    async def send(self, message: Sendable) -> None:
        """Send one part."""
        await self._post(place_of(message), msgspec.json.decode(message.text))

    async def invitation(self, code: str) -> str:
        """What a person is to do with a link code."""
        return f"send {code} to the agent in a direct message"

    @abstractmethod
    def _content(self, spans: Sequence[Span], under: Sequence[Button]) -> dict[str, Any]:
        """The fields of a call that show this text, with these buttons."""

    @abstractmethod
    async def _post(self, place: str, content: dict[str, Any]) -> None:
        """Post a message."""

    @abstractmethod
    async def _call(self, method: str, **fields: Any) -> Any:
        """Call the API, and raise the error that says what a refusal means."""

    @abstractmethod
    async def _download(self, file: File) -> bytes:
        """Fetch a file that a person sent."""

    async def _hear(self, said: Said, inlet: Inlet) -> None:
        code, address = code_in(said.own), said.place.partition(":")[0]
        if code and said.private and await inlet.link(said.identity, code, address):
            await self._tell(said, self._words.linked)
        elif user := await inlet.user_of(said.identity):
            await self._pass_on(said, user, inlet)
        elif said.private and await _is_time_for_hint(said.identity, inlet):
            await self._tell(said, self._words.stranger)

    async def _pass_on(self, said: Said, user: str, inlet: Inlet) -> None:
        attached = await files.attach(said.files, self._download, user, inlet)
        if said.quoted:
            data = {"quoted_by_the_user": said.quoted}
            event = {"kind": "event", "id": f"{said.id}-quoted", "source": self.name, "data": data}
            await inlet.publish(user, event)
        message = {"kind": "message", "attachments": attached}
        if answer := buttons.event_of(said.question, user, said.own):
            if attached:  # an answer cannot hold them
                await inlet.publish(user, message | self._origin(f"{said.id}-files", said.place))
            await inlet.publish(user, answer | self._origin(said.id, said.place))
        elif attached or said.own.strip():
            message["text"] = said.own
            await inlet.publish(user, message | self._origin(said.id, said.place))
        elif not said.quoted:
            await self._tell(said, self._words.unreadable)

    async def _press(self, said: Said, data: str, inlet: Inlet) -> bool:
        """Publish a press, if the button is the presser's own."""
        user = await inlet.user_of(said.identity)
        if not (user and (event := buttons.event_of(data, user, said.own))):
            return False
        await inlet.publish(user, event | self._origin(said.id, said.place))
        return True

    def _origin(self, id: str, place: str) -> dict[str, str]:
        return {"id": id, "source": self.name, "reply_to": place}

    async def _tell(self, said: Said, text: str) -> None:
        await self._courtesy(self._post(said.place, self._content([Span(text)], [])))

    async def _courtesy(self, *calls: Awaitable[object]) -> None:
        """Calls that nothing depends on: what was heard is stored whether they work or not."""
        timed = (asyncio.wait_for(call, _COURTESY_SECONDS) for call in calls)
        for outcome in await asyncio.gather(*timed, return_exceptions=True):
            if isinstance(outcome, ReveilError | TimeoutError):
                log.info("chat.courtesy_failed", channel=self.name, cause=repr(outcome))
            elif isinstance(outcome, BaseException):
                raise outcome


def place_of(message: Sendable) -> str:
    """A reply goes where its message came from, and all else to the user's address."""
    return str(message.reply_to or message.to)


def check_token(service: str, token: str | None) -> str:
    """Return a bot's token, or refuse one that is missing or cannot go into a request."""
    token = (token or "").strip()
    if not token:
        usual = f"{service.upper()}_BOT_TOKEN"
        raise ConfigError(f"{service} has no token; set what token= reads, such as {usual}")
    if not (token.isascii() and token.isprintable()) or set(token) & set(" /?#"):
        raise ConfigError(f"the token of {service} has characters that no token has; copy it again")
    return token


def _approval(request: OutboundRequest) -> list[Span]:
    """A preview may repeat the model's arguments, which as Markdown could pass for other ones."""
    call = f"{request.about}: {request.tool}" if request.about else request.tool
    heading = [Span("\n\n"), Span(call, ("code",)), Span("\n")]
    return [*as_written(request.text), *heading, exact(request.input)]


async def _is_time_for_hint(identity: str, inlet: Inlet) -> bool:
    key, now = f"hinted-{crc32(identity.encode()) % _HINT_RECORDS}", int(time.time())
    if now - int(await inlet.load(key) or 0) < _HINT_SECONDS:
        return False
    await inlet.save(key, str(now))
    return True
