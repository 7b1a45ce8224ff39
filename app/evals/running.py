"""Many cases, side by side, against each model that could be reasoning in production."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack

from reveil.config.agent import Agent
from reveil.config.errors import InvalidInputError
from reveil.config.models import model_name
from reveil.config.seams import Model
from reveil.evals.cases import Case
from reveil.evals.judging import Judge
from reveil.evals.loading import check_fit
from reveil.evals.models import PatientModel
from reveil.evals.playing import play
from reveil.evals.results import Results, Trial
from reveil.evals.simulation import models_of
from reveil.local import LocalServers
from reveil.local.scratch import throwaway_servers


async def evaluate(
    agent: Agent,
    cases: Sequence[Case],
    *,
    repeat: int = 1,
    jobs: int = 4,
    judge: str | Model | None = None,
    fallback: bool = True,
    patience: float = 60,
    servers: LocalServers | None = None,
    report: Callable[[Trial, int], None] | None = None,
) -> Results:
    """Play cases. Nothing outside is reached but the models.

    Args:
        repeat: How often each case is played. It passes only if it does each time.
        jobs: How many are played at once.
        judge: The model for `judge:` checks, which must not be one under test.
        fallback: Play them against the agent's fallback model too, if it has one.
        patience: The seconds to wait for a model that is down, before that is an outage.
        servers: Throwaway servers to share; by default it starts its own.
        report: Is told of each trial as it ends, and of how many there are in all.
    """
    if min(repeat, jobs, len(cases)) < 1:
        raise InvalidInputError("repeat, jobs and the number of cases must each be 1 or more")
    tested = [agent.model, *filter(None, [agent.models.fallback if fallback else None])]
    for case in cases:
        check_fit(case, agent)
    _check_judge(agent, cases, judge, tested)
    slots, total = asyncio.Semaphore(jobs), len(cases) * repeat * len(tested)
    async with AsyncExitStack() as stack:
        needed = dict.fromkeys([*models_of(agent), *tested, *filter(None, [judge])])
        opened: dict[str | Model, Model] = {
            given: await PatientModel.open(given, patience, stack) for given in needed
        }
        local = servers or stack.enter_context(throwaway_servers())

        async def trial(case: Case, models: Mapping[str | Model, Model]) -> Trial:
            own = Judge(opened[judge], agent.price(model_name(judge))) if judge else None
            async with slots:
                result = await play(case, agent, local, models, own)
            if report:
                report(result, total)
            return result

        tasks = [
            asyncio.create_task(trial(case, opened | {agent.model: opened[model]}))
            for model in tested
            for case in cases
            for _ in range(repeat)
        ]
        try:
            return Results(agent.name, tuple(await asyncio.gather(*tasks)))
        finally:  # before the servers go
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _check_judge(
    agent: Agent, cases: Sequence[Case], judge: str | Model | None, tested: list[str | Model]
) -> None:
    if judge is None:
        for check in (check for case in cases for check in case.checks if check.judge):
            raise InvalidInputError(f"{check.place}: this check needs a model; pass --judge MODEL")
        return
    agent.price(name := model_name(judge))
    if name in map(model_name, tested):
        raise InvalidInputError(f"{name} would judge its own work; choose another judge")
