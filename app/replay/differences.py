"""What was done then and what is done now, side by side for each cause."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from reveil.actors.agent.run import Run
from reveil.broker.queues import timers
from reveil.config.money import NANOS
from reveil.config.names import time_of
from reveil.config.outbound import SUCCESSES, Outbound, OutboundMessage, RunEnded
from reveil.config.records import Fired, is_kept
from reveil.operations.pages import moment
from reveil.operations.playback import described
from reveil.replay.stories import Story


class Act(Struct, frozen=True, omit_defaults=True):
    """A call or a request has a `tool` and its `input`; a message or a failure has a `text`."""

    kind: Literal["call", "request", "message", "failure"]
    text: str = ""
    tool: str = ""
    input: Any = None


class Side(Struct, frozen=True):
    """What one definition did about a cause."""

    run: str
    usd: float
    acts: tuple[Act, ...]


class Episode(Struct, frozen=True):
    """What woke the agent, and what followed. A side is None if it had no run for that."""

    at: datetime
    cause: str
    same: bool
    recorded: Side | None
    replayed: Side | None


class Totals(Struct, frozen=True):
    """The sums of one side. Unlike `usd`, tokens do not depend on how warm the cache was."""

    runs: int
    messages: int
    requests: int
    calls: int
    failures: int
    input_tokens: int
    output_tokens: int
    usd: float


class Comparison(Struct, frozen=True, kw_only=True):
    """A replay beside the record.

    Attributes:
        usd_spent: What the replay's own model calls cost.
        stopped: Why it ended before `until` was asked to be; empty if it did not.
        notes: Each way in which it was not as things were, such as a call with no recorded result.
    """

    user: str
    since: datetime
    until: datetime
    recorded: Totals
    replayed: Totals
    episodes: tuple[Episode, ...]
    usd_spent: float
    stopped: str
    notes: tuple[str, ...]


class Doings(NamedTuple):
    """One side's runs, and what left its outbox in their time."""

    stories: Sequence[Story]
    outbound: Sequence[Outbound]


class _Occasion(NamedTuple):
    at: int
    cause: str
    side: Side


def compare(recorded: Doings, replayed: Doings) -> tuple[Totals, Totals, tuple[Episode, ...]]:
    """The totals of each side, and their episodes in the order of time."""
    then, now = _occasions(recorded), _occasions(replayed)
    episodes = []
    for key, (at, cause, _) in sorted((now | then).items(), key=lambda pair: pair[1].at):
        old, new = (each[key].side if key in each else None for each in (then, now))
        same = old is not None and new is not None and old.acts == new.acts
        episodes.append(Episode(moment(at), cause, same, old, new))
    return _totals(recorded, then.values()), _totals(replayed, now.values()), tuple(episodes)


def between(outbound: Iterable[Outbound], since: int, until: int) -> list[Outbound]:
    """What belongs to a stretch of time. Each id begins with the time of its run, or its own."""
    kept = (each for each in outbound if isinstance(each, OutboundMessage | RunEnded))
    return [each for each in kept if since < time_of(each.id) <= until]


def _occasions(doings: Doings) -> dict[tuple[str, int], _Occasion]:
    """By cause, and by its time if it is a schedule's or else its count, so that two sides meet."""
    messages: dict[str, list[OutboundMessage]] = defaultdict(list)
    for each in doings.outbound:
        if isinstance(each, OutboundMessage):
            messages[each.run].append(each)
    found, counts = {}, Counter[str]()
    for story in doings.stories:
        run = story.run
        first = next((item for item in run.items if not is_kept(item)), run.items[0])
        cause = ": ".join(described(first))
        counts[cause] += 1
        scheduled = isinstance(first, Fired) and first.key.startswith(timers.SCHEDULE)
        key = (
            cause,
            first.due // 60_000 if isinstance(first, Fired) and scheduled else counts[cause],
        )
        usd = 0 if run.task and run.task.call else run.nanos / NANOS  # else it is in its caller's
        side = Side(run.id, usd, (*_acts(story, messages[run.id]),))
        found[key] = _Occasion(run.began, cause, side)
    for message in messages[""]:
        counts[cause := "a message that was held or set for later"] += 1
        side = Side("", 0, (Act("message", message.text),))
        found[cause, counts[cause]] = _Occasion(time_of(message.id), cause, side)
    return found


def _acts(story: Story, messages: Sequence[OutboundMessage]) -> Iterator[Act]:
    # Calls that ran side by side end in any order, and were made in one.
    journal = b"".join(bytes(getattr(step, "content", b"")) for step in story.steps)
    for _, call, returned, _ in sorted(story.made, key=lambda m: journal.find(m.call.id.encode())):
        if call.name != "send_message":  # what it sent, if anything, is among the messages
            yield Act("request" if returned.request else "call", "", call.name, call.input)
    yield from (Act("message", message.text) for message in messages)
    if story.ended and story.ended.outcome not in SUCCESSES:
        yield Act("failure", story.ended.outcome)


def _totals(doings: Doings, occasions: Iterable[_Occasion]) -> Totals:
    sides = [occasion.side for occasion in occasions]
    kinds = Counter(act.kind for side in sides for act in side.acts)
    ends = (each for each in doings.outbound if isinstance(each, RunEnded))
    triaged = [end for end in ends if end.outcome == "triaged"]
    usd = sum(side.usd for side in sides) + sum(end.usd for end in triaged)
    paid: list[Run | RunEnded] = [*(story.run for story in doings.stories), *triaged]
    tokens = sum(each.input_tokens for each in paid), sum(each.output_tokens for each in paid)
    counts = kinds["message"], kinds["request"], kinds["call"], kinds["failure"]
    return Totals(len(doings.stories), *counts, *tokens, round(usd, 9))
