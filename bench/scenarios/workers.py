"""workers: two against one, when each is full of runs that wait for the model."""

import asyncio
import random
from functools import partial
from typing import Any

from bench.harness.stage import scripted, staged
from bench.harness.trials import Figures, System, Trial
from bench.sleepers import AGENT_FILE, population
from bench.wake import model
from bench.wake.workload import ANSWER, QUESTION

# With the default 5,000 and this model, two cores would be the limit long before the slots were.
_SLOTS = 100
# Calls of one length would all end together, which no real model does.
_MODEL_SECONDS = (0.25, 0.75)


async def _script(request: dict[str, Any]) -> dict[str, Any]:
    await asyncio.sleep(random.uniform(*_MODEL_SECONDS))
    return await model.script(request)


async def measure(trial: Trial, workers: int) -> Figures:
    users, slots = population.names("u", trial.scaled(2_000)), {"REVEIL_SLOTS": str(_SLOTS)}
    async with (
        scripted(_script) as env,
        staged(trial, AGENT_FILE, [()] * workers, env | slots) as stage,
    ):
        await population.move_to_noon(stage.client.broker)
        await stage.write(users, QUESTION)
        await stage.until_out(2 * len(users))
        sent = sorted((await stage.replies(users, ANSWER)).values())
    steady = sent[len(sent) // 8 : -len(sent) // 8]  # before and after, slots stand empty
    return {"runs a second": (len(steady) - 1) / (steady[-1] - steady[0])}


SYSTEMS = (System("one", partial(measure, workers=1)), System("two", partial(measure, workers=2)))
BASELINE = "one"
ROUNDS = 1
