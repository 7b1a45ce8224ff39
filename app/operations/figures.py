"""How the agent has done: exact sums by hour and by version, whatever the number of users."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import get_args

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.state import figures
from reveil.broker.state.figures import HOUR_MS, KEPT_DAYS
from reveil.config.errors import InvalidInputError
from reveil.config.money import NANOS
from reveil.config.outbound import FAILURES, Outcome
from reveil.config.rollout import version_of
from reveil.operations.pages import moment

HOURS = 24
MOST_HOURS = KEPT_DAYS * 24

PROPOSALS = (
    *("approved", "edited", "denied", "expired"),
    *("review_accepted", "review_edited", "review_rejected"),
)


class Sums(Struct, frozen=True):
    """The figures of an hour, of a version, or of all. A ratio of nothing is None.

    Attributes:
        hour: When the hour began, in a row of `Breakdown.hours`.
        version: The version, in a row of `Breakdown.versions`.
        failed: Runs that neither succeeded nor were cancelled.
        completed: Runs that ended in a message or in silence. One that ends in a request leaves
            its task to the run after the answer, and a job is part of its parent's task.
        usd_per_task: All that was spent, on failures too, over `completed`.
        seconds_per_run: The mean time in model calls and tool calls.
        prompted: Messages that were asked for. Notices and requests are not messages.
        useful: Of the `unprompted` messages, those that were answered or rated useful.
        approved: Requests that were approved as they stood; `edited` ones with a change.
        review_accepted: Messages that a reviewer let go as they stood.
        accepted_share: Of the requests and reviews that have closed, those accepted as they stood.
    """

    hour: datetime | None
    version: str | None
    runs: int
    outcomes: dict[str, int]
    failed: int
    completed: int
    usd: float
    usd_per_task: float | None
    seconds_per_run: float | None
    prompted: int
    unprompted: int
    useful: int
    useful_share: float | None
    approved: int
    edited: int
    denied: int
    expired: int
    review_accepted: int
    review_edited: int
    review_rejected: int
    accepted_share: float | None


class Breakdown(Struct, frozen=True):
    """`hours` has every hour, oldest first. `versions` are in the order in which they appear."""

    total: Sums
    versions: tuple[Sums, ...]
    hours: tuple[Sums, ...]


class Figures:
    """`client.figures`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def get(self, *, hours: int = HOURS, version: str | None = None) -> Breakdown:
        """The figures of the last hours, this one included: of every version, or of one.

        `version` is as a run has it, or else the name of a stored one, such as "v2".
        """
        if not 1 <= hours <= MOST_HOURS:
            raise InvalidInputError(
                f"figures are kept for {KEPT_DAYS} days: 1 to {MOST_HOURS} hours"
            )
        last = await self._broker.now() // HOUR_MS
        by_hour: dict[int, Counter[str]] = {h: Counter() for h in range(last - hours + 1, last + 1)}
        by_version: dict[str, Counter[str]] = defaultdict(Counter)
        found = await figures.read(self._broker, min(by_hour), last)
        for (hour, whose), counts in sorted(found.items()):
            if version in (None, whose, version_of(whose)):
                by_hour[hour].update(counts)
                by_version[whose].update(counts)
        return Breakdown(
            sums(sum(by_version.values(), Counter()), None, version),
            tuple(sums(counts, None, whose) for whose, counts in by_version.items()),
            tuple(sums(c, moment(hour * HOUR_MS), version) for hour, c in by_hour.items()),
        )


def sums(counts: Counter[str], hour: datetime | None, version: str | None) -> Sums:
    """The figures that some counters make."""
    outcomes = {name: counts[name] for name in get_args(Outcome) if counts[name]}
    runs, completed = sum(outcomes.values()), counts["message"] + counts["silence"]
    accepted = counts["approved"] + counts["review_accepted"]
    return Sums(
        hour=hour,
        version=version,
        runs=runs,
        outcomes=outcomes,
        failed=sum(counts[name] for name in FAILURES),
        completed=completed,
        usd=counts["nanos"] / NANOS,
        usd_per_task=_ratio(counts["nanos"], completed * NANOS),
        seconds_per_run=_ratio(counts["ms"], runs * 1000),
        useful_share=_ratio(counts["useful"], counts["unprompted"]),
        accepted_share=_ratio(accepted, sum(counts[name] for name in PROPOSALS)),
        **{name: counts[name] for name in ("prompted", "unprompted", "useful", *PROPOSALS)},
    )


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
