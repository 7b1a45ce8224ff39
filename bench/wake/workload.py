"""The workload, and the rule by which a trial counts. Peers import it without Reveil at hand."""

from collections.abc import Iterable
from typing import NamedTuple

from bench.harness import BenchError

USERS = 1_000
LANES = 20
LIGHT_LOAD = 5
"""Events a second while latency is measured."""

QUESTION = "What is next?"
THOUGHT = "m" * 230
TOOL_RESULT = "t" * 200
ANSWER = "a" * 230


class Send(NamedTuple):
    """That the run for an event sent its answer, to whom, and when by the wall clock."""

    event: int
    user: str
    at: float


def event_of(id: str) -> dict[str, str]:
    return {"kind": "message", "id": id, "text": QUESTION}


def user_of(event: int, users: int) -> str:
    return f"u{event % users}"


def verify(sends: Iterable[Send], events: int, users: int) -> None:
    """Fail unless the events from 0 up were each sent once, to their users, in each one's order."""
    unsent = set(range(events))
    latest: dict[str, int] = {}
    for event, user, _ in sends:
        if event not in unsent:
            fault = "was sent twice" if 0 <= event < events else "was never published"
            raise BenchError(f"event {event} {fault}")
        if user != user_of(event, users):
            raise BenchError(f"event {event} was sent to the wrong user, {user}")
        if event < latest.get(user, 0):
            raise BenchError(f"event {event} was sent out of order, after {latest[user]}")
        unsent.remove(event)
        latest[user] = event
    if unsent:
        raise BenchError(f"event {min(unsent)} was not sent ({len(unsent)} in all)")
