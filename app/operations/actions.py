"""The audit, and undoing what is in it."""

import asyncio

from reveil.broker.broker import Broker
from reveil.broker.queues import timers
from reveil.broker.watching import audit
from reveil.broker.watching.indexes import Mark
from reveil.config.actions import Action
from reveil.config.errors import InvalidInputError, NotFoundError, UnavailableError
from reveil.config.names import JOB_THREAD, new_id
from reveil.config.records import Task
from reveil.operations.pages import LIMIT, Page, Paging
from reveil.operations.users import known

_UNDO_MS = 600_000


class Actions:
    """`client.actions`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def page(
        self, *, user: str | None = None, after: str | None = None, limit: int = LIMIT
    ) -> Page[Action]:
        """Writes and irreversible calls, made or refused, oldest first."""
        paging = Paging(after, limit)
        if user is not None:
            await known(self._broker, user)
        start = int(paging.after.score) if paging.after else 0
        found = audit.read(self._broker, user or ">", start)
        return await paging.take((Mark(at, action.id), action) async for at, action in found)

    async def get(self, id: str, *, user: str) -> Action:
        """One action."""
        await known(self._broker, user)
        async for _, action in audit.read(self._broker, user):
            if action.id == id:
                return action
        raise NotFoundError(f'"{user}" has no action {id[:80]!r}; see `reveil get actions`')

    async def undo(self, id: str, *, user: str, timeout: float = 130) -> Action:
        """Have a worker run the undo of an action's tool, once. Returns the record of that."""
        broker, action = self._broker, await self.get(id, user=user)
        if not action.undoable:
            why = "did not go through" if action.outcome != "done" else "has no undo"
            raise InvalidInputError(f"action {id} ({action.tool}) {why}")
        keys, now = await known(broker, user), await broker.now()
        job, seen = new_id(now), await broker.nats.last_sequence(broker.subjects.audit_stream)
        task = Task(
            job,
            action.tool,
            thread="",
            run=action.run,
            nanos=1,
            ms=_UNDO_MS,
            text=action.result,
            input=action.input,
            tainted=True,  # it is given a tool's result
            undoes=id,
            by="operator",
        )
        start = timers.post(keys, JOB_THREAD + job, job, timers.Parcel(task), now)
        if not await broker.transact(start + audit.claim_undo(broker, keys, id)):
            raise InvalidInputError(f"action {id} has been undone, or is being undone")
        try:
            async with asyncio.timeout(timeout):
                while True:
                    async for seen, later in audit.read(broker, user, seen):  # noqa: B020, B007
                        if later.undoes == id:
                            return later
                    await asyncio.sleep(0.02)
        except TimeoutError:
            raise UnavailableError("the undo is stored and waits; is the agent running?") from None
