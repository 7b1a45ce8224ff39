"""Runs: their announcements, and their steps."""

import re

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.watching import history, views
from reveil.broker.watching.indexes import Mark
from reveil.config.errors import NotFoundError
from reveil.config.names import Address
from reveil.config.outbound import RunEnded
from reveil.operations.journals import Step, steps_of
from reveil.operations.pages import LIMIT, Page, Paging
from reveil.operations.users import known

_ID = re.compile(r"([0-9a-f]{11})[0-9a-f]{10}")


class RunDetail(Struct, frozen=True):
    """A run step by step.

    Attributes:
        ended: Its announcement; None until that is published.
        steps: Its journal; empty once retention has removed the session.
    """

    id: str
    user: str
    thread: str
    ended: RunEnded | None
    steps: tuple[Step, ...]


class Runs:
    """`client.runs`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def page(
        self, *, user: str | None = None, after: str | None = None, limit: int = LIMIT
    ) -> Page[RunEnded]:
        """Ended runs, newest first."""
        paging = Paging(after, limit)
        if user is not None:
            await known(self._broker, user)
        found = history.newest(self._broker, user, int(paging.after.score) if after else None)
        return await paging.take((Mark(sequence), run) async for sequence, run in found)

    async def get(self, id: str, *, user: str | None = None) -> RunDetail:
        """One run. With its user it is found sooner, and also while it is under way."""
        broker = self._broker
        keys = None if user is None else await known(broker, user)
        began = _ID.fullmatch(id)
        if began and (ended := await history.find(broker, id, int(began[1], 16), user)):
            return RunDetail(id, ended.user, ended.thread, ended, await self._steps(ended))
        if keys is None:
            raise NotFoundError(f"found no ended run {id[:80]!r}; name its user to look further")
        for thread in await views.threads(broker, keys):
            inbox = await views.inbox(broker, broker.keys.of(Address(keys.user, thread)))
            if steps := steps_of(inbox.journal, id):
                return RunDetail(id, keys.user, thread, None, steps)
        raise NotFoundError(f'"{user}" has no run {id[:80]!r}; see `reveil get runs`')

    async def _steps(self, run: RunEnded) -> tuple[Step, ...]:
        keys = self._broker.keys.of(Address(run.user, run.thread))
        async for opened, journal in views.sessions(self._broker, keys):
            if opened.session == run.session:
                return steps_of(journal, run.id)
        return ()
