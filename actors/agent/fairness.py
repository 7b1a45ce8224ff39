"""An inbox with a backlog goes to the back of the stream now and then.

That frees its slot for those who wait. It also lets the floors pass the backlog, which an old baton
would make every other user's read scan.
"""

import time
from contextlib import suppress

import msgspec

from reveil.actors.agent.wake import Wake
from reveil.broker.change import Change
from reveil.broker.inboxes.inbox import Inbox
from reveil.broker.queues import timers
from reveil.config.errors import ConflictError, UnavailableError
from reveil.config.events import Due


class Turn:
    """A holder's time with an inbox, from its claim."""

    def __init__(self, inbox: Inbox) -> None:
        self._since = time.monotonic()
        self._found = inbox.cursor, inbox.pending

    def is_over(self, wake: Wake) -> bool:
        """Whether the inbox is between runs, with more to do, and was held for a beat."""
        inbox = wake.inbox
        if wake.session.run or not (inbox.pending or wake.reader.behind):
            return False
        # News undoes a turn's first take. If that ended the turn, a busy inbox would never move.
        moved = (inbox.cursor, inbox.pending) != self._found
        return moved and time.monotonic() - self._since > wake.broker.settings.beat_seconds


async def step_aside(inbox: Inbox) -> None:
    """Trade the baton for a new event. `high` and the floor stay, so the next claim carries on."""
    broker, keys = inbox.broker, inbox.keys
    with suppress(ConflictError):  # the next holder decides again
        await inbox.commit()
    last = await broker.nats.last_sequence(broker.subjects.inbox_stream)
    let_go = Change(
        [
            ("HDEL", keys.inbox, "baton", "fence", "step"),
            ("HSET", keys.inbox, "aside", last),
            ("ZADD", keys.shard.held, 0, keys.member),
        ]
    )
    # The wake stands in for the new event, should a crash or a rewind take that.
    in_case = inbox.now() + broker.settings.takeover_ms
    inbox.stage(let_go + timers.wake_at(keys, in_case))
    await inbox.commit()
    pointer = msgspec.json.encode(Due(key=timers.WAKE))
    try:
        await broker.nats.publish(broker.subjects.inbox(keys.address), pointer)
    except UnavailableError:  # the stream is full, so the old delivery has to serve again
        await broker.transact(Change([("HDEL", keys.inbox, "aside")]))
        raise
