"""Admit: from the waiting items into a run, new or under way."""

from reveil.actors.agent.intake import audiences, backlog, schedules, screen
from reveil.actors.agent.prompt import framing, media, sessions
from reveil.actors.agent.run import Run, Think, is_spoken_to, next_step
from reveil.actors.agent.wake import Wake
from reveil.broker.change import Change
from reveil.config.journal import Heard, Media
from reveil.config.names import new_id
from reveil.config.records import (
    Arrived,
    Fired,
    Page,
    Pointer,
    Stimulus,
    Task,
    Waiting,
    from_person,
    is_kept,
    is_tainted,
)

# Someone who never stops typing is answered after this many settling windows.
_MOST_WINDOWS = 5


def settles_at(wake: Wake) -> int | None:
    """When the settling window of the waiting messages ends, if it is still open."""
    window = round(wake.agent.settle_seconds * 1000)
    pending = wake.inbox.pending
    if not window or wake.session.run or len(pending) >= wake.agent.max_batch:
        return None
    times = [item.at for item in pending if isinstance(item, Arrived) and from_person(item)]
    until = min(times[-1] + window, times[0] + _MOST_WINDOWS * window) if times else 0
    return until if until > wake.inbox.now() else None


def wants_a_run(wake: Wake) -> bool:
    """Whether something waits that does not wait for the next wake."""
    return not all(map(is_kept, wake.inbox.pending))


def room(wake: Wake) -> int:
    """A run takes more only just before a model call, or while it waits and someone has written."""
    agent, inbox, run = wake.agent, wake.inbox, wake.session.run
    if not wants_a_run(wake):
        return 0
    if run is None:
        return agent.max_batch
    taken = sum(not is_kept(item) for item in run.items)
    if taken >= agent.max_batch or run.paused or _runs_alone(wake, run.items[-1]):
        return 0
    step = next_step(run, wake.budget, inbox.now())
    written_to = run.postponed and not run.calls and any(map(from_person, inbox.pending))
    return agent.max_batch - taken if type(step) is Think or written_to else 0


async def admit(wake: Wake, room: int) -> None:
    """Give the run as many waiting items as it has room for."""
    await backlog.refill(wake)
    inbox, batch = wake.inbox, _Batch(wake)
    change, left = Change(), list(inbox.pending)
    passed: list[Waiting] = []
    while left and room and not batch.is_full:
        waiting = left[0]
        if isinstance(waiting, Page) or (wake.agent.gates and screen.gates_for(wake, waiting)):
            break
        if not audiences.may_join(wake, waiting, batch.items):
            break
        if alone := _runs_alone(wake, waiting):
            if wake.session.run or not all(map(is_kept, batch.items)):
                break
            passed, batch = [*batch.items], _Batch(wake)  # kept events go on waiting
        item: Stimulus | None
        if isinstance(waiting, Pointer):
            item, finish = await schedules.fire(wake, waiting.key)
            change += finish
        else:
            item = waiting
        del left[0]
        if item and not batch.has_occurrence(item):
            await batch.add(item)
            room -= not is_kept(item)
        if alone:
            break
    # With nothing but kept events in hand, what would have woken the agent has come to nothing.
    if all(map(is_kept, batch.items)) and not batch.is_full and not wake.session.run:
        passed += batch.items
    elif batch.items:
        await batch.hear()
    inbox.stage(change)
    inbox.pending = (*passed, *left)


def _runs_alone(wake: Wake, item: Waiting) -> bool:
    """A suspect, a job and a task with a contract each need a run that is about nothing else."""
    if isinstance(item, Arrived):
        return item.alone
    return isinstance(item, Task) or wake.contract_of(item) is not None


class _Batch:
    """Items on their way into a run, with the blocks that show them."""

    def __init__(self, wake: Wake) -> None:
        self._wake = wake
        self.items: list[Stimulus] = []
        self._blocks: list[framing.Block] = []
        self._media: list[Media] = []
        self._size = 0

    @property
    def is_full(self) -> bool:
        """A token is three or four characters, so a batch takes about a quarter of the window."""
        return self._size > self._wake.agent.context_tokens

    def has_occurrence(self, item: Stimulus) -> bool:
        """A run that waited out an outage must not get its schedule a second time."""
        # A gate has moved its cursor past what it fetched, so that would never come again.
        if not isinstance(item, Fired) or item.fetched is not None:
            return False
        run: Run | None = self._wake.session.run
        others = [
            other for other in (*self.items, *(run.items if run else ())) if type(other) is Fired
        ]
        return any((other.key, other.note) == (item.key, item.note) for other in others)

    async def add(self, item: Stimulus) -> None:
        self.items.append(item)
        for attachment in getattr(getattr(item, "event", None), "attachments", ()):
            blocks, stored = await media.attach(self._wake, attachment)
            self._blocks += blocks
            self._media += stored
            self._size += sum(each.tokens * 3 for each in stored)
        for block in await framing.item(self._wake, item):
            self._blocks.append(block)
            self._size += len(block["text"])

    async def hear(self) -> None:
        wake, items = self._wake, self.items
        run = wake.session.run
        shown = await sessions.prepare(wake, items)
        await schedules.on_heard(wake, items)
        now = wake.inbox.now()
        speaks = any(map(is_spoken_to, items)) or bool(run and run.speaks)
        content = framing.encode([framing.heading(wake, items[-1], speaks), *self._blocks])
        id = run.id if run else new_id(now)
        wake.record(
            Heard(
                id,
                now,
                tuple(items),
                content,
                shown,
                tuple(self._media),
                any(map(is_tainted, items)),
            )
        )
