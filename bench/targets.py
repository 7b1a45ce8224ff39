"""The targets, and how a run's figures stand against them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rich import box
from rich.table import Column, Table

from bench.harness import report
from bench.harness.trials import Result


@dataclass(frozen=True)
class Target:
    """A bound on a figure, or on its ratio to a baseline.

    Args:
        figure: "scenario/system/label".
        baseline: Another system with the same figure, or "/label" for another figure of its own.
    """

    title: str
    figure: str
    sign: Literal["≥", "≤"]
    bound: float
    baseline: str = ""

    @property
    def baseline_name(self) -> str:
        return self.baseline.rpartition(", ")[2]


_RATE, _P50, _P99 = "runs a second", "publish to send, p50 ms", "publish to send, p99 ms"
_CPU = "CPU ms a run, worker + servers"

TARGETS = (
    Target("runs a second", f"wake/reveil/{_RATE}", "≥", 3, "restate"),
    Target("runs a second, NATS synced", f"wake/reveil-synced/{_RATE}", "≥", 2, "restate"),
    Target("publish to send, p50 ms", f"wake/reveil-roles/{_P50}", "≤", 1 / 2, "restate"),
    Target("publish to send, p99 ms", f"wake/reveil-roles/{_P99}", "≤", 1 / 2, "restate"),
    Target("CPU ms a run, with servers", f"wake/reveil/{_CPU}", "≤", 1 / 3, "restate"),
    Target("50 kB session: worker CPU ms a run", "session/50-kB/worker CPU ms a run", "≤", 2.5),
    Target("the same, not kept by the worker", "session/50-kB-cold/worker CPU ms a run", "≤", 2.5),
    # "Does not grow", with room for the noise of a difference between two measurements.
    Target(
        "50 kB session: Redis bytes a step",
        "session/50-kB/Redis bytes moved a step",
        "≤",
        1.2,
        "5-kB",
    ),
    Target(
        "50 kB session: Redis µs a step", "session/50-kB/Redis script µs a step", "≤", 1.2, "5-kB"
    ),
    Target("slow model: runs at once", "waiting/reveil/runs waiting at once", "≥", 5_000),
    Target("slow model: MB", "waiting/reveil/MB at the peak", "≤", 600),
    Target("slow model: batons lost", "waiting/reveil/batons lost", "≤", 0),
    Target("a million asleep: Redis bytes each", "million/million/Redis bytes a user", "≤", 1_000),
    Target("a million asleep: % of a core", "million/million/idle % of a core, four roles", "≤", 1),
    Target("a million asleep: a wake's p50 ms", f"million/million/{_P50}", "≤", 1.5, "thousand"),
    Target("wave: schedules fired once", "wave/reveil/schedules, each fired once", "≥", 100_000),
    # "The full rate", with the same room.
    Target(
        "wave: runs a second", f"wave/reveil/{_RATE}, schedules", "≥", 0.9, f"/{_RATE}, messages"
    ),
    Target("wave: a person's p99 ms", "wave/reveil/a person's wait, p99 ms", "≤", 100),
    Target("a lone timer: slowest ms", "timer/reveil/due to send, slowest ms", "≤", 50),
    Target("reveil up to a reply, s", "start/reveil/seconds to the first reply", "≤", 2),
    Target("two workers: runs a second", f"workers/two/{_RATE}", "≥", 1.9, "one"),
)
SCENARIOS = tuple(dict.fromkeys(target.figure.partition("/")[0] for target in TARGETS))


@dataclass(frozen=True)
class Verdict:
    """A target with its figures. `score` is what the bound applies to: a figure or a ratio."""

    target: Target
    value: float | None
    base: float | None
    note: str = ""
    """Why it is neither met nor missed."""

    @property
    def score(self) -> float | None:
        if self.value is None or not self.target.baseline:
            return self.value
        return self.value / self.base if self.base else None

    @property
    def word(self) -> str:
        if self.note or self.score is None:
            return self.note or "not measured"
        bound = self.target.bound
        met = self.score >= bound if self.target.sign == "≥" else self.score <= bound
        return "met" if met else "missed"

    @property
    def wanted(self) -> str:
        return f"{self.target.sign} {self._written(self.target.bound)}"

    @property
    def measured(self) -> str:
        return "" if self.score is None else self._written(self.score)

    def _written(self, figure: float) -> str:
        return report.number(figure) + "x" * bool(self.target.baseline)


def judge(results: Mapping[str, Result]) -> list[Verdict]:
    """A verdict on each target whose scenario was run."""
    verdicts = []
    for target in TARGETS:
        scenario, system, label = target.figure.split("/")
        if not (result := results.get(scenario)):
            continue
        medians = report.medians_of(result.rounds)
        other, _, other_label = target.baseline.partition("/")
        value = medians.get(system, {}).get(label)
        base = medians.get(other or system, {}).get(other_label or label)
        note = "failed" if system in result.failed else ""
        if result.options.scale < 1 and value is not None:
            note = "scaled down"
        verdicts.append(Verdict(target, value, base if target.baseline else None, note))
    return verdicts


def print_table(verdicts: list[Verdict]) -> None:
    right = (Column(name, justify="right") for name in ("measured", "baseline", "ratio", "target"))
    table = Table("", *right, "", box=box.MARKDOWN)
    for verdict in verdicts:
        target, value, base = verdict.target, verdict.value, verdict.base
        table.add_row(
            target.title,
            "" if value is None else report.number(value),
            "" if base is None else f"{report.number(base)} ({target.baseline_name})",
            verdict.measured if target.baseline else "",
            verdict.wanted,
            verdict.word,
        )
    report.show("targets", table)
