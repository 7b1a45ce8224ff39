"""Times a simulated month of the assistant: one user, 20 events a day, and a scripted model.

uv run python examples/assistant/evals/month.py
"""

import time
from pathlib import Path

import psutil
import uvloop

from reveil.evals import evaluate
from reveil.evals.cases import Case, Check, Step
from reveil.loader import load_agent
from reveil.logs import configure_logs
from reveil.testing import FunctionModel, say, throwaway_servers

DAYS, EVENTS = 30, 20

MONTH = Case(
    name="month",
    start="2026-01-05 09:00",
    steps=(Step(event={"subject": "News"}, source="mail"), Step(wait="72m")) * EVENTS * DAYS,
    must=(Check(outcome="message", times=DAYS), Check(outcome="silence", times=EVENTS * DAYS)),
)


def servers_cpu() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def main() -> None:
    configure_logs("error")
    agent = load_agent(str(Path(__file__).parent.parent / "agent.py"))
    agent.model = FunctionModel(lambda request: say("Noted."))
    with throwaway_servers() as servers:
        before = time.monotonic(), time.process_time(), servers_cpu()
        results = uvloop.run(evaluate(agent, [MONTH], servers=servers))
        after = time.monotonic(), time.process_time(), servers_cpu()
    wall, own, theirs = (end - start for start, end in zip(before, after, strict=True))
    print(f"{results.status}: {wall:.2f} s; CPU {own:.2f} s here, {theirs:.2f} s in the servers")
    print(*results.problems, sep="\n", end="")


if __name__ == "__main__":
    main()
