"""A user's profile, memory, timers, requests and sessions as they were at an earlier time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump
from reveil.broker.memories import memory
from reveil.broker.queues import timers
from reveil.broker.state import requests, users
from reveil.config.agent import Agent
from reveil.config.cron import next_occurrence
from reveil.config.events import ProfileUpdate
from reveil.config.journal import Entry
from reveil.config.names import JOB_THREAD, Address
from reveil.config.records import (
    Arrived,
    Decided,
    File,
    Fired,
    Profile,
    Request,
    Timer,
    from_person,
    is_kept,
)
from reveil.operations.playback import result_of
from reveil.replay.past import Past
from reveil.replay.stories import Made, Story

Note = Callable[[str], object]
"""Hears of each way in which a replay is not as things were."""

_SWITCHES = {"Switched off.": ("key", False), "Switched on.": ("name", True)}


class Moment(NamedTuple):
    """A time, and the runs that had happened by then. A fork's last one is cut short."""

    at: int
    before: Sequence[Story]

    def made(self) -> list[Made]:
        """Every call so far."""
        return [made for story in self.before for made in story.made]


async def restore(scratch: Broker, agent: Agent, past: Past, moment: Moment, note: Note) -> None:
    """Give the user a scratch twin, and have each of its inboxes woken."""
    user = past.keys.user
    keys = scratch.keys.of(Address(user))
    wrote = [at for story in moment.before for at, item in story.heard() if from_person(item)]
    hour = max(wrote, default=min([moment.at, *(s.run.began for s in moment.before)])) // 3_600_000
    # Always a field: a worker takes a user with none to have no timers either.
    change = Change([("ZADD", keys.shard.users, 0, user), ("HSET", keys.state, "heard", hour)])
    if (profile := profile_at(past, moment, note)) != Profile():
        change += Change([("HSET", keys.state, "profile", dump(profile))])
    for key, timer in (_timers_at(past, moment) | _schedules(agent, user, profile, moment)).items():
        change += timers.arm(keys, key, timer)
    for request in _requests_at(past, moment, round(agent.request_seconds * 1000)):
        change += requests.add(keys, request)
    change += await _memory_at(scratch, past, moment, note)
    latest = {story.thread: story for story in moment.before}
    for thread in {"", *latest}:
        story, own = latest.get(thread), scratch.keys.of(Address(user, thread))
        if story and thread.startswith(JOB_THREAD) and story.ended:
            continue
        if story:
            journal = _lines([*story.session[: story.start], *story.steps])
            change += Change([("SET", own.journal, journal)])
        if kept := _kept_at(past, moment, thread):
            change += Change([("SET", own.pending, dump(kept))])
        change += timers.wake_at(own, moment.at)
    await scratch.transact(change)


def profile_at(past: Past, moment: Moment, note: Note) -> Profile:
    """Today's profile, with each field that has changed since then as the updates had left it."""
    updates = [(cue.at, cue.what) for cue in past.cues if isinstance(cue.what, ProfileUpdate)]
    known = {id(made.returned) for made in moment.made()}
    early = [(at, update) for at, update in updates if at <= moment.at]
    late = [update for at, update in updates if at > moment.at]
    for made in (made for story in past.stories for made in story.made):
        if (switch := _switch(made)) and id(made.returned) in known:
            early.append((made.at, switch))
        elif switch:
            late.append(switch)
    then, changed = Profile(), {name for update in late for name in _fields(update)}
    for _, update in sorted(early, key=lambda pair: pair[0]):
        then = users.updated(then, update)
    unknown = changed.difference(*(_fields(update) for _, update in early))
    if unknown and past.trimmed:
        names = ", ".join(sorted(unknown))
        note(f"The profile's {names} of that time is no longer kept; the default stands in.")
    return replace(past.profile, **{name: getattr(then, name) for name in changed})


def _fields(update: ProfileUpdate) -> set[str]:
    given = {name for name, value in asdict(update).items() if value is not None}
    return {"schedules_off" if n == "schedules" else n for n in given} & {
        *Profile.__struct_fields__
    }


def _switch(made: Made) -> ProfileUpdate | None:
    if made.call.name in ("cancel_timer", "resume_schedule") and (
        found := _SWITCHES.get(result_of(made.returned))
    ):
        return ProfileUpdate(schedules={made.call.input[found[0]]: found[1]})
    return None


def _timers_at(past: Past, moment: Moment) -> dict[str, Timer]:
    then = _follow_timers(moment.before)
    armed = [(key, t) for story in past.stories for m in story.made for key, t in m.timers.items()]
    earlier = sum(len(made.timers) for made in moment.made())
    began = {story.run.id for story in moment.before}
    later = [story for story in past.stories if story.run.id not in began]
    fired = {
        item.key: Timer(item.due, "", "", item.note, story.thread, item.speaks, 0, item.tainted)
        for story in reversed(later)
        for _, item in story.heard()
        if isinstance(item, Fired)
    }
    # One that never fired, is gone, and that no call touched again was deleted by the operator.
    lasted = {*fired, *past.timers, *(timers.TIMER + key for key, _ in armed[earlier:])}
    found = {key: timer for key, timer in then.items() if key in lasted}
    # One that no journal explains was set by a gate, or in a session that is no longer kept.
    explained = {timers.TIMER + key for key, _ in armed}
    for key, timer in (fired | past.timers).items():
        if key.startswith(timers.TIMER) and key not in explained:
            found[key] = timer
    return {
        key: replace(t, due=next_occurrence(t.cron, t.zone, moment.at)) if t.cron else t
        for key, t in found.items()
    }


def _schedules(agent: Agent, user: str, profile: Profile, moment: Moment) -> dict[str, Timer]:
    """The clock runs on, so the worker would arm them too late for one that is due at once."""
    zone, found = profile.timezone or agent.timezone, {}
    for name, schedule in agent.declaration().offered(user, profile.plan).items():
        due = next_occurrence(schedule.cron, zone, moment.at, offset := schedule.offset(user))
        found[timers.SCHEDULE + name] = Timer(due, schedule.cron, zone, offset=offset)
    return found


def _follow_timers(stories: Sequence[Story]) -> dict[str, Timer]:
    found: dict[str, Timer | None] = {}
    for story in stories:
        for _, item in story.heard():
            if isinstance(item, Fired) and (timer := found.get(item.key)) and not timer.cron:
                found[item.key] = None
        for made in story.made:
            found |= {timers.TIMER + key: timer for key, timer in made.timers.items()}
    return {key: timer for key, timer in found.items() if timer}


def _requests_at(past: Past, moment: Moment, lasts_ms: int) -> list[Request]:
    def decided(stories: Sequence[Story]) -> dict[str, Decided]:
        items = (item for story in stories for _, item in story.heard())
        return {item.request: item for item in items if isinstance(item, Decided)}

    waiting, ever = {each.id: each for each in past.requests}, decided(past.stories)
    already, found = decided(moment.before), []
    for story in moment.before:
        for at, call, returned, _ in story.made:
            if not (id := returned.request) or id in already or id not in (*waiting, *ever):
                continue
            end = ever.get(id)
            input = end.input if end and not end.edited else call.input
            asked = Request(id, "", story.thread, story.run.id, call.name, input, "", at + lasts_ms)
            asked = replace(asked, tainted=bool(end and end.tainted))
            # With no token: a live one must not lie about in a second place.
            found.append(replace(waiting.get(id, asked), token="", approver=""))
    return found


async def _memory_at(scratch: Broker, past: Past, moment: Moment, note: Note) -> Change:
    keys, change, revision = scratch.keys.of(past.keys.address), Change(), ""
    is_early = _written_by(past, moment)
    if moment.at < past.forgotten:
        note(
            "Some memory of that time is no longer kept; each such file's oldest version stands in."
        )
    for path, files in past.memory.items():
        oldest = files[:1] if files[0].follows else []
        for file in ([file for file in files if is_early(file)] or oldest)[-1:]:
            revision = max(revision, file.revision)
            if file.deleted:
                continue
            if texts := await memory.read_all(past.broker, past.keys, {path: file}):
                whole = replace(file, ref="", text=None)
                change += await memory.store(scratch, keys, path, whole, texts[path], None)
            else:
                note(f"The text of {path} at that time is no longer kept.")
    return change + Change([("HSET", keys.state, memory.REVISION, revision)] if revision else [])


def _written_by(past: Past, moment: Moment) -> Callable[[File], bool]:
    """A run that is cut short has written one revision for each of its changes so far."""
    counted: dict[str, list[str]] = {}
    for story in moment.before:
        if not story.ended:
            calls = (m.call for m in story.made if not (m.returned.error or m.returned.request))
            writes = sum(c.name == "memory" and c.input.get("command") != "view" for c in calls)
            every = (file for files in past.memory.values() for file in files)
            own = sorted({file.revision for file in every if file.run == story.run.id})
            counted[story.run.id] = own[:writes]

    def is_early(file: File) -> bool:
        if file.run in counted:
            return file.revision in counted[file.run]
        return memory.written_at(file) <= moment.at

    return is_early


def _kept_at(past: Past, moment: Moment, thread: str) -> list[Arrived]:
    """The events that a gate had kept for the next wake."""
    began = {story.run.id for story in moment.before}
    later = (s for s in past.stories if s.thread == thread and s.run.id not in began)
    items = (item for story in later for _, item in story.heard())
    return [i for i in items if isinstance(i, Arrived) and is_kept(i) and i.at <= moment.at]


def _lines(entries: Sequence[Entry]) -> str:
    return msgspec.json.Encoder().encode_lines(entries).decode()
