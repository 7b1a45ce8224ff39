"""A stretch of a user's past, given to another definition."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import groupby

from msgspec.structs import replace

from reveil.broker.inboxes import suspension
from reveil.broker.memories import memory
from reveil.broker.memories.memory_draft import Draft, Writer
from reveil.broker.queues import timers
from reveil.broker.state import requests
from reveil.client import Client
from reveil.config.agent import Agent
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.events import Cancel, Due
from reveil.config.names import Address, UserId, as_id
from reveil.config.outbound import RunEnded
from reveil.config.records import QUESTION, Arrived, Fired, is_kept
from reveil.evals.models import OutageError
from reveil.evals.simulation import Simulation, SpentError
from reveil.operations.pages import moment
from reveil.operations.playback import as_json
from reveil.replay.cues import TRIGGER, Cue, Decision, Edit
from reveil.replay.differences import Comparison, Doings, between, compare
from reveil.replay.past import Past
from reveil.replay.stage import MOST_USD, staged, tools_for
from reveil.replay.stories import Story, read_stories
from reveil.replay.tape import Tape, clipped
from reveil.replay.world import Moment, Note, restore


async def replay(
    client: Client,
    agent: Agent,
    *,
    user: UserId,
    since: datetime,
    until: datetime | None = None,
    hooks: bool = False,
    most_usd: float = MOST_USD,
    report: Callable[[int, int], object] = lambda done, total: None,
) -> Comparison:
    """Give a user's recorded events to a definition, and compare what it does with the record.

    Nothing is reached but the definition's models, whose calls cost what they always do.

    Args:
        until: By default now.
        hooks: Run its lifespan, gates, policies, previews, rechecks and checks. Whatever they
            reach is reached. Without it, their recorded verdicts stand in.
        most_usd: Stop once its model calls have cost more.
        report: Hears how many events have been given, and how many there are.
    """
    past = await Past.read(client.broker, as_id(user))
    notes: list[str] = []
    start, end = _stretch(past, since, until, notes.append)
    cues = [cue for cue in past.cues if start < cue.at <= end]
    tape = Tape(past, tools_for(agent, past, notes.append), notes.append)
    before = [story for story in past.stories if story.run.began <= start]
    stopped = ""
    async with staged(tape.seal(agent, hooks=hooks), past, start, most_usd) as simulation:
        scratch, player = simulation.client.broker, _Player(simulation, past, tape, notes.append)
        await restore(scratch, agent, past, Moment(start, before), notes.append)
        try:
            await player.play(cues, end, report)
        except (SpentError, OutageError) as error:
            stopped, end = str(error), min(end, simulation.lockstep.now)
        earlier = {story.run.id for story in before}
        stories = await read_stories(scratch, past.keys.user)
        replayed = Doings(
            [story for story in stories if story.run.id not in earlier],
            await simulation.lockstep.sent(),
        )
        seen = await simulation.seen()
    for request in seen.requests:
        if request.request.partition("-")[0] not in player.answered:
            notes.append(f"No recorded answer for {_words(request.tool, request.input)}.")
    recorded = Doings(
        [story for story in past.stories if start < story.run.began <= end],
        between(past.outbound, start, end),
    )
    _note_lost_journals(recorded, notes.append)
    old, new, episodes = compare(recorded, replayed)
    return Comparison(
        user=past.keys.user,
        since=moment(start + 1),
        until=moment(end),
        recorded=old,
        replayed=new,
        episodes=episodes,
        usd_spent=seen.usd,
        stopped=stopped,
        notes=tuple(dict.fromkeys(notes)),
    )


def _stretch(past: Past, since: datetime, until: datetime | None, note: Note) -> tuple[int, int]:
    """The last millisecond before what is replayed, and the last of it."""
    if any(each and each.utcoffset() is None for each in (since, until)):
        raise InvalidInputError("a time needs its zone, as in datetime(2027, 3, 1, tzinfo=UTC)")
    start = round(since.timestamp() * 1000) - 1
    end = min(past.now, round(until.timestamp() * 1000)) if until else past.now
    if start >= end:
        raise InvalidInputError(
            f"{since.isoformat(timespec='seconds')} is not before {_time(end)}; begin earlier"
        )
    if start < past.trimmed:
        note(f"The stream is trimmed: before {_time(past.trimmed)}, only what runs took is kept.")
    times = [*(cue.at for cue in past.cues), *map(_caused_at, past.stories)]
    if not times or min(times) > end:
        raise NotFoundError(f'nothing of "{past.keys.user}" is kept from before {_time(end)}')
    # Before their first event a user has no agent, so no schedule may fire.
    start = max(start, min(times) - 1)
    for story in reversed(past.stories):  # a run is replayed whole, or not at all
        if _caused_at(story) <= start < (story.ended.at if story.ended else past.now):
            start = _caused_at(story) - 1
    return start, end


def _caused_at(story: Story) -> int:
    items = (item for _, item in story.heard() if not is_kept(item))
    times = (
        i.at if isinstance(i, Arrived) else i.due for i in items if isinstance(i, Arrived | Fired)
    )
    return min([story.run.began, *times])


def _note_lost_journals(recorded: Doings, note: Note) -> None:
    kept = {story.run.id for story in recorded.stories}
    ends = (each for each in recorded.outbound if isinstance(each, RunEnded))
    if lost := sum(end.outcome != "triaged" and end.id not in kept for end in ends):
        note(f"Recorded runs that are left out, since their journals are no longer kept: {lost}.")


class _Player:
    """Gives each cue to the scratch twin at its time.

    Attributes:
        answered: The ids of the requests that got a recorded answer.
    """

    def __init__(self, simulation: Simulation, past: Past, tape: Tape, note: Note) -> None:
        self._simulation = simulation
        self._scratch = simulation.client.broker
        self._keys = self._scratch.keys.of(past.keys.address)
        self._past = past
        self._tape = tape
        self._note = note
        self.answered: set[str] = set()

    async def play(
        self, cues: Sequence[Cue], end: int, report: Callable[[int, int], object]
    ) -> None:
        simulation, done = self._simulation, 0
        report(done, len(cues))
        await simulation.settle()
        for _, group in groupby(cues, key=lambda cue: cue.run or id(cue)):
            together = [*group]
            await simulation.advance(moment(together[0].at))
            await self._give(together)
            report(done := done + len(together), len(cues))
        await simulation.advance(moment(end))

    async def _give(self, together: Sequence[Cue]) -> None:
        """What one run took waits behind a suspension until it is all there."""
        if burst := len(together) > 1:
            await suspension.suspend_user(self._scratch, self._keys)
        for cue in together:
            match cue.what:
                case Decision() as decision:
                    await self._answer(decision)
                case Edit() as edit:
                    await self._edit(edit)
                case Due(key=key):
                    await self._trigger(key.removeprefix(TRIGGER))
                case event:
                    if isinstance(event, Cancel):
                        self._note("A cancel came after the run that it may have cut short.")
                    address = Address(self._keys.user, cue.thread)
                    await self._simulation.lockstep.publish(address, event)
        if burst:
            await self._simulation.settle(everywhere=False)
            await suspension.resume_user(self._scratch, self._keys)
        await self._simulation.settle(everywhere=False)

    async def _answer(self, decision: Decision) -> None:
        """An approval holds for its very arguments. A question may be worded otherwise."""
        (decided, asked), canonical = decision, self._tape.canonical
        input = asked.call.input if asked and decided.edited else decided.input
        waiting = await requests.get_all(self._scratch.redis, self._keys)
        alike = [each for each in waiting if each.tool == decided.tool]
        same = [r for r in alike if canonical(r.tool, r.input) == canonical(decided.tool, input)]
        if not (found := same or (alike if decided.tool == QUESTION else [])):
            self._note(f"The answer to {_words(decided.tool, input)} found no such request.")
            return
        request = found[0]
        if not same:
            self._note(
                f"The answer to {_words(QUESTION, input)} was given to {_words('', request.input)}."
            )
        shown = decided.input if decided.edited else request.input
        parcel = timers.Parcel(replace(decided, request=request.id, input=shown))
        now = self._simulation.lockstep.now
        await self._scratch.transact(
            requests.close(self._keys, request)
            + timers.post(self._keys, request.thread, request.id, parcel, now)
        )
        self.answered.add(request.id)

    async def _trigger(self, schedule: str) -> None:
        try:
            await self._simulation.client.timers.trigger(schedule, user=self._keys.user)
        except (InvalidInputError, NotFoundError) as error:
            self._note(f"The operator's trigger was left out: {error}.")

    async def _edit(self, edit: Edit) -> None:
        (path, file), scratch, past = edit, self._scratch, self._past
        limits, writer = await memory.declared_limits(scratch), Writer(file.by, "", file.tainted)
        draft = await Draft.open(scratch, self._keys, limits, writer, self._simulation.lockstep.now)
        try:
            if not file.deleted:
                draft.write(path, await memory.read(past.broker, past.keys, path, file))
            elif path in draft.files:
                draft.delete(path)
        except (InvalidInputError, NotFoundError) as error:
            self._note(f"The {file.by}'s change to {path} was left out: {error}.")
        if draft.edited:
            await scratch.transact(await draft.change())


def _words(tool: str, input: object) -> str:
    return clipped(f"{tool} {as_json(input)}".strip())


def _time(at: int) -> str:
    return f"{moment(at):%Y-%m-%dT%H:%M:%SZ}"
