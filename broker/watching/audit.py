"""The audit: a stream of actions, on a subject for each user."""

from collections.abc import AsyncIterator

import msgspec
from msgspec.structs import replace

from reveil.broker.broker import Broker
from reveil.broker.change import Change, unchanged
from reveil.broker.keys import UserKeys
from reveil.broker.queues import relay
from reveil.config.actions import Action

_MOST_INPUT_BYTES = 500_000  # a NATS message holds a megabyte


def add(broker: Broker, keys: UserKeys, action: Action) -> Change:
    """Record an action, in the transaction of its result."""
    if len(encoded := msgspec.json.encode(action.input)) > _MOST_INPUT_BYTES:
        start = encoded[:10_000].decode(errors="ignore")
        action = replace(action, input={"too long to keep": start}, undoable=False)
    return relay.post(keys, action.id, broker.subjects.audit(action.user), action, action.at)


async def read(broker: Broker, user: str, after: int = 0) -> AsyncIterator[tuple[int, Action]]:
    """A user's actions with their sequences, oldest first. `user` may be ">", for everyone."""
    names = broker.subjects
    async for stored in broker.nats.read_on(names.audit_stream, names.audit(user), after):
        yield stored.seq, msgspec.json.decode(stored.data, type=Action)


def claim_undo(broker: Broker, keys: UserKeys, action: str) -> Change:
    """Note that an action is being undone, unless it has been."""
    keep = round(broker.settings.retention_seconds * 1000)
    mark = Change([("HSET", keys.undone, action, 1), ("PEXPIRE", keys.undone, keep)])
    return mark + unchanged(keys.undone, action, "")


def free_undo(keys: UserKeys, action: str) -> Change:
    """An undo has failed, so it may be tried again."""
    return Change([("HDEL", keys.undone, action)])
