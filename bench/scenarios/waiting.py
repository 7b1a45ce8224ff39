"""waiting: 5,000 runs in one process, all waiting at once for a model that takes 10 s."""

import asyncio
import resource
from contextlib import suppress
from typing import Any

from bench.harness.stage import scripted, staged
from bench.harness.trials import Figures, System, Trial
from bench.sleepers import AGENT_FILE, gauges, population
from bench.wake import model
from bench.wake.workload import ANSWER, QUESTION
from reveil.testing import tool_results


class _SlowModel:
    """Once `expected` is set, a run's first call takes its time, and waits for all the others'."""

    def __init__(self, seconds: float) -> None:
        self.expected = self.waiting = self.most = self.calls = 0
        self._seconds = seconds
        self._all_there = asyncio.Event()

    async def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        self.calls += 1
        if self.expected and not tool_results(request):
            self.waiting += 1
            self.most = max(self.most, self.waiting)
            if self.most == self.expected:
                self._all_there.set()
            await asyncio.sleep(self._seconds)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_there.wait(), 3 * self._seconds)
            self.waiting -= 1
        return await model.script(request)


async def measure(trial: Trial, seconds: float = 10) -> Figures:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 1 << 20), hard))  # a socket for each run
    slow, users = _SlowModel(seconds), population.names("u", trial.scaled(5_000))
    async with scripted(slow) as env, staged(trial, AGENT_FILE, [()], env) as stage:
        broker, [worker] = stage.client.broker, trial.processes.pids("worker")
        await population.move_to_noon(broker)
        await stage.client.send("warm-up", QUESTION)
        start, slow.expected = gauges.resident_bytes(worker), len(users)
        async with trial.profiled("worker"):
            await stage.write(users, QUESTION)
            await stage.until_out(2 * len(users) + 2)
        await stage.replies(users, ANSWER)
        peak, names = gauges.peak_resident_bytes(worker), broker.subjects
        consumer = await broker.nats.api(f"CONSUMER.INFO.{names.inbox_stream}.{names.consumer}")
    delivered = consumer["delivered"]
    return {
        "runs waiting at once": slow.most,
        "MB at start": start / 1e6,
        "MB at the peak": peak / 1e6,
        "bytes a waiting run": (peak - start) / len(users),
        "batons lost": delivered["consumer_seq"] - delivered["stream_seq"],
        "model calls repeated": slow.calls - 2 * (len(users) + 1),
    }


SYSTEMS = (System("reveil", measure),)
ROUNDS = 1
