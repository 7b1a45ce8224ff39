"""Waiting requests. Their tokens stay inside: seeing a request gives no power to answer it."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.queues import reviews
from reveil.broker.state import requests
from reveil.broker.watching import indexes
from reveil.broker.watching.indexes import Mark
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.events import Answer, decode_event
from reveil.config.names import Address, new_id
from reveil.config.records import QUESTION, Request
from reveil.operations.pages import LIMIT, Page, Paging, moment
from reveil.operations.users import known


class RequestInfo(Struct, frozen=True):
    """A call or a question that waits for its answer."""

    id: str
    user: str
    thread: str
    run: str
    tool: str
    input: dict[str, Any]
    text: str
    expires: datetime
    approver: str = ""
    """Who must answer it, if not this user."""
    about: str = ""
    """The user whose agent asks, if this one is their approver."""


class Requests:
    """`client.requests`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def page(
        self, *, user: str | None = None, after: str | None = None, limit: int = LIMIT
    ) -> Page[RequestInfo]:
        """Waiting requests, soonest to expire first. A user's leave out those under review."""
        broker, paging = self._broker, Paging(after, limit)
        if user is not None:
            keys = await known(broker, user)
            waiting = await requests.get_all(broker.redis, keys)
            # The user's own front end lists these, and must not show what a reviewer has not seen.
            held = {
                getattr(m.message, "request", None) for m in await reviews.waiting(broker, keys)
            }
            waiting = [each for each in waiting if each.token not in held]
            return paging.cut((Mark(each.expires, each.id), _info(user, each)) for each in waiting)

        async def load(mark: Mark) -> RequestInfo | None:
            owner, id = mark.member.split(" ")
            request = await requests.get(broker.redis, broker.keys.of(Address(owner)), id)
            return _info(owner, request) if request else None

        return await paging.load(indexes.requests(broker, paging.after, limit), load)

    async def get(self, id: str, *, user: str) -> RequestInfo:
        """One request."""
        return _info(user, await self._find(id, user))

    async def approve(
        self, id: str, *, user: str, text: str | None = None, input: dict[str, Any] | None = None
    ) -> RequestInfo:
        """Store an approval in the user's name. `text` answers a question; `input` edits a call."""
        return await self._answer(id, user, True, text, input)

    async def deny(self, id: str, *, user: str, text: str | None = None) -> RequestInfo:
        """Store a refusal in the user's name. `text` tells the model why."""
        return await self._answer(id, user, False, text, None)

    async def _answer(
        self, id: str, user: str, approved: bool, text: str | None, input: dict[str, Any] | None
    ) -> RequestInfo:
        broker, request = self._broker, await self._find(id, user)
        if request.approver:
            raise InvalidInputError(f'request {id} is for "{request.approver}" to answer')
        if (now := await broker.now()) > request.expires:
            raise NotFoundError(f"request {id} has expired; the user can ask the agent again")
        if input is not None and request.tool == QUESTION:
            raise InvalidInputError(f"request {id} is a question; answer it with text, not input")
        answer = Answer(request.token, approved, text, input, id=new_id(now))
        body = msgspec.json.encode(answer)
        decode_event(body)  # past a limit, it would become a dead letter
        await broker.nats.publish(broker.subjects.inbox(Address(user)), body)
        return _info(user, request)

    async def _find(self, id: str, user: str) -> Request:
        keys = await known(self._broker, user)
        if request := await requests.get(self._broker.redis, keys, id):
            return request
        hint = "it may be decided"
        if "-" in id:  # a sent request's own id, or its token
            hint = 'use an id from the listing, or send an "answer" event with the token'
        raise NotFoundError(f'"{user}" has no waiting request {id[:80]!r}; {hint}')


def _info(user: str, request: Request) -> RequestInfo:
    return RequestInfo(
        id=request.id,
        user=user,
        thread=request.thread,
        run=request.run,
        tool=request.tool,
        input=request.input,
        text=request.text,
        expires=moment(request.expires),
        approver=request.approver,
        about=request.owner,
    )
