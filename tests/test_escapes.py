"""What is no `Exception` still stops neither a role's loop nor the process."""

import asyncio

import pytest
from support import make_agent, outcomes, until

from reveil.actors.tasks import Tasks, background
from reveil.config.calling import Frequent, call_own

ESCAPES = [SystemExit(3), asyncio.CancelledError(), BaseExceptionGroup("", [SystemExit()])]


@pytest.mark.parametrize("error", ESCAPES)
async def test_background_work_logs_the_failure_and_goes_on(error, logs):
    rounds = []

    async def round():
        rounds.append(None)
        if len(rounds) == 1:
            raise error
        await asyncio.Event().wait()

    async with background(round):
        await until(lambda: len(rounds) == 2, seconds=10)
    assert logs.pop()["exc_info"] is error and not logs


@pytest.mark.parametrize("error", ESCAPES)
async def test_developers_function_fails_like_any_other(error):
    def plain():
        raise error

    async def awaited():
        raise error

    for function in (plain, awaited):
        for call in (call_own(function), Frequent(function)()):
            with pytest.raises(RuntimeError, match=type(error).__name__):
                await call


async def test_task_that_lets_a_cancellation_out_is_logged_and_a_cancelled_one_is_not(logs):
    async def lets_out():
        raise asyncio.CancelledError

    tasks = Tasks(2)
    tasks.start(lets_out())
    tasks.start(asyncio.Event().wait())
    await tasks.room()
    await tasks.finish(0)
    assert logs.pop()["event"] == "task.failed" and not logs


async def test_gate_that_lets_a_cancellation_out_wakes_the_agent(bed, logs):
    agent = make_agent()

    @agent.gate
    async def gate(ctx, event):
        raise asyncio.CancelledError

    await bed.start(agent)
    await bed.client.publish("ada", {"kind": "event", "data": 1})
    assert await outcomes(bed) == ["silence"]
    assert any(event["event"] == "gate.failed" for event in logs)
