"""An erased user's tombstone: a keyed hash of their id, and the last position that is erased.

While it is closed, no event of theirs is claimed. Once it is open, a later event from outside
begins a new user of that id, and the runtime's own events do not.
"""

import secrets

from reveil.broker.broker import Broker
from reveil.broker.keys import UserKeys
from reveil.broker.servers.nats import Position, Stored
from reveil.broker.servers.scripts import Script
from reveil.config.errors import ReveilError

_ERASE = Script("announce", "tombstone", "erase")
_GONE = Script("announce", "tombstone", "gone")


class ErasedError(ReveilError):
    """The event is an erased user's."""


async def mark(broker: Broker, keys: UserKeys, *, closed: bool) -> Position:
    """Count all of a user's events so far as erased, and return the position that covers them."""
    state = await broker.nats.state(broker.subjects.inbox_stream)
    last = Stored("", state["last_seq"], state["last_ts"]).position
    position = Position(last.sequence, max(0, last.micros))  # a new stream's time is the year 1
    arguments = keys.shard.state, keys.user, secrets.token_hex(16), str(position), closed
    reply = await broker.redis.run(_ERASE, keys.shard.erased, *arguments, replicated=True)
    return Position.parse(reply.decode())


async def is_gone(broker: Broker, keys: UserKeys) -> bool:
    """Whether a user is being erased, or was and has not come back."""
    return bool(await broker.redis.run(_GONE, keys.shard.erased, keys.shard.users, keys.user))
