"""month: an eval case of 30 days for one user of the assistant, with 20 events a day."""

import asyncio
import time

import psutil
import uvloop

from bench.harness import ROOT, BenchError
from bench.harness.trials import Figures, System, Trial
from reveil.evals import evaluate
from reveil.evals.cases import Case, Check, Step
from reveil.loader import load_agent
from reveil.logs import configure_logs
from reveil.testing import FunctionModel, say, throwaway_servers

DAYS, EVENTS = 30, 20


async def measure(trial: Trial) -> Figures:
    return await asyncio.to_thread(_play, min(DAYS, trial.options.days))


def _play(days: int) -> Figures:
    configure_logs("error")
    month = Case(
        name="month",
        start="2026-01-05 09:00",
        steps=(Step(event={"subject": "News"}, source="mail"), Step(wait="72m")) * EVENTS * days,
        must=(Check(outcome="message", times=days), Check(outcome="silence", times=EVENTS * days)),
    )
    agent = load_agent(str(ROOT / "examples/assistant/agent.py"))
    agent.model = FunctionModel(lambda request: say("Noted."))
    with throwaway_servers() as servers:
        before = _clocks()
        results = uvloop.run(evaluate(agent, [month], servers=servers))
        figures = {name: now - before[name] for name, now in _clocks().items()}
    if results.status != "passed":
        raise BenchError("; ".join(results.problems))
    return figures


def _clocks() -> Figures:
    servers = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return {
        "wall s": time.monotonic(),
        "Python CPU s": time.process_time(),
        "server CPU s": servers,
    }


SYSTEMS = (System("reveil", measure),)
