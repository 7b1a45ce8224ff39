"""The messages of a version on trial that wait for a reviewer."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump, unchanged
from reveil.broker.queues import reviews, undelivered
from reveil.broker.queues.reviews import Held
from reveil.broker.state import figures, requests
from reveil.broker.watching import indexes
from reveil.broker.watching.indexes import Mark
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.names import Address
from reveil.config.outbound import OutboundRequest
from reveil.config.rollout import version_of
from reveil.operations.pages import LIMIT, Page, Paging, moment
from reveil.operations.requests import Requests
from reveil.operations.users import known

MOST_CHARACTERS = 100_000

_EXCERPT = 2000


class Review(Struct, frozen=True):
    """A message that waits. `tool` and `input` are those of a request."""

    id: str
    user: str
    version: str
    run: str
    at: datetime
    channel: str
    text: str
    tool: str | None = None
    input: dict[str, Any] | None = None


class Reviews:
    """`client.reviews`. Decide in any order: a user's messages leave in their own."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def page(
        self, *, user: str | None = None, after: str | None = None, limit: int = LIMIT
    ) -> Page[Review]:
        """The waiting messages, oldest first."""
        paging = Paging(after, limit)
        if user is not None:
            own = await reviews.waiting(self._broker, await known(self._broker, user))
            return paging.cut((Mark(each.at, each.message.id), _info(each)) for each in own)

        async def load(mark: Mark) -> Review | None:
            whose, _, id = mark.member.partition(" ")
            with suppress(NotFoundError):
                return await self.get(id, user=whose)
            return None

        return await paging.load(indexes.reviews(self._broker, paging.after, limit), load)

    async def get(self, id: str, *, user: str) -> Review:
        """One waiting message."""
        return _info(await self._find(id, user))

    async def accept(self, id: str, *, user: str, text: str | None = None) -> Review:
        """Let a message go; with `text`, in those words, of which its agent is told."""
        held = await self._find(id, user)
        if text is None or text.strip() == held.message.text.strip():
            return await self._decide(held, held.message.text, "review_accepted", {})
        if not text.strip() or len(text) > MOST_CHARACTERS:
            raise InvalidInputError(f"a message has 1 to {MOST_CHARACTERS:,} characters")
        if isinstance(held.message, OutboundRequest):
            await self._reword(held.message, text)
        return await self._decide(held, text, "review_edited", {"sent_instead": text[:_EXCERPT]})

    async def reject(self, id: str, *, user: str, reason: str | None = None) -> Review:
        """Drop a message, and tell its agent. A request is denied, so that nothing waits on it."""
        held = await self._find(id, user)
        why = f"A reviewer held this back from the user. {reason or ''}"[:_EXCERPT].strip()
        decided = await self._decide(held, None, "review_rejected", {"cause": why})
        if isinstance(message := held.message, OutboundRequest):
            with suppress(NotFoundError):
                await Requests(self._broker).deny(
                    message.request.partition("-")[0], user=user, text=why
                )
        return decided

    async def _reword(self, message: OutboundRequest, text: str) -> None:
        """The user's front end also lists the request's own record."""
        broker, id = self._broker, message.request.partition("-")[0]
        keys = broker.keys.of(Address(message.user))
        if request := await requests.get(broker.redis, keys, id):
            write = Change([("HSET", keys.requests, id, dump(replace(request, text=text)))])
            await broker.transact(write + unchanged(keys.requests, id, dump(request)))

    async def _find(self, id: str, user: str) -> Held:
        for held in await reviews.waiting(self._broker, await known(self._broker, user)):
            if held.message.id == id:
                return held
        raise _gone(id, user)

    async def _decide(
        self, held: Held, text: str | None, counter: str, news: dict[str, str]
    ) -> Review:
        broker, message = self._broker, held.message
        keys, now = broker.keys.of(Address(message.user)), await broker.now()
        also: Change = figures.add(keys.shard, now, held.prefix, {counter: 1})
        if news:  # or the agent would go on as if the user had read its own words
            facts = {"reviewed": message.id, "not_delivered": message.text[:_EXCERPT], **news}
            also += undelivered.news(keys, message.thread, f"review-{message.id}", facts, now)
        send = None if text is None else replace(message, text=text)
        if not await reviews.decide(broker, keys, held, send, also):
            raise _gone(message.id, message.user)
        return _info(held._replace(message=send or message))


def _gone(id: str, user: str) -> NotFoundError:
    return NotFoundError(f'no message {id[:80]!r} of "{user}" waits for review; it may be decided')


def _info(held: Held) -> Review:
    message, version = held.message, version_of(held.prefix)
    review = Review(
        message.id,
        message.user,
        version,
        message.run,
        moment(held.at),
        message.channel,
        message.text,
    )
    if isinstance(message, OutboundRequest):
        return replace(review, tool=message.tool, input=message.input)
    return review
