"""million: 1,000,000 sleeping users with a daily schedule, beside 1,000."""

import asyncio
import time
from functools import partial

from bench.harness.deployment import deploy, start_gateway, start_workers
from bench.harness.growth import milliseconds
from bench.harness.report import percentile
from bench.harness.stage import Stage
from bench.harness.trials import Figures, System, Trial
from bench.sleepers import AGENT_FILE, gauges, population
from bench.sleepers.agent import agent
from bench.wake.workload import ANSWER, QUESTION
from reveil import connect
from reveil.broker import clock
from reveil.config.names import Address

_REAL = 1_000
_RATE = 20
_ROLES = (("agent",), ("timer",), ("dispatcher",))


async def measure(trial: Trial, users: int, idle_seconds: float = 20) -> Figures:
    everyone = population.names("u", users if users <= _REAL else max(_REAL, trial.scaled(users)))
    processes, real, copies = trial.processes, everyone[:_REAL], everyone[_REAL:]
    async with deploy(processes, AGENT_FILE, ()) as settings, connect(agent, settings) as client:
        stage, broker = Stage(trial, client), client.broker
        await broker.set_up()
        await population.give_past_events(stage, everyone)
        await start_workers(processes, AGENT_FILE, _ROLES, settings)
        await start_gateway(processes, AGENT_FILE, settings)
        empty = await gauges.redis_bytes(broker)
        await _run_once_and_sleep(stage, real)
        await population.copy_user(broker, real[0], copies)
        await population.until_log_is_rewritten(stage)
        size = await gauges.redis_bytes(broker) - empty

        before = processes.cpu_seconds()
        await asyncio.sleep(idle_seconds)
        idle = {k: 100 * (v - before[k]) / idle_seconds for k, v in processes.cpu_seconds().items()}
        waits = await _wake(stage, real[: 2 * trial.options.samples])
        erased = iter(real)
        erasing = await milliseconds(lambda: client.privacy.erase(next(erased)), 5)
        nats = gauges.resident_bytes(processes.pids("servers")[0])
    return {
        "users": len(everyone),
        "Redis bytes a user": size / len(everyone),
        "NATS MB": nats / 1e6,
        "idle % of a core, four roles": idle["worker"],
        "idle % of a core, servers": idle["servers"],
        **{f"publish to send, p{p} ms": percentile(waits, p) for p in (50, 99)},
        "ms to erase a user": erasing,
    }


async def _run_once_and_sleep(stage: Stage, users: list[str]) -> None:
    broker = stage.client.broker
    noon = await population.move_to_noon(broker)
    for user in users:  # with no id, so that it leaves no dedup record, as after eight days
        event = b'{"kind":"message","text":"%b"}' % QUESTION.encode()
        await broker.nats.publish(broker.subjects.inbox(Address(user)), event)
    await stage.until_out(2 * len(users))
    await clock.set_time(broker, noon + 2 * population.HOUR)
    closed = partial(broker.nats.last_sequence, broker.subjects.archive_stream)
    await stage.trial.processes.until("sessions to close", closed, len(users))
    await population.until_quiet(broker)


async def _wake(stage: Stage, users: list[str]) -> list[float]:
    first, published = await stage.out(), {}
    for user in users:
        published[user] = time.time()
        await stage.write([user], QUESTION)
        await asyncio.sleep(1 / _RATE)
    await stage.until_out(first + 2 * len(users))
    sent = await stage.replies(users, ANSWER, first)
    return [1000 * (sent[user] - published[user]) for user in users]


SYSTEMS = (
    System("thousand", partial(measure, users=_REAL)),
    System("million", partial(measure, users=1_000_000)),
)
BASELINE = "thousand"
ROUNDS = 1
