"""timer: how late a lone timer fires, with the roles in separate processes."""

import asyncio
import random
import time
from typing import Any

from bench.harness import BenchError
from bench.harness.deployment import SEPARATE_ROLES
from bench.harness.report import percentile
from bench.harness.stage import Stage, scripted, staged
from bench.harness.trials import Figures, System, Trial
from bench.sleepers import AGENT_FILE
from bench.wake.workload import ANSWER
from reveil.testing import call, last_text, say, tool_results

_APART = 0.25
# Near timers are announced by a bell, and those beyond the next poll are found by it.
_DELAYS = (0.5, 5)


def _script(request: dict[str, Any]) -> dict[str, Any]:
    text = last_text(request)
    if tool_results(request) or "Remind me in" not in text:
        return say(ANSWER)
    return call("set_timer", note="Now.", in_seconds=float(text.split()[-1]), remind=True)


async def measure(trial: Trial) -> Figures:
    rng, count = random.Random(), max(1, trial.options.samples // 2)
    async with scripted(_script) as env, staged(trial, AGENT_FILE, SEPARATE_ROLES, env) as stage:
        await stage.write([f"warm-up{number}" for number in range(20)], "Hello.")
        await stage.until_out(40)
        late = await asyncio.gather(
            *(_lateness(stage, n, rng.uniform(*_DELAYS)) for n in range(count))
        )
    if min(late) < 0:
        raise BenchError("a timer fired before its time")
    return {"due to send, p50 ms": percentile(late, 50), "due to send, slowest ms": max(late)}


async def _lateness(stage: Stage, number: int, delay: float) -> float:
    """Each timer is set so early that it falls due alone."""
    client, user = stage.client, f"u{number}"
    await asyncio.sleep(_DELAYS[1] + number * _APART - delay)
    async with client.listen(user) as feed, asyncio.timeout(30):
        await client.send(user, f"Remind me in {delay:.3f}")
        timers = [each for each in (await client.timers.page(user=user)).items if not each.cron]
        if not timers:
            raise BenchError("a timer fired before it could be read; the machine is too busy")
        while (await anext(feed)).events:  # what follows from the message, and not from the timer
            pass
        return 1000 * (time.time() - timers[0].due.timestamp())


SYSTEMS = (System("reveil", measure),)
ROUNDS = 1
