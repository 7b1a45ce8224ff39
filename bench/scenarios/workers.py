"""workers: two against one, when each is full of runs that wait for the model."""

import asyncio
import time
from functools import partial
from typing import Any

from bench.harness.stage import scripted, staged
from bench.harness.trials import Figures, System, Trial
from bench.sleepers import AGENT_FILE, population
from bench.wake import model
from bench.wake.workload import ANSWER, QUESTION

# With the default 5,000 and this model, two cores would be the limit long before the slots were.
_SLOTS = 100
_MODEL_SECONDS = 0.5


async def _script(request: dict[str, Any]) -> dict[str, Any]:
    await asyncio.sleep(_MODEL_SECONDS)
    return await model.script(request)


async def measure(trial: Trial, workers: int) -> Figures:
    users, slots = population.names("u", trial.scaled(2_000)), {"REVEIL_SLOTS": str(_SLOTS)}
    async with (
        scripted(_script) as env,
        staged(trial, AGENT_FILE, [()] * workers, env | slots) as stage,
    ):
        await population.move_to_noon(stage.client.broker)
        began = time.time()
        await stage.write(users, QUESTION)
        await stage.until_out(2 * len(users))
        sent = await stage.replies(users, ANSWER)
    return {"runs a second": len(users) / (max(sent.values()) - began)}


SYSTEMS = (System("one", partial(measure, workers=1)), System("two", partial(measure, workers=2)))
BASELINE = "one"
ROUNDS = 1
