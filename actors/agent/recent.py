"""The sessions that a worker has lately left. Their next wake reads only what was added since."""

import time
from typing import NamedTuple

from reveil.actors.agent.session import Session
from reveil.actors.agent.wake import Wake
from reveil.config.journal import Ended

_MOST_BYTES = 16_000_000
_MOST_SECONDS = 300


class Left(NamedTuple):
    """A session, as it was stored when its inbox was released."""

    journal: bytes
    session: Session
    at: float


class Recent:
    """By inbox, oldest first."""

    def __init__(self) -> None:
        self._left: dict[str, Left] = {}
        self._bytes = 0

    def keep(self, wake: Wake) -> None:
        """Call it after a release."""
        entries, member = wake.session.entries, wake.keys.member
        self.take(member)
        # The claim knows the journal by its end, and only a run's last entry is like no other.
        if entries and type(entries[-1]) is Ended:
            self._left[member] = Left(bytes(wake.inbox.journal), wake.session, time.monotonic())
            self._bytes += len(wake.inbox.journal)
            self.trim()

    def take(self, member: str) -> Left | None:
        """Hand a session out, so that no two wakes share it."""
        if left := self._left.pop(member, None):
            self._bytes -= len(left.journal)
        return left

    def trim(self) -> None:
        """Forget what is old, or more than fits."""
        oldest = time.monotonic() - _MOST_SECONDS
        while self._left:
            member = next(iter(self._left))
            if self._bytes <= _MOST_BYTES and self._left[member].at > oldest:
                return
            self.take(member)
