"""What a new session is told about its user. Each part is bounded, whatever the user's age."""

import asyncio
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from reveil.actors.agent.intake import schedules
from reveil.actors.agent.prompt import framing
from reveil.actors.agent.session import Session
from reveil.actors.agent.wake import Wake
from reveil.broker.memories import conversations, memory
from reveil.broker.memories.memory import INSTRUCTIONS, TASKS
from reveil.broker.queues import timers
from reveil.broker.state import requests
from reveil.config.cron import local
from reveil.config.dreaming import DREAMING
from reveil.config.journal import Line
from reveil.config.records import Fired, Stimulus

_MOST_LISTED = 30
_MOST_FILES = 20
_MOST_TASKS = 5
_MOST_IN_TASK = 800
_MOST_LINES = 12
_MOST_RECENT = 4_000
_MOST_IN_LINE = 2_000


class Shown(NamedTuple):
    """Text for the model, and whether any of it was written under untrusted text."""

    text: str
    tainted: bool = False


async def opening(wake: Wake, recent: tuple[Line, ...], items: list[Stimulus]) -> Shown:
    """Stable parts first, for the prompt cache."""
    persona = wake.persona_of(items[-1]) if items else wake.persona
    if persona.subagent:
        return await _memory(wake) if "memory" in persona.built_in else Shown("This is a new task.")
    parts = await asyncio.gather(_memory(wake), _timers(wake, items), _requests(wake))
    lines = [_marked(quoted(wake, line), line.tainted) for line in recent]
    return _joined([_profile(wake), *parts, _section("The last messages", lines)])


def revision(wake: Wake) -> str:
    """Changes when the user's memory or profile does."""
    fields = wake.inbox.fields
    profile = f" {crc32(fields['profile'].encode()):x}" if "profile" in fields else ""
    return fields.get(memory.REVISION, "") + profile


async def update(wake: Wake) -> Shown:
    """For a session that was shown an older revision."""
    return _joined([Shown("This is how things stand now."), _profile(wake), await _memory(wake)])


def recent_lines(session: Session) -> tuple[Line, ...]:
    """The last of what the user and the agent have said to each other, oldest first."""
    tainted, said = session.tainted, conversations.said(session.entries)
    own = [replace(line, tainted=tainted and line.who == "agent") for _, line in said]
    lines = [*session.opened.recent, *own]
    kept, room = [], _MOST_RECENT
    for line in reversed(lines[-_MOST_LINES:]):
        kept.append(replace(line, text=clip(line.text, min(room, _MOST_IN_LINE))))
        if (room := room - len(kept[-1].text)) < 100:
            break
    return tuple(reversed(kept))


def quoted(wake: Wake, line: Line) -> str:
    """A message on one line, so that its text cannot pose as a further one."""
    return f"{local_time(wake, line.at)} {line.who}: {framing.data(line.text)}"


def local_time(wake: Wake, at: int) -> str:
    """A time in the user's zone, to the minute."""
    return f"{local(at, wake.profile.timezone):%Y-%m-%d %H:%M}"


def clip(text: str, most: int) -> str:
    """The start of a text."""
    return text if len(text) <= most else text[: most - 1] + "…"


def _profile(wake: Wake) -> Shown:
    profile = wake.profile
    lines = [
        f"The user's locale is {framing.data(profile.locale)}.",
        profile.instructions
        and f"The operator's instructions for this user:\n{profile.instructions}",
        f"About the user: {framing.data(profile.data)}" if profile.data else "",
    ]
    return Shown("\n".join(filter(None, lines)))


async def _memory(wake: Wake) -> Shown:
    index = await memory.index(wake.broker.redis, wake.keys)
    newest = sorted(index, key=lambda path: index[path].revision, reverse=True)
    tasks = [path for path in newest if path.startswith(TASKS)][:_MOST_TASKS]
    shown = {path: index[path] for path in (INSTRUCTIONS, *tasks) if path in index}
    texts = await memory.read_all(wake.broker, wake.keys, shown)

    def entry(path: str, text: str) -> Shown:
        return _marked(f"{framing.data(path)}: {framing.data(text)}", index[path].tainted)

    files = [entry(path, index[path].summary) for path in newest if path not in texts]
    standing = texts.pop(INSTRUCTIONS, "")
    sections = [
        Shown(standing and f"The user's standing instructions:\n{framing.data(standing)}"),
        _section("Tasks", [entry(path, _ends(text)) for path, text in texts.items()]),
        _section("Memory files", files, _MOST_FILES) if index else Shown("Memory is empty."),
    ]
    return _joined(sections)


async def _timers(wake: Wake, items: list[Stimulus]) -> Shown:
    stored = await timers.get_all(wake.broker.redis, wake.keys)
    firing = {item.key for item in items if isinstance(item, Fired)}
    own = [
        _marked(
            f"{framing.data(key[2:])} {timer.cron or local_time(wake, timer.due)}: "
            + framing.data(clip(timer.note, 120)),
            timer.tainted,
        )
        for key, timer in sorted(stored.items(), key=lambda pair: pair[1].due)
        if key.startswith(timers.TIMER) and (timer.cron or key not in firing)
    ]
    off = wake.profile.schedules_off
    declared = [
        Shown(f'"{name}" {schedule.cron}{" (off)" * (name in off)}: {clip(schedule.task, 120)}')
        for name, schedule in (await schedules.offered(wake)).items()
        if not (wake.agent.dreaming and name == DREAMING)
    ]
    return _joined([_section("Schedules", declared), _section("Timers", own)])


async def _requests(wake: Wake) -> Shown:
    lines = [
        _marked(f"{each.id} {each.tool} {clip(framing.data(each.input), 200)}", each.tainted)
        for each in await requests.get_all(wake.broker.redis, wake.keys)
        if not each.owner  # one that they are to approve holds another user's data
    ]
    return _section("Requests that wait for an answer", lines)


def _section(title: str, lines: list[Shown], most: int = _MOST_LISTED) -> Shown:
    more = [Shown(f"and {len(lines) - most} more")] if len(lines) > most else []
    return _joined([Shown(f"{title}:"), *lines[:most], *more], "\n") if lines else Shown("")


def _joined(parts: list[Shown], joint: str = "\n\n") -> Shown:
    text = joint.join(part.text for part in parts if part.text)
    return Shown(text, any(part.tainted for part in parts))


def _marked(text: str, tainted: bool) -> Shown:
    return Shown(framing.frame("data", text) if tainted else text, tainted)


def _ends(task: str) -> str:
    """A task's goal is at its start, and its latest progress often at its end."""
    half = _MOST_IN_TASK // 2
    return task if len(task) <= _MOST_IN_TASK else f"{task[:half]}[…]{task[-half:]}"
