"""What the harness does alike for every peer."""

from dataclasses import replace
from typing import BinaryIO

from bench.harness import tools
from bench.harness.trials import Figures, Trial
from bench.wake import phases
from bench.wake.publisher import Publisher
from bench.wake.steps import SENDS_FILE
from bench.wake.workload import USERS, Send

LIBRARIES = ("uvloop==0.24.0", "msgspec==0.23.0")


async def measure(trial: Trial, publisher: Publisher, share: float = 1) -> Figures:
    """A slow peer gets only a share of the events, so that its trial is no longer than others."""
    options = replace(trial.options, events=max(1, round(trial.options.events * share)))
    with (trial.processes.folder / SENDS_FILE).open("a+b") as file:
        return await phases.measure(
            replace(trial, options=options), publisher, _SendsFile(file), USERS
        )


async def measure_program(trial: Trial, module: str, url: str, share: float) -> Figures:
    """Run a module as two workers and a publisher, in the peers' environment."""
    processes, program = trial.processes, (tools.program("python"), "-m", module)
    for name in ("first", "second"):  # in turn, since the first may make the tables
        worker = processes.start("worker", *program, name, env={"URL": url})
        await processes.until_logged(worker, "working")
    return await measure(trial, Publisher(processes, module, url, program), share)


class _SendsFile:
    """The file to which each send appends a line."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._lines = 0

    async def count(self) -> int:
        self._lines += self._file.read().count(b"\n")
        return self._lines

    async def read(self) -> list[Send]:
        self._file.seek(0)
        rows = (line.decode().split() for line in self._file)
        return [Send(int(event), user, float(at)) for event, user, at in rows]
