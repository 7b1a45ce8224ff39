"""wave: 100,000 schedules fall due in one second, while people write."""

import asyncio
import time

from bench.harness import BenchError
from bench.harness.deployment import TWO_WORKERS
from bench.harness.report import percentile
from bench.harness.stage import Stage, staged
from bench.harness.trials import Figures, System, Trial
from bench.sleepers import AGENT_FILE, population
from bench.wake.workload import ANSWER, QUESTION
from reveil.broker import clock

_RATE = 20
_LEAD_MS = 2_500
"""More than a poll, so that the timer role learns of the moved clock before the wave."""


async def measure(trial: Trial) -> Figures:
    users = population.names("u", trial.scaled(100_000))
    writers = population.names("w", trial.scaled(15_000))
    people = population.names("p", 20_000)
    async with staged(trial, AGENT_FILE, TWO_WORKERS) as stage:
        noon = await population.move_to_noon(stage.client.broker)
        await _register(stage, users, "UTC")
        await _register(stage, writers + people, "Etc/GMT+2")  # their morning comes after the trial
        await population.until_log_is_rewritten(stage)

        # Moved now, or the writers' sessions would be found idle and close amid the wave.
        morning = noon + 20 * population.HOUR
        await clock.set_time(stage.client.broker, morning - population.HOUR // 2)
        began, idle = time.time(), _cpu_ms(trial)
        await stage.write(writers, QUESTION)
        await stage.until_out(first := 2 * len(writers))
        usual_cpu = (_cpu_ms(trial) - idle) / len(writers)
        usual = len(writers) / (max((await stage.replies(writers, ANSWER)).values()) - began)

        await clock.set_time(stage.client.broker, morning - _LEAD_MS)
        await asyncio.sleep(_LEAD_MS / 1000)
        due, published, idle = time.time(), {}, _cpu_ms(trial)
        async with trial.profiled("worker"):
            writing = asyncio.create_task(_write_meanwhile(stage, people, published))

            async def fired() -> int:
                return (await stage.out() - first) // 2 - len(published)

            await trial.processes.until("the wave", fired, len(users))
            writing.cancel()
            cpu = (_cpu_ms(trial) - idle) / (len(users) + len(published))
        await population.until_quiet(stage.client.broker)
        sent = await stage.replies([*users, *published], ANSWER, first)
    if min(sent[user] for user in users) < due - 0.1:
        raise BenchError("a schedule fired before its time")
    waits = [1000 * (sent[person] - at) for person, at in published.items()]
    return {
        "schedules, each fired once": len(users),
        "runs a second, schedules": len(users) / (max(sent[user] for user in users) - due),
        "runs a second, messages": usual,
        "CPU ms a run, schedules": cpu,
        "CPU ms a run, messages": usual_cpu,
        **{f"a person's wait, p{p} ms": percentile(waits, p) for p in (50, 99)},
    }


def _cpu_ms(trial: Trial) -> float:
    spent = trial.processes.cpu_seconds()
    return 1000 * (spent["worker"] + spent["servers"])


async def _register(stage: Stage, users: list[str], zone: str) -> None:
    """A profile arms the first user's schedule with no run. The others are copies."""
    broker = stage.client.broker
    await stage.client.publish(users[0], {"kind": "profile", "timezone": zone})
    await population.until_quiet(broker)
    await population.copy_user(broker, users[0], users[1:])


async def _write_meanwhile(stage: Stage, people: list[str], published: dict[str, float]) -> None:
    for person in people:
        published[person] = time.time()
        await asyncio.shield(stage.client.publish(person, {"kind": "message", "text": QUESTION}))
        await asyncio.sleep(1 / _RATE)


SYSTEMS = (System("reveil", measure),)
ROUNDS = 1
