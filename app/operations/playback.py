"""A run shown again from its journal, with no model call."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from reveil.broker.queues import timers
from reveil.client import Client
from reveil.config import journal
from reveil.config.events import Message
from reveil.config.journal import Entry, Heard, Returned
from reveil.config.money import NANOS
from reveil.config.records import Arrived, Decided, Fired, Report, Stimulus, Task, Timer
from reveil.operations.pages import moment
from reveil.operations.prompts import recorded


class Scene(Struct, frozen=True):
    """One thing that a run heard, thought, did or said.

    Attributes:
        step: The number of its entry in the run's journal.
        seconds: The time that the run had spent in calls by its end.
        usd: What the run had cost by then.
    """

    step: int
    seconds: float
    usd: float
    kind: str
    text: str


class Playback(Struct, frozen=True):
    """A run as it went, or as far as it has come."""

    id: str
    user: str
    thread: str
    began: datetime
    scenes: tuple[Scene, ...]


async def play_back(client: Client, run: str, *, user: str | None = None) -> Playback:
    """A run's scenes."""
    found = await recorded(client.broker, run, user)
    first = found.steps[0]
    assert isinstance(first, Heard)
    return Playback(run, *found.address, moment(first.at), scenes_of(found.steps))


def scenes_of(steps: Sequence[Entry]) -> tuple[Scene, ...]:
    """The scenes of a run's entries."""
    scenes, ms, nanos = [], 0, 0
    names: dict[str, str] = {}
    for number, entry in enumerate(steps, 1):
        if not isinstance(entry, journal.Asked | journal.Delegated):  # theirs is only reserved
            ms, nanos = ms + getattr(entry, "ms", 0), nanos + getattr(entry, "nanos", 0)
        for kind, text in _lines(entry, names):
            scenes.append(Scene(number, ms / 1000, nanos / NANOS, kind, text))
    return tuple(scenes)


def described(item: Stimulus) -> tuple[str, str]:
    """The kind of an item that a run took, and its words."""
    match item:
        case Arrived(event=Message() as message):
            files = (f"[{each.name or 'attachment'}]" for each in message.attachments)
            return "message", " ".join([message.text, *files]).strip()
        case Arrived(event=event):
            return "event", f"{event.source or ''} {as_json(getattr(event, 'data', None))}".strip()
        case Fired(key=key) if key.startswith(timers.SCHEDULE):
            return "schedule", key.removeprefix(timers.SCHEDULE)
        case Fired():
            return "timer", item.note
        case Decided():
            return item.verdict, f"{item.tool} {as_json(item.input)} {item.text}".strip()
        case Task():
            return "task", f"{item.name} {item.text or as_json(item.input)}"
        case Report():
            return "report", f"{item.name} {item.text}"


def result_of(returned: Returned) -> str:
    """What a call gave, without the runtime's frame and the blocks of its attachments."""
    first = blocks_in(returned.content)[0]
    if first["type"] == "tool_result":
        text: str = first["content"][0]["text"] if returned.media else _text(first["content"])
    else:  # an approved call's
        text = first["text"].partition("</runtime> ")[2]
    framed = returned.tainted and text.startswith("<data>")
    return text.removeprefix("<data>").removesuffix("</data>") if framed else text


def blocks_in(content: Raw) -> list[dict[str, Any]]:
    """An entry's content."""
    return msgspec.json.decode(content, type=list[dict[str, Any]])


def as_json(value: object) -> str:
    """JSON on one line, the same for equal values."""
    return msgspec.json.format(msgspec.json.encode(value, order="sorted"), indent=0).decode()


def _lines(entry: Entry, names: dict[str, str]) -> Iterator[tuple[str, str]]:
    match entry:
        case Heard():
            names.update({i.request: i.tool for i in entry.items if isinstance(i, Decided)})
            names.update({i.job: i.name for i in entry.items if isinstance(i, Task)})
            yield from map(described, entry.items)
        case journal.Replied():
            yield from _reply(entry, names)
        case Returned():
            kind = "waiting" if entry.request else "error" if entry.error else "result"
            yield kind, f"{names.get(entry.call, entry.call)}: {result_of(entry)}"
        case journal.Armed():
            yield from (_timer(key, timer) for key, timer in entry.timers.items())
        case journal.Consulted():
            yield entry.purpose, entry.text
        case journal.Noted():
            words = _text(blocks_in(entry.content))
            yield "note", words.removeprefix("<runtime>").removesuffix("</runtime>")
        case journal.Compacted():
            yield "compacted", "The transcript began again."
        case journal.Failed():
            yield "failed", entry.cause or entry.outcome or ""
        case journal.Postponed():
            yield "postponed", f"{entry.why}, until {moment(entry.until):%Y-%m-%dT%H:%M:%SZ}"
        case journal.Submitted():
            yield "refused" if entry.refusal else "submitted", entry.refusal or entry.text
        case journal.Sent():
            yield "sent", entry.text
        case journal.Ended():
            yield "ended", entry.outcome


def _reply(entry: journal.Replied, names: dict[str, str]) -> Iterator[tuple[str, str]]:
    if not (blocks := blocks_in(entry.content)):
        yield "model", f"(nothing usable: {entry.stop})"
    for block in blocks:
        if block["type"] == "text":
            yield "model", block["text"]
        elif block.get("thinking"):
            yield "thinking", block["thinking"]
        elif block["type"].endswith("tool_use"):
            names[block["id"]] = block["name"]
            yield "call", f"{block['name']} {as_json(block['input'])}"


def _timer(key: str, timer: Timer | None) -> tuple[str, str]:
    if timer is None:
        return "disarmed", key
    return "armed", f"{key} for {moment(timer.due):%Y-%m-%dT%H:%M:%SZ}: {timer.note}"


def _text(content: str | list[dict[str, Any]]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if "text" in block)
