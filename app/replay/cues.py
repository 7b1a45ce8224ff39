"""All that came to a user's agent from outside, with its time."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from reveil.broker.broker import Broker
from reveil.broker.memories import memory
from reveil.broker.queues import timers
from reveil.broker.watching import views
from reveil.config.errors import InvalidInputError
from reveil.config.events import Cancel, Due, Event, Message, ProfileUpdate, decode_event
from reveil.config.names import JOB_THREAD, Address
from reveil.config.records import Arrived, Decided, File, is_kept
from reveil.replay.stories import Made, Story

Published = Message | Event | ProfileUpdate | Cancel | Due

TRIGGER = timers.PARCEL + timers.SCHEDULE
"""How the key begins that points to a schedule which the operator has triggered."""

_CLOCKS_DIFFER_MS = 1000
_KEPT_BY_THE_RUNTIME = ("schedule", "operator")


class Decision(NamedTuple):
    """The answer to a request, and the call that asked, if its journal is kept."""

    decided: Decided
    asked: Made | None


class Edit(NamedTuple):
    """A version of a memory file that the user or the operator wrote."""

    path: str
    file: File


class Cue(NamedTuple):
    """`run` took it at once, if any did. `taken` is an event as the gates left it."""

    at: int
    thread: str
    what: Published | Decision | Edit
    run: str = ""
    taken: Arrived | None = None


async def read_cues(
    broker: Broker, user: str, stories: Sequence[Story], history: memory.History
) -> list[Cue]:
    """Oldest first. The stream adds what no run took, such as an event that a gate dropped."""
    taken = [*_taken(stories)]
    stored = sorted([each async for each in _stored(broker, user)], key=lambda each: each.at)
    offset = await broker.clock_offset()
    once = _once(stored, round(broker.settings.dedup_seconds * 1000))
    passed = [*_passed_over(once, taken, offset)]
    if offset and stories and passed and passed[0].what is stored[0].what:
        # The event that made the user came before any run, a schedule's too.
        passed[0] = passed[0]._replace(at=min(passed[0].at, stories[0].run.began - 1000))
    cues = taken + passed
    for path, files in history.items():
        by_hand = (file for file in files if file.by in ("operator", "user"))
        cues += (Cue(memory.written_at(file), "", Edit(path, file)) for file in by_hand)
    # In one millisecond, what no run took goes first: a profile is set before it is needed.
    return sorted(cues, key=lambda cue: (cue.at, bool(cue.run)))


def _once(stored: Iterable[Cue], window: int) -> Iterator[Cue]:
    seen: dict[str, int] = {}
    for cue in stored:
        assert isinstance(cue.what, Published)
        if not (fingerprint := cue.what.fingerprint()):
            yield cue
        elif cue.at - seen.get(fingerprint, 0) >= window:
            seen[fingerprint] = cue.at
            yield cue


def _passed_over(stored: Iterable[Cue], taken: Sequence[Cue], offset: int) -> Iterator[Cue]:
    """The stream's times are real ones. If a test has moved the clock, the next run's is better."""
    waiting: dict[tuple[str, bytes], deque[Cue]] = defaultdict(deque)
    for cue in filter(lambda cue: cue.taken, taken):
        waiting[cue.thread, msgspec.json.encode(cue.what)].append(cue)
    shift, passed = offset, []
    for cue in stored:
        twins = waiting[cue.thread, msgspec.json.encode(cue.what)]
        if not twins or (not offset and twins[0].at > cue.at + _CLOCKS_DIFFER_MS):
            passed.append(cue)
            continue
        shift = (twins.popleft().at - cue.at) * bool(offset)
        yield from (each._replace(at=each.at + shift) for each in passed)
        passed.clear()
    yield from (each._replace(at=each.at + shift) for each in passed)


def _taken(stories: Sequence[Story]) -> Iterator[Cue]:
    asked = {made.returned.request: made for story in stories for made in story.made}
    for story in stories:
        for at, item in story.heard():
            if isinstance(item, Decided) and item.verdict != "expired":
                yield Cue(at, story.thread, Decision(item, asked.get(item.request)), story.run.id)
            elif not isinstance(item, Arrived) or item.alone:  # it was in a run that crashed too
                continue
            elif not is_kept(item):
                yield Cue(item.at, story.thread, item.event, story.run.id, item)
            elif item.event.source not in _KEPT_BY_THE_RUNTIME:
                yield Cue(item.at, story.thread, item.event, "", item)


async def _stored(broker: Broker, user: str) -> AsyncIterator[Cue]:
    names = broker.subjects
    for thread in await views.threads(broker, broker.keys.of(Address(user))):
        if thread.startswith(JOB_THREAD):
            continue
        subject = names.inbox(Address(user, thread))
        async for stored in broker.nats.read_on(names.inbox_stream, subject):
            with suppress(InvalidInputError):  # it became a dead letter
                event = decode_event(stored.data)
                is_own = isinstance(event, Due) and not event.key.startswith(TRIGGER)
                if isinstance(event, Published) and not is_own:
                    yield Cue(stored.position.micros // 1000, thread, event)
