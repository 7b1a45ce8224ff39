"""Percentiles, medians and the table."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.harness.trials import Figures


def percentile(values: Iterable[float], percent: float) -> float:
    """By nearest rank, so it is always a value that was measured."""
    ordered = sorted(values)
    return ordered[max(math.ceil(len(ordered) * percent / 100), 1) - 1]


def medians_of(results: Mapping[str, Sequence[Figures]]) -> dict[str, Figures]:
    """Each system's figures, from its rounds."""
    return {
        system: {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
        for system, rounds in results.items()
    }


def print_table(title: str, results: Mapping[str, Sequence[Figures]], baseline: str | None) -> None:
    """A column for each system: medians, and beside them their ratios to the baseline's."""
    medians = medians_of(results)
    base = medians.get(baseline or "", {})
    table = Table("", *(Column(system, justify="right") for system in medians), box=box.MARKDOWN)
    for name in dict.fromkeys(name for figures in medians.values() for name in figures):
        cells = (
            _cell(figures.get(name), None if system == baseline else base.get(name))
            for system, figures in medians.items()
        )
        table.add_row(name, *cells)
    show(title, table)


def show(title: str, table: Table) -> None:
    console = Console(width=250, markup=False, highlight=False)
    console.print(f"\n{title.splitlines()[0]}", table, sep="\n")


def number(value: float) -> str:
    """Three figures or so, and a count as it is."""
    return f"{value:,.{0 if value >= 100 or value % 1 == 0 else 1 if value >= 10 else 2}f}"


def _cell(value: float | None, base: float | None) -> str:
    if value is None:
        return ""
    return f"{number(value)} ({value / base:.2f}x)" if base else number(value)
