"""Giving each system of a scenario its turns."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.harness import WORK, BenchError, NotMeasuredError, machine, tools
from bench.harness.processes import Processes
from reveil.config.errors import ReveilError

Figures = dict[str, float]
"""One trial's results, by their labels in the table."""


@dataclass(frozen=True)
class Options:
    """The command's options, which `bench/run --help` describes."""

    events: int
    samples: int
    rounds: int = 1
    profile: Path | None = None
    days: int = 365
    scale: float = 1
    synced_nats: Path | None = None


@dataclass(frozen=True)
class Trial:
    """One turn of one system, with an empty folder and processes that end when it does."""

    name: str
    options: Options
    processes: Processes

    def scaled(self, count: int) -> int:
        """A load's size under --scale."""
        return max(1, round(count * self.options.scale))

    @asynccontextmanager
    async def profiled(self, group: str) -> AsyncIterator[None]:
        """With --profile, sample the group's first process while the block lasts."""
        if self.options.profile is None:
            yield
            return
        self.options.profile.mkdir(parents=True, exist_ok=True)
        output = self.options.profile / f"{self.name}.folded"
        output.unlink(missing_ok=True)
        spy = self.processes.start(
            "profiler",
            *(tools.program("py-spy"), "record", "--pid", self.processes.pids(group)[0]),
            *("--subprocesses", "--function", "--rate", 200),
            *("--format", "raw", "--output", output),
        )
        await self.processes.until_logged(spy, "Sampling")
        yield
        await self.processes.interrupt(spy)


@dataclass(frozen=True)
class System:
    """A column of a scenario's table.

    Args:
        name: Its name in the table and for --only.
        measure: Runs one trial.
        install: Fetches what it needs, before the network is taken away.
        offline: It may only run where loopback is the whole network.
        rounds: The most turns that it takes, if it is slow and no target rests on it.
    """

    name: str
    measure: Callable[[Trial], Coroutine[Any, Any, Figures]]
    install: Callable[[], None] | None = None
    offline: bool = False
    rounds: int | None = None


@dataclass(frozen=True)
class Result:
    """What a scenario gave: each system's figures in each round, or why it has none."""

    machine: str
    options: Options
    rounds: dict[str, list[Figures]] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def run_rounds(scenario: str, systems: Sequence[System], options: Options) -> Result:
    """The systems take turns, so that a machine's slow minute does not fall on one of them."""
    result = Result(machine.describe(), options)
    for number in range(1, options.rounds + 1):
        for system in systems:
            name = system.name
            if number > (system.rounds or number) or name in result.failed | result.left_out:
                continue
            print(f"{scenario}: round {number} of {options.rounds}, {name}", file=sys.stderr)
            try:
                figures = _run_trial(f"{scenario}-{name}", system, options)
                result.rounds.setdefault(name, []).append(figures)
            except NotMeasuredError as error:
                result.left_out[name] = str(error)
            except BenchError as error:  # its good rounds go too, or the fault would be hidden
                result.rounds.pop(name, None)
                result.failed[name] = str(error)
    return result


def _run_trial(name: str, system: System, options: Options) -> Figures:
    WORK.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=WORK))
    try:
        with Processes(folder) as processes:
            figures = asyncio.run(system.measure(Trial(name, options, processes)))
    except NotMeasuredError:
        shutil.rmtree(folder)
        raise
    except (BenchError, ReveilError, TimeoutError) as error:
        cause = str(error) or "a wait timed out"
        raise BenchError(f"{cause}; the logs are in {folder}") from None
    shutil.rmtree(folder)
    return figures
