"""What one process has counted since it started.

Plain lists and numbers, which a scrape converts: prometheus-client's own take a lock for each.
"""

from bisect import bisect_left
from collections import defaultdict

BOUNDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, float("inf"))

Series = tuple[str, ...]
"""A metric's name and its labels' values. None may come from a user or from the model."""


class Meter:
    """`timings` has a count for each of `BOUNDS`, and then the sum of the seconds."""

    def __init__(self) -> None:
        self.totals: dict[Series, float] = defaultdict(int)
        self.timings: dict[Series, list[float]] = defaultdict(lambda: [0] * (len(BOUNDS) + 1))

    def time(self, series: Series, seconds: float) -> None:
        """Count something that took this long."""
        row = self.timings[series]
        row[bisect_left(BOUNDS, seconds)] += 1
        row[-1] += seconds
