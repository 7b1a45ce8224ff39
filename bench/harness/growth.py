"""A table of times at two sizes, which flags what grows faster than its job."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from statistics import median

from rich import box
from rich.table import Column, Table

from bench.harness import report
from bench.harness.trials import Figures

GROWS = " *"
"""Ends the label of a job that is ten times as large at the larger size."""

# Less than this is noise.
_FACTOR, _MS = 2, 3


async def milliseconds(work: Callable[[], Awaitable[object]], repeats: int) -> float:
    """The median time of some work."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        await work()
        times.append(1000 * (time.perf_counter() - began))
    return median(times)


def is_too_steep(label: str, small: float, large: float) -> bool:
    allowed = small * (10 if label.endswith(GROWS) else 1)
    return large > max(allowed * _FACTOR, allowed + _MS)


def print_table(title: str, results: Mapping[str, Sequence[Figures]]) -> None:
    medians = report.medians_of(results)
    if len(medians) != 2:
        report.print_table(title, results, None)
        return
    small, large = medians.values()
    columns = (Column(name, justify="right") for name in (*medians, "growth"))
    table = Table("ms; * marks a job that grows tenfold", *columns, "", box=box.MARKDOWN)
    for label in small:
        pair = small[label], large[label]
        flag = "FASTER THAN ITS JOB" if is_too_steep(label, *pair) else ""
        table.add_row(label, *map(report.number, pair), f"{pair[1] / pair[0]:.1f}x", flag)
    report.show(title, table)
