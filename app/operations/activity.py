"""What a user's agent has done, read from that user's journals alone.

The announcements of runs lie among everyone else's, so reading them costs more with each user.
"""

import asyncio
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import count
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reveil.broker.broker import Broker
from reveil.broker.keys import UserKeys
from reveil.broker.queues import reviews
from reveil.broker.queues.timers import SCHEDULE
from reveil.broker.watching import views
from reveil.config.cron import instant, local
from reveil.config.errors import InvalidInputError
from reveil.config.money import NANOS
from reveil.config.names import Address, time_of
from reveil.operations import journals
from reveil.operations.journals import Step
from reveil.operations.pages import LIMIT, Paging, moment
from reveil.operations.users import Users, known

_BRIEF = 300
# The money in other entries is only reserved, or is a job's, which is a run of its own.
_SPENDING = ("replied", "consulted", "failed")


class Line(Struct, frozen=True):
    """Something that a run took, or that it sent.

    Attributes:
        name: An event's source, a timer's or a job's name, a verdict, or a notice's code.
        event: The id of a message, taken or sent.
        review: Of a sent line: it waits for review, or was rejected, or `text` is an edit.
    """

    at: datetime
    kind: Literal["message", "event", "schedule", "timer", "answer", "job", "sent"]
    name: str
    text: str
    event: str = ""
    review: Literal["", "waiting", "edited", "rejected"] = ""


class RunSummary(Struct, frozen=True):
    """A run in brief. While it is under way it has no `ended` and no `outcome`.

    Attributes:
        usd: What its own model calls cost, without its jobs'.
    """

    id: str
    thread: str
    began: datetime
    ended: datetime | None
    outcome: str | None
    usd: float
    tools: tuple[str, ...]
    lines: tuple[Line, ...]


class Day(Struct, frozen=True):
    """A day in a user's zone, with the runs of all their threads, oldest first."""

    date: date
    timezone: str
    start: datetime
    end: datetime
    runs: tuple[RunSummary, ...]


async def day(broker: Broker, user: str, on: date | None) -> Day:
    """The runs that fall, wholly or in part, on a day; by default today."""
    zone = (await Users(broker).get(user)).timezone
    on = on or local(await broker.now(), zone).date()
    if not date(1971, 1, 1) <= on < date(9999, 1, 1):
        raise InvalidInputError(f"{on} is not between the years 1971 and 9998")
    start, end = (instant(datetime.combine(on + timedelta(n), time()), zone) for n in (0, 1))

    read: list[bytes] = []

    async def since_start(thread: str) -> list[RunSummary]:
        found: list[RunSummary] = []
        async for opened, journal in views.sessions(broker, broker.keys.of(Address(user, thread))):
            read.append(journal)
            if time_of(opened.session) < end:
                found += _summaries(thread, journal)
            if time_of(opened.session) <= start:
                break
        return found

    threads = await views.threads(broker, keys := await known(broker, user))
    first, last = moment(start), moment(end)
    runs = (run for each in await asyncio.gather(*map(since_start, threads)) for run in each)
    within = (run for run in runs if run.began < last and (run.ended or last) >= first)
    in_order = sorted(within, key=lambda run: run.began)
    return Day(on, zone, first, last, await _as_reviewed(broker, keys, threads, read, in_order))


async def latest(broker: Broker, user: str, limit: int = LIMIT) -> tuple[RunSummary, ...]:
    """The last runs of a user's main inbox, oldest first."""
    wanted = Paging(None, limit).limit
    found: list[RunSummary] = []
    keys, read = await known(broker, user), []
    async for _, journal in views.sessions(broker, keys):
        read.append(journal)
        found[:0] = _summaries("", journal)
        if len(found) >= wanted:
            break
    return await _as_reviewed(broker, keys, [""], read, found[-wanted:])


async def _as_reviewed(
    broker: Broker, keys: UserKeys, threads: list[str], read: list[bytes], runs: list[RunSummary]
) -> tuple[RunSummary, ...]:
    """A journal has what the agent wrote. Word of a reviewer's change is later, or pending."""
    inboxes = (broker.keys.of(Address(keys.user, thread)) for thread in threads)
    found = await asyncio.gather(*(views.inbox(broker, inbox) for inbox in inboxes))
    items = msgspec.to_builtins([item for inbox in found for item in inbox.pending])
    for journal in (each for each in read if b'"reviewed"' in each):
        steps = (step for run in journals.runs_in(journal) for step in run)
        items += [item for step in steps if step.kind == "heard" for item in step.fields["items"]]
    changes: dict[str, dict[str, str]] = {
        held.message.id: {"review": "waiting"} for held in await reviews.waiting(broker, keys)
    }
    for item in items:
        match item.get("event"):
            case {"source": "outbox", "data": {"reviewed": str(id), "sent_instead": str(text)}}:
                changes[id] = {"review": "edited", "text": text}
            case {"source": "outbox", "data": {"reviewed": str(id)}}:
                changes[id] = {"review": "rejected"}

    def shown(line: Line) -> Line:
        return replace(line, **changes.get(line.event, {})) if line.kind == "sent" else line

    return tuple(replace(run, lines=tuple(map(shown, run.lines))) for run in runs)


def _summaries(thread: str, journal: bytes) -> Iterator[RunSummary]:
    for steps in journals.runs_in(journal):
        first, last = steps[0].fields, steps[-1].fields if steps[-1].kind == "ended" else None
        blocks = (b for step in steps if step.kind == "replied" for b in step.fields["content"])
        yield RunSummary(
            id=first["run"],
            thread=thread,
            began=moment(first["at"]),
            ended=moment(last["at"]) if last else None,
            outcome=last["outcome"] if last else None,
            usd=sum(s.fields.get("nanos", 0) for s in steps if s.kind in _SPENDING) / NANOS,
            tools=tuple(block["name"] for block in blocks if block["type"] == "tool_use"),
            lines=tuple(_lines(steps)),
        )


def _lines(steps: tuple[Step, ...]) -> Iterator[Line]:
    ids = (f"{steps[0].fields['run']}-{number}" for number in count(1))
    for step in steps:
        fields = step.fields
        if step.kind == "sent":
            at, code = moment(fields["at"]), fields.get("code", "")
            yield Line(at, "sent", code, fields["text"], next(ids))
        elif step.kind == "heard":
            yield from (_taken(moment(fields["at"]), item) for item in fields["items"])


def _taken(at: datetime, item: dict[str, Any]) -> Line:
    match item:
        case {"event": {"kind": "message"} as message}:
            source, id = (str(message.get(name) or "") for name in ("source", "id"))
            return Line(at, "message", source, message.get("text", ""), id)
        case {"event": {"kind": "event"} as event}:
            return Line(at, "event", event.get("source") or "", _brief(event.get("data")))
        case {"type": "fired", "key": str(key)}:
            kind, _, name = key.partition(":")
            return Line(at, "schedule" if f"{kind}:" == SCHEDULE else "timer", name, item["note"])
        case {"type": "decided"}:
            return Line(at, "answer", item["verdict"], item.get("text") or item["tool"])
    return Line(at, "job", item.get("name", ""), item.get("text", ""))


def _brief(data: object) -> str:
    text = data if isinstance(data, str) else msgspec.json.encode(data).decode()
    return text if len(text) <= _BRIEF else f"{text[:_BRIEF]}…"
