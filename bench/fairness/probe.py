"""One trial: put a load in force, and time the replies to users who have no part in it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from bench.fairness.agent import agent
from bench.fairness.loads import AGENT_FILE, LoadStage
from bench.harness import BenchError
from bench.harness.deployment import deploy
from bench.harness.report import percentile
from bench.harness.trials import Figures, Trial
from reveil import Client, connect
from reveil.broker.queues.outbox import decode

Load = Callable[[LoadStage], AbstractAsyncContextManager[Figures]]

_RATE = 20
_WARM_UP = 20


async def measure(trial: Trial, load: Load) -> Figures:
    async with (
        deploy(trial.processes, AGENT_FILE, ()) as settings,
        connect(agent, settings) as client,
        load(LoadStage(trial, client)) as own,
    ):
        await _probe(trial, client, "warm", _WARM_UP)
        waits = await _probe(trial, client, "other", trial.options.samples)
    return {f"publish to send, p{p} ms": percentile(waits, p) for p in (50, 99)} | own


async def _probe(trial: Trial, client: Client, name: str, count: int) -> list[float]:
    """Each message is a new user's. They go at a fixed rate, whether replies come or not."""
    broker, start = client.broker, time.monotonic()
    stream = broker.subjects.outbox_stream
    first = await broker.nats.last_sequence(stream) + 1

    async def publish(number: int) -> float:
        await asyncio.sleep(start + number / _RATE - time.monotonic())
        began = time.time()
        await client.publish(f"{name}{number}", {"kind": "message", "text": "probe"})
        return began

    published, waits = await asyncio.gather(*map(publish, range(count))), []

    async def replies() -> int:
        while len(waits) < count:
            subject = broker.subjects.outbox(f"{name}{len(waits)}")
            if not (stored := await broker.nats.read(stream, first, subject)):
                break
            if getattr(sent := decode(stored.data), "text", "") != "Done.":
                raise BenchError(f"a probe was not answered: {sent}")
            waits.append(stored.position.micros / 1000 - published[len(waits)] * 1000)
        return len(waits)

    await trial.processes.until("replies", replies, count)
    return waits
