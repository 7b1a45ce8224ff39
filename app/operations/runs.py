"""Runs: their announcements, and their steps."""

import re
from datetime import date

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.keys import UserKeys
from reveil.broker.watching import history, views
from reveil.broker.watching.indexes import Mark
from reveil.config.errors import NotFoundError
from reveil.config.names import Address, time_of
from reveil.config.outbound import FAILURES, RunEnded
from reveil.operations import activity
from reveil.operations.activity import Day, RunSummary
from reveil.operations.journals import Step, steps_of
from reveil.operations.pages import LIMIT, Page, Paging
from reveil.operations.users import known

_ID = re.compile(r"[0-9a-f]{21}")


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
        self,
        *,
        user: str | None = None,
        after: str | None = None,
        limit: int = LIMIT,
        failed: bool = False,
    ) -> Page[RunEnded]:
        """Ended runs, newest first.

        With `failed`, a page passes over at most 1,000 other runs, so one that is not the last
        may be short, or empty.
        """
        paging = Paging(after, limit)
        if user is not None:
            await known(self._broker, user)
        found = history.newest(self._broker, user, int(paging.after.score) if after else None)
        marked = ((Mark(sequence), run) async for sequence, run in found)
        return await paging.take(marked, lambda run: not failed or run.outcome in FAILURES)

    async def get(self, id: str, *, user: str | None = None) -> RunDetail:
        """One run. With its user it is found sooner, and also while it is under way."""
        broker, well_formed = self._broker, _ID.fullmatch(id)
        keys = None if user is None else await known(broker, user)
        kept = await self._in_journals(keys, id) if keys and well_formed else None
        # Looking for the announcement of an open run would read the whole stream.
        if kept and kept.steps[-1].kind != "ended":
            return kept
        if well_formed and (ended := await history.find(broker, id, time_of(id), user)):
            steps = kept.steps if kept else await self._steps(ended)
            return RunDetail(id, ended.user, ended.thread, ended, steps)
        if kept:
            return kept
        if keys is None:
            raise NotFoundError(f"found no ended run {id[:80]!r}; name its user to look further")
        raise NotFoundError(f'"{user}" has no run {id[:80]!r}; see `reveil get runs`')

    async def day(self, user: str, on: date | None = None) -> Day:
        """A user's runs on a day in their zone, by default today, with what each took and sent."""
        return await activity.day(self._broker, user, on)

    async def latest(self, user: str, *, limit: int = LIMIT) -> tuple[RunSummary, ...]:
        """The last runs of a user's main inbox, oldest first, with what each took and sent."""
        return await activity.latest(self._broker, user, limit)

    async def _in_journals(self, keys: UserKeys, id: str) -> RunDetail | None:
        broker = self._broker
        for thread in await views.threads(broker, keys):
            inbox = broker.keys.of(Address(keys.user, thread))
            async for opened, journal in views.sessions(broker, inbox):
                if steps := steps_of(journal, id):
                    return RunDetail(id, keys.user, thread, None, steps)
                if time_of(opened.session) < time_of(id):
                    break
        return None

    async def _steps(self, run: RunEnded) -> tuple[Step, ...]:
        keys = self._broker.keys.of(Address(run.user, run.thread))
        async for opened, journal in views.sessions(self._broker, keys):
            if opened.session == run.session:
                return steps_of(journal, run.id)
        return ()
