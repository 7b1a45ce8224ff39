"""The processes of a trial: starting them, waiting on them, and counting their CPU time."""

import asyncio
import os
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from bench.harness import ROOT, BenchError
from reveil.local.processes import kill_group

_POLL_SECONDS = 0.02
_STALL_SECONDS = 60


@dataclass(frozen=True)
class Child:
    """A process that the harness started, and the file that takes its output."""

    process: subprocess.Popen[bytes]
    log: Path

    def alive(self) -> bool:
        return self.process.poll() is None


class Processes:
    """Processes in named groups, such as "worker". Those it started are killed on leaving."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._groups: dict[str, list[int]] = defaultdict(list)
        self._children: list[Child] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in reversed(self._children):
            kill_group(child.process.pid, child.alive)
            with suppress(BrokenPipeError):
                child.process.communicate()

    def start(
        self, group: str, *command: object, env: Mapping[str, str] = {}, piped: bool = False
    ) -> Child:
        """Start a process in the folder. With `piped`, its standard input and output are ours."""
        log = self.folder / f"{group}-{len(self._groups[group])}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder,
                env={**bare_environment(self.folder), **env},
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if piped else output,
                stderr=output,
                start_new_session=True,
            )
        self.count_in(group, process.pid)
        self._children.append(child := Child(process, log))
        return child

    async def interrupt(self, child: Child) -> None:
        """End a process as Ctrl-C would, and count it no more."""
        child.process.send_signal(signal.SIGINT)
        await asyncio.to_thread(child.process.wait, _STALL_SECONDS)
        self._children.remove(child)
        for pids in self._groups.values():
            with suppress(ValueError):
                pids.remove(child.process.pid)

    def count_in(self, group: str, pid: int) -> None:
        """Count a process in a group, whoever started it."""
        self._groups[group].append(pid)

    def pids(self, group: str) -> list[int]:
        return list(self._groups[group])

    def cpu_seconds(self) -> dict[str, float]:
        """User and system time so far for each group, that of descendants included."""
        return {group: sum(map(_cpu_seconds, pids)) for group, pids in self._groups.items() if pids}

    async def until(self, what: str, count: Callable[[], Awaitable[int]], target: int = 1) -> None:
        """Wait for a count to reach its target. Fails if it stalls, or if a process ends."""
        reached, moved = 0, time.monotonic()
        while (now := await count()) < target:
            for child in self._children:
                if not child.alive():
                    last_line = child.log.read_text().strip().rpartition("\n")[2]
                    raise BenchError(f"{child.log.stem} ended early: {last_line}")
            if now > reached:
                reached, moved = now, time.monotonic()
            elif time.monotonic() - moved > _STALL_SECONDS:
                raise BenchError(f"waiting for {what} stalled at {now:d} of {target}")
            await asyncio.sleep(_POLL_SECONDS)

    async def until_logged(self, child: Child, text: str) -> None:
        async def found() -> int:
            return text in child.log.read_text()

        await self.until(f'"{text}" in {child.log.name}', found)


def bare_environment(home: Path) -> dict[str, str]:
    """None of the caller's settings, keys or proxies may change what is measured."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(ROOT)}


def _cpu_seconds(pid: int) -> float:
    root, total = psutil.Process(pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            spent = process.cpu_times()
            total += spent.user + spent.system + spent.children_user + spent.children_system
    return total
