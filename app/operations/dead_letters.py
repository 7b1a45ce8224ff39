"""Dead letters: events that could not be handled, and messages that could not be sent."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from reveil.broker.broker import Broker
from reveil.broker.inboxes import dead
from reveil.broker.watching import indexes
from reveil.broker.watching.indexes import Mark
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.events import Due, decode_event
from reveil.config.records import DeadLetter
from reveil.operations.pages import LIMIT, MAX_LIMIT, Page, Paging, Report, moment
from reveil.operations.users import known


class LetterInfo(Struct, frozen=True):
    """A dead letter: "in" for an event, "out" for a message."""

    id: str
    user: str
    thread: str
    direction: Literal["in", "out"]
    channel: str
    at: datetime
    cause: str


class LetterDetail(LetterInfo, frozen=True):
    """A dead letter with its body. Bytes that are not UTF-8 are written as `\\xNN`."""

    body: str


class Tally(Struct, frozen=True):
    """How many letters were dealt with, and how many stay because they cannot be retried."""

    done: int
    kept: int


class DeadLetters:
    """`client.dead_letters`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def page(
        self, *, user: str | None = None, after: str | None = None, limit: int = LIMIT
    ) -> Page[LetterInfo]:
        """Dead letters, oldest first."""
        paging = Paging(after, limit)
        if user is None:
            marks = indexes.dead_letters(self._broker, paging.after, limit)
            page = await paging.load(marks, self._load)
        else:
            page = paging.cut((Mark(each.at, each.id), each) for each in await self._of(user))
        return Page(tuple(map(_info, page.items)), page.next)

    async def get(self, id: str, *, user: str) -> LetterDetail:
        """One dead letter."""
        letter = await self._find(id, user)
        body = (await dead.body_of(self._broker, letter) or b"").decode(errors="backslashreplace")
        return LetterDetail(**asdict(_info(letter)), body=body)

    async def retry(self, id: str, *, user: str, body: bytes | str | None = None) -> LetterInfo:
        """Give an event to its inbox again, or a message to its queue. `body` corrects an event."""
        letter = await self._find(id, user)
        if not await self._retry(letter, body.encode() if isinstance(body, str) else body):
            raise _gone(id, user)
        return _info(letter)

    async def discard(self, id: str, *, user: str) -> LetterInfo:
        """Remove a dead letter for good."""
        letter = await self._find(id, user)
        if not await dead.discard(self._broker, letter):
            raise _gone(id, user)
        return _info(letter)

    async def retry_all(self, *, user: str | None = None, report: Report | None = None) -> Tally:
        """Retry everyone's dead letters, or a user's, oldest first."""
        return await self._each(self._retry, user, report)

    async def discard_all(self, *, user: str | None = None, report: Report | None = None) -> Tally:
        """Remove everyone's dead letters, or a user's, for good."""
        return await self._each(lambda letter: dead.discard(self._broker, letter), user, report)

    async def _each(
        self, act: Callable[[DeadLetter], Awaitable[bool]], user: str | None, report: Report | None
    ) -> Tally:
        done = kept = 0
        async for letter in self._dead_by_now(user):
            try:
                done += await act(letter)
            except InvalidInputError:
                kept += 1
            if report:
                report(done + kept)
        return Tally(done, kept)

    async def _dead_by_now(self, user: str | None) -> AsyncIterator[DeadLetter]:
        """Later ones are left, or letters that die again at once would be retried for ever."""
        if user is not None:
            for each in await self._of(user):
                yield each
            return
        now = await self._broker.now()
        async for mark in indexes.dead_letters(self._broker, Mark(), MAX_LIMIT):
            if mark.score > now:
                return
            if (letter := await self._load(mark)) and letter.at == mark.score:
                yield letter

    async def _retry(self, letter: DeadLetter, corrected: bytes | None = None) -> bool:
        if corrected is not None and letter.direction == "out":
            raise InvalidInputError("only an event can be corrected; retry a message as it is")
        body = await dead.body_of(self._broker, letter) if corrected is None else corrected
        if body is None:
            if await dead.get(self._broker, letter.user, letter.id) != letter:
                return False  # another operator took it, and its body went with it
            raise InvalidInputError("the letter's body is gone from the object store; delete it")
        if letter.direction == "in":
            _check_event(letter, body)
        return await dead.retry(self._broker, letter, body)

    async def _load(self, mark: Mark) -> DeadLetter | None:
        return await dead.get(self._broker, *mark.member.split(" ", 1))

    async def _of(self, user: str) -> list[DeadLetter]:
        if user != dead.NOBODY:
            await known(self._broker, user)
        return await dead.get_all(self._broker, user)

    async def _find(self, id: str, user: str) -> DeadLetter:
        if letter := await dead.get(self._broker, user, id):
            return letter
        raise _gone(id, user)


def _check_event(letter: DeadLetter, body: bytes) -> None:
    if letter.user == dead.NOBODY:
        raise InvalidInputError("its subject names no user; publish it again, and delete this one")
    try:
        event = decode_event(body)
    except InvalidInputError as error:
        raise InvalidInputError(f"{error}; retry it with a corrected body") from None
    if isinstance(event, Due):
        raise InvalidInputError('events of the kind "due" come again by themselves; delete it')


def _gone(id: str, user: str) -> NotFoundError:
    return NotFoundError(
        f"{user!r} has no dead letter {id[:80]!r}; it may have been retried or deleted"
    )


def _info(letter: DeadLetter) -> LetterInfo:
    return LetterInfo(
        id=letter.id,
        user=letter.user,
        thread=letter.thread,
        direction=letter.direction,
        channel=letter.channel,
        at=moment(letter.at),
        cause=letter.cause,
    )
