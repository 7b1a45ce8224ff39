"""session: a run through the Anthropic SDK over HTTP, as its session grows to 50 kB."""

from functools import partial
from typing import Any

import msgspec

from bench.harness.report import medians_of
from bench.harness.stage import Stage, scripted, staged
from bench.harness.trials import Figures, System, Trial
from bench.sleepers import AGENT_FILE, population
from bench.wake import model
from bench.wake.workload import ANSWER, QUESTION
from reveil.testing import call, tool_results

_RUNS = 6
_EXTRA_CALLS = 5
_ALONE = 80
_OF_A_STEP = ("Redis script µs", "Redis bytes moved")


class _Model:
    """The wake scenario's script. Each run first makes `extra` more calls of the tool."""

    def __init__(self) -> None:
        self.extra = self.session_bytes = 0

    async def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        messages, response = request["messages"], await model.script(request)
        if not tool_results(request):
            self.session_bytes = len(msgspec.json.encode(messages))
        elif any(not tool_results({"messages": [m]}) for m in messages[::-2][: self.extra + 1]):
            return response | call("look_up")
        return response


async def measure(trial: Trial, size: int, count: int = 100) -> Figures:
    """The runs that are measured have sessions of about this size, made by earlier runs."""
    script, users = _Model(), population.names("u", trial.scaled(count))
    async with scripted(script) as env, staged(trial, AGENT_FILE, [()], env) as stage:
        await population.move_to_noon(stage.client.broker)
        await _each_runs(stage, users)
        while script.session_bytes < size - 4_000:
            await _each_runs(stage, users)
        async with trial.profiled("worker"):
            sizes, costs = [], []
            for _ in range(_RUNS):
                costs.append(await _each_runs(stage, users))
                sizes.append(script.session_bytes)
        # One at a time, since steps that happen to share a round trip also share its cost.
        alone: dict[str, list[Figures]] = {"run": costs, "short": [], "long": []}
        for place, user in enumerate(users[-_ALONE:]):
            script.extra = _EXTRA_CALLS * (place % 2)
            alone["long" if script.extra else "short"].append(await _each_runs(stage, [user]))
    run, short, longer = medians_of(alone).values()
    step = {name: (longer[name] - short[name]) / (2 * _EXTRA_CALLS) for name in _OF_A_STEP}
    return {
        "session kB": sum(sizes) / _RUNS / 1000,
        **{f"{name} a run": cost for name, cost in run.items()},
        **{f"{name} a step": cost for name, cost in step.items()},
    }


async def _each_runs(stage: Stage, users: list[str]) -> Figures:
    """Wake every user once. Returns what a run cost."""
    first, before = await stage.out(), await _spent(stage)
    await stage.write(users, QUESTION)
    await stage.until_out(first + 2 * len(users))
    after = await _spent(stage)
    await stage.replies(users, ANSWER, first)
    return {name: (after[name] - before[name]) / len(users) for name in after}


async def _spent(stage: Stage) -> Figures:
    info = await stage.client.broker.redis.call("INFO", "stats", "commandstats")
    return {
        "worker CPU ms": 1000 * stage.trial.processes.cpu_seconds()["worker"],
        "Redis script µs": info["cmdstat_evalsha"]["usec"],
        "Redis bytes moved": info["total_net_input_bytes"] + info["total_net_output_bytes"],
    }


SYSTEMS = (
    System("5-kB", partial(measure, size=5_000)),
    System("50-kB", partial(measure, size=50_000)),
    System("50-kB-cold", partial(measure, size=50_000, count=300)),
)
BASELINE = "5-kB"
ROUNDS = 1
