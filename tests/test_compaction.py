"""A long run's prompt: what is kept whole, what is dropped, and what is summarised."""

import asyncio
import re

import msgspec
import pytest
from support import codes, make_agent, outcomes, texts, whole, write

from reveil import Budget
from reveil.broker.servers import scripts
from reveil.broker.servers.redis import Redis
from reveil.config.errors import FencedOutError
from reveil.config.money import NANOS, PRICES, Usage
from reveil.testing import ApiError, MessagesServer, call, reply, say

GOAL = "Work through the ledger. " + "Mind the details. " * 40 + "Then stop."


def result(number, size=3_000):
    return f"result {number} begins {'x' * size} result {number} ends"


def worker(size=3_000, **options):
    agent = make_agent(**{"context_tokens": 4_000, "budget": Budget(steps=50)} | options)

    async def work(number: int) -> str:
        return result(number, size)

    agent.tool(tier="read", name="look")(work)
    agent.tool(tier="write", name="save")(work)
    return agent


class Script:
    """Calls a tool so many times and answers. Its summaries list the results that they saw."""

    def __init__(self, tool, calls):
        self.tool, self.calls = tool, calls
        self.steps, self.pieces = [], []

    def __call__(self, request):
        if "tools" not in request:
            return self.summarise(request["messages"][0]["content"][0]["text"])
        self.steps.append(request)
        number = len(self.steps)
        return call(self.tool, number=number) if number <= self.calls else say(f"Done {number}.")

    def summarise(self, piece):
        self.pieces.append(piece)
        return say("Summary: " + ", ".join(f"result {n} known" for n in sorted(known(piece))))


def known(text):
    return {int(number) for number in re.findall(r"result (\d+) (?:ends|known)", text)}


def summarised(script):
    return [int(n) for piece in script.pieces for n in re.findall(r"result (\d+) ends", piece)]


@pytest.mark.parametrize("tool", ["look", "save"])
async def test_instructions_goal_and_last_observation_are_never_cut(bed, model, tool):
    model.script = script = Script(tool, 14)
    await bed.start(worker())
    await write(bed, "ada", GOAL)
    assert await texts(bed) == ["Done 15."]
    assert sum(len(request["messages"]) == 1 for request in script.steps) > 3
    for number, request in enumerate(script.steps[1:], 1):
        assert request["system"] == script.steps[0]["system"]
        assert whole(request).count(GOAL) == 1
        assert result(number) in whole(request)
    assert max(msgspec.convert(usage, Usage).prompt_tokens for usage in model.usages) <= 4_100


async def test_retrieved_material_is_dropped_before_anything_is_summarised(bed, model):
    model.script = script = Script("look", 7)
    await bed.start(worker())
    await write(bed, "ada", GOAL)
    assert await texts(bed) == ["Done 8."]
    last = whole(script.steps[-1])
    assert "result 1 begins" in last and "result 1 ends" not in last
    assert "call again to see it" in last
    assert not script.pieces


async def test_history_is_summarised_with_nothing_lost_and_the_run_pays_for_it(bed, model):
    model.script = script = Script("save", 14)
    await bed.start(worker())
    await write(bed, "ada", GOAL)
    assert await texts(bed) == ["Done 15."]
    assert len(script.pieces) > 1
    for number, request in enumerate(script.steps):
        assert known(whole(request)) == set(range(1, number + 1))
    [run] = await bed.runs()
    price = PRICES["claude-sonnet-5-6"]
    assert run.steps == 15 == len(model.usages) - len(script.pieces)
    assert run.usd == sum(price.cost(msgspec.convert(u, Usage)) for u in model.usages) / NANOS


async def test_an_earlier_runs_goal_outlives_a_second_compaction(bed, model):
    model.script = script = Script("look", 4)
    await bed.start(worker(context_tokens=8_000, size=7_500))
    await write(bed, "ada", "The code is 4711.")
    await bed.settle()
    assert len(script.steps[-1]["messages"]) == 1
    script.calls = 10
    await write(bed, "ada", "Go on.")
    assert await texts(bed) == ["Done 5.", "Done 11."]
    first, second = await bed.runs()
    assert first.session == second.session
    assert "result 4 ends" not in whole(script.steps[-1])
    assert "The code is 4711." in whole(script.steps[-1])


async def test_no_summary_is_paid_for_twice_after_a_crash(bed, model, monkeypatch):
    run, crashes = Redis.run, []

    async def crash_after(commit):
        await commit
        raise FencedOutError

    def intercept(redis, script, key, *args, **options):
        sent = run(redis, script, key, *args, **options)
        if script is scripts.COMMIT and b'"e":"consulted"' in msgspec.msgpack.encode(args):
            crashes.append(key)
            return asyncio.ensure_future(crash_after(sent))
        return sent

    monkeypatch.setattr(Redis, "run", intercept)
    model.script = script = Script("save", 5)
    await bed.start(worker())
    await write(bed, "ada", GOAL)
    assert await texts(bed) == ["Done 6."]
    assert len(crashes) == len(script.pieces) > 0
    assert summarised(script) == sorted(set(summarised(script)))


async def test_half_a_summary_ends_the_run_and_the_user_is_told(bed, model):
    model.script = script = Script("save", 14)
    script.summarise = lambda piece: reply("It began", stop_reason="max_tokens")
    await bed.start(worker())
    await write(bed, "ada", GOAL)
    assert await codes(bed) == await outcomes(bed) == ["too_long"]
    assert not any("It began" in whole(request) for request in script.steps)


async def test_a_goal_that_cannot_fit_fails_visibly_and_is_not_cut(bed, monkeypatch):
    async with MessagesServer(Script("save", 0), context_window=3_000) as small:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", small.url)
        await bed.start(worker(context_tokens=100_000))
        await write(bed, "ada", "word " * 3_000)
        assert await codes(bed) == await outcomes(bed) == ["too_long"]
    assert not small.requests and len(small.refused) == 1


async def test_30k_of_history_meet_a_window_of_8k_and_the_first_summary_fails(bed, model):
    script, faults = Script("save", 30), [ApiError(500)]

    def flaky(request):
        if "tools" not in request and faults:
            raise faults.pop()
        if len(script.steps) == 29:
            model._context_window = 8_000
        return script(request)

    model.script, model.may_refuse = flaky, True
    await bed.start(worker(4_000, context_tokens=100_000, budget=Budget(steps=50, usd_per_run=2)))
    await write(bed, "ada", GOAL)
    await bed.advance(minutes=1)
    assert await texts(bed) == ["Done 31."]
    [refusal] = model.refused
    assert int(re.match(r"prompt is too long: (\d+) tokens > 8000", refusal)[1]) > 30_000
    assert not faults and len(script.pieces) > 5
    for piece in script.pieces:
        calls = [int(number) for number in re.findall(r'save\({"number":(\d+)}\)', piece)]
        assert calls and all(result(number, 4_000) in piece for number in calls)
    assert summarised(script) == list(range(1, 30))
    assert known(whole(script.steps[-1])) == set(range(1, 31))
