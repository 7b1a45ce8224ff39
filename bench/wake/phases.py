"""One trial, the same for every system: warm-up, duplicates, latency, throughput, verification."""

from functools import partial
from typing import Protocol

from bench.harness.report import percentile
from bench.harness.trials import Figures, Trial
from bench.wake.lanes import Batch
from bench.wake.publisher import Publisher
from bench.wake.workload import LANES, LIGHT_LOAD, Send, verify


class Output(Protocol):
    """Where a system's sends can be seen."""

    async def count(self) -> int:
        """How many runs are done. It is polled in the timed part, so it must be cheap."""

    async def read(self) -> list[Send]:
        """Every send, in the order of sending."""


async def measure(trial: Trial, publisher: Publisher, output: Output, users: int) -> Figures:
    """Put a running system through the workload. The figures exist only if it passes `verify`."""
    samples, events, processes = trial.options.samples, trial.options.events, trial.processes
    until_done = partial(processes.until, "runs", output.count)

    await publisher.publish(Batch(0, users, users))
    await until_done(users)
    # These users get the next events too, so a run for a duplicate would end before the trial.
    await publisher.publish(Batch(0, min(LANES, users), users))

    light = await publisher.publish(Batch(users, samples, users, rate=LIGHT_LOAD))
    await until_done(users + samples)

    total = users + samples + events
    async with trial.profiled("worker"):
        before = processes.cpu_seconds()
        heavy = await publisher.publish(Batch(users + samples, events, users))
        await until_done(total)
        after = processes.cpu_seconds()

    sends = await output.read()
    verify(sends, total, users)
    sent = {send.event: send.at for send in sends}
    latencies = [1000 * (sent[event] - published) for event, published in light.items()]
    cpu = {group: 1000 * (after[group] - before[group]) / events for group in after}
    return {
        "runs a second": events / (max(sent.values()) - min(heavy.values())),
        "publish to send, p50 ms": percentile(latencies, 50),
        "publish to send, p99 ms": percentile(latencies, 99),
        "CPU ms a run, worker + servers": cpu["worker"] + cpu["servers"],
        **{f"CPU ms a run, {group}": cpu[group] for group in sorted(cpu, reverse=True)},
    }
