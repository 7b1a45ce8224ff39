"""A user's hash: their profile and small marks. The holder has a copy in `Inbox.fields`."""

from typing import Any

import msgspec
from msgspec.structs import replace

from reveil.broker.change import Change, dump
from reveil.broker.inboxes.inbox import Inbox
from reveil.config.events import ProfileUpdate
from reveil.config.records import Profile

_NO_PROFILE = Profile()
_REPLACED = ("timezone", "locale", "instructions", "data", "plan", "channel", "quiet_hours")
_HOUR_MS = 3_600_000


def profile(inbox: Inbox) -> Profile:
    """What the user has set."""
    stored = inbox.fields.get("profile")
    return msgspec.json.decode(stored, type=Profile) if stored else _NO_PROFILE


def updated(old: Profile, update: ProfileUpdate) -> Profile:
    """A profile with the fields that an update has."""
    switches = update.schedules or {}
    off = {name for name in (*old.schedules_off, *switches) if not switches.get(name)}
    changes = {name: value for name in _REPLACED if (value := getattr(update, name)) is not None}
    addresses = {name: at for name, at in (old.addresses | (update.addresses or {})).items() if at}
    return replace(old, **changes, addresses=addresses, schedules_off=tuple(sorted(off)))


def update_profile(inbox: Inbox, update: ProfileUpdate) -> None:
    """Change the profile. The user's schedules then have to follow."""
    if (new := updated(old := profile(inbox), update)) != old:
        inbox.swap_field("profile", dump(new))
        set_declared(inbox, 0)


def declared(inbox: Inbox) -> int:
    """The revision of the declaration that the user's schedules follow; 0 for none."""
    return int(inbox.fields.get("declared", 0))


def set_declared(inbox: Inbox, revision: int) -> None:
    """Note which declaration the user's schedules follow, given the profile as it was read."""
    inbox.swap_field("profile", inbox.fields.get("profile", ""))
    inbox.swap_field("declared", str(revision))


def heard_from(inbox: Inbox) -> int:
    """When the user last wrote or answered, to the hour; 0 if that was never noted."""
    return int(inbox.fields.get("heard", 0)) * _HOUR_MS


def set_heard_from(inbox: Inbox, at: int) -> None:
    """Note that the user was there."""
    _note(inbox, "heard", str(at // _HOUR_MS))


def last_channel(inbox: Inbox) -> str:
    """The channel that the user last wrote by, if the agent has several."""
    return inbox.fields.get("via", "")


def set_last_channel(inbox: Inbox, channel: str) -> None:
    """Note the channel that the user wrote by."""
    _note(inbox, "via", channel)


def gate_state(inbox: Inbox, gate: str) -> dict[str, Any]:
    """What a gate keeps for the user."""
    return msgspec.json.decode(inbox.fields.get(f"g:{gate}", "{}"), type=dict[str, Any])


def set_gate_state(inbox: Inbox, gate: str, state: str) -> None:
    """Store a gate's state, as JSON, unless another thread has changed it meanwhile."""
    if state != inbox.fields.get(f"g:{gate}", "{}"):
        inbox.swap_field(f"g:{gate}", state)


def is_busy(inbox: Inbox, tool: str) -> bool:
    """Whether a call of a tool outlived its run, and still goes on in some worker."""
    return int(inbox.fields.get(f"busy:{tool}", 0)) > inbox.now()


def mark_busy(inbox: Inbox, tool: str, busy: bool) -> Change:
    """Mark a tool as still running for the user, for one takeover's time, or as finished."""
    key, field = inbox.keys.state, f"busy:{tool}"
    until = inbox.now() + inbox.broker.settings.takeover_ms
    inbox.fields[field] = str(until * busy)
    return Change([("HSET", key, field, until) if busy else ("HDEL", key, field)])


def _note(inbox: Inbox, field: str, value: str) -> None:
    if inbox.fields.get(field) != value:
        inbox.fields[field] = value
        inbox.stage(Change([("HSET", inbox.keys.state, field, value)]))
