"""What a user's agent has done, read from that user's journals alone.

The announcements of runs lie among everyone else's, so reading them costs more with each user.
"""

import asyncio
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any, Literal

import msgspec
from msgspec import Struct

from reveil.broker.broker import Broker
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
        event: The id of a message.
    """

    at: datetime
    kind: Literal["message", "event", "schedule", "timer", "answer", "job", "sent"]
    name: str
    text: str
    event: str = ""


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

    async def since_start(thread: str) -> list[RunSummary]:
        found: list[RunSummary] = []
        async for opened, journal in views.sessions(broker, broker.keys.of(Address(user, thread))):
            if time_of(opened.session) < end:
                found += _summaries(thread, journal)
            if time_of(opened.session) <= start:
                break
        return found

    threads = await views.threads(broker, await known(broker, user))
    first, last = moment(start), moment(end)
    runs = (run for each in await asyncio.gather(*map(since_start, threads)) for run in each)
    within = (run for run in runs if run.began < last and (run.ended or last) >= first)
    return Day(on, zone, first, last, tuple(sorted(within, key=lambda run: run.began)))


async def latest(broker: Broker, user: str, limit: int = LIMIT) -> tuple[RunSummary, ...]:
    """The last runs of a user's main inbox, oldest first."""
    wanted = Paging(None, limit).limit
    found: list[RunSummary] = []
    async for _, journal in views.sessions(broker, await known(broker, user)):
        found[:0] = _summaries("", journal)
        if len(found) >= wanted:
            break
    return tuple(found[-wanted:])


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
            lines=tuple(line for step in steps for line in _lines(step)),
        )


def _lines(step: Step) -> Iterator[Line]:
    fields = step.fields
    if step.kind == "sent":
        yield Line(moment(fields["at"]), "sent", fields.get("code", ""), fields["text"])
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
