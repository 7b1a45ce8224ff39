"""Where waits, gates and caps meet: nothing loops, is lost, or waits for longer than it must."""

import asyncio
from datetime import UTC, datetime

import pytest
from support import (
    Gate,
    claimed,
    codes,
    in_turn,
    keys_of,
    make_agent,
    outcomes,
    texts,
    until,
    whole,
    write,
)

from reveil import (
    Alarm,
    Budget,
    Drop,
    Keep,
    Models,
    Output,
    Rate,
    Schedule,
    ServerTool,
    TotalBudget,
    Wake,
)
from reveil.config.errors import ConfigError
from reveil.testing import ApiError, call, reply, say, tool_use

MARCH = datetime(2027, 3, 1, 0, 1, tzinfo=UTC)


def down(request):
    raise ApiError(529, retry_after=3000)


async def test_kept_event_does_not_block_a_backlog_behind_it(bed, model):
    agent = make_agent()

    @agent.gate
    async def first_only(ctx, event):
        return Keep() if event.data == "item-0" else Drop()

    await bed.start(agent, roles=())
    for n in range(30):
        await bed.client.publish("ada", {"kind": "event", "data": f"item-{n}", "source": "s"})
        await bed.client.publish("ada", {"kind": "event", "data": "x" * 8000})
    await write(bed, "ada", "hello")
    await bed.start(agent)
    assert await texts(bed) == ["re: hello"]
    assert "item-0" in whole(model.requests[0])


async def test_what_a_check_fetched_during_an_outage_is_not_taken_for_a_repeat(bed, model):
    check = Schedule("*/30 * * * *", "Look.", name="check", quiet=True, users=["ada"])
    agent = make_agent(schedules=[check])

    @agent.gate
    async def new_mail(ctx, event):
        ctx.state["cursor"] = ctx.state.get("cursor", 0) + 1
        return Wake(f"mail-{ctx.state['cursor']}")

    model.script = in_turn(down, say("noted"))
    await bed.set_time(MARCH)
    await bed.start(agent)
    await bed.advance(minutes=88)
    assert "mail-1" in whole(model.requests[-1])
    assert "mail-2" in whole(model.requests[-1])


@pytest.mark.parametrize("has_state", [False, True])
async def test_gate_is_called_once_though_an_event_comes_meanwhile(bed, has_state):
    agent, slow, seen = make_agent(), Gate(), []

    @agent.gate
    async def look(ctx, event):
        seen.append(event.data)
        ctx.state.update({"last": event.data} if has_state else {})
        return await slow.hold(False)

    await bed.start(agent)
    await bed.client.publish("ada", {"kind": "event", "data": 1})
    await slow.reached.wait()
    await bed.client.publish("ada", {"kind": "event", "data": 2})
    await claimed(bed)
    slow.open.set()
    await bed.settle()
    assert seen == [1, 2]


async def test_person_behind_a_waiting_run_that_has_no_room_is_told_once(bed, model):
    model.script = down
    await bed.start(make_agent(max_batch=1))
    await bed.client.publish("ada", {"kind": "event"})
    await bed.settle()
    for text in ("hello", "anyone?"):
        await write(bed, "ada", text)
        assert await codes(bed) == ["outage"]


async def test_one_fault_after_days_of_another_wait_does_not_end_the_run(bed, model):
    model.script = in_turn(ApiError(429, retry_after=3000), ApiError(500), say("ok"))
    await bed.set_time(MARCH)
    await bed.start(make_agent())
    await write(bed, "ada", "hello")
    await bed.settle()
    await bed.set_time(MARCH.replace(day=4))
    await bed.advance(minutes=1)
    assert await outcomes(bed) == ["message"]


async def test_fault_that_lasts_a_day_ends_the_run(bed, model):
    model.script = in_turn(*[ApiError(500)] * 500)
    await bed.start(make_agent())
    await write(bed, "ada", "hello")
    await bed.advance(hours=23)
    assert await outcomes(bed) == []
    await bed.advance(hours=4)
    assert await outcomes(bed) == ["model_error"]


async def test_used_up_rate_is_waited_for_though_there_is_a_fallback(bed, model):
    await bed.start(make_agent(model_rate=Rate(1, 600), models=Models(fallback="claude-opus-5-6")))
    await bed.client.send("ada", "one")
    await write(bed, "ada", "two")
    await bed.settle(5)
    await bed.advance(minutes=15)
    assert (await texts(bed))[-1] == "re: two"


@pytest.mark.parametrize(
    "cap", [{"budget": Budget(usd_per_day=0.085)}, {"total_budget": TotalBudget(usd_per_day=0.1)}]
)
async def test_money_that_is_only_reserved_holds_nobody_up_until_tomorrow(bed, model, cap):
    slow = Gate()
    model.script = in_turn(lambda _: slow.hold(say("first")), say("second"))
    await bed.set_time(MARCH)
    await bed.start(make_agent(**cap, alarm=Alarm(to="ops")))
    await write(bed, "ada", "one", "a")
    await slow.reached.wait()
    await write(bed, "ada", "two", "b")
    journal = keys_of(bed, thread="b").journal

    async def waits():
        return b"postponed" in (await bed.client.broker.redis.call("GET", journal) or b"")

    await until(waits)
    slow.open.set()
    await bed.advance(minutes=1)
    assert sorted(await texts(bed, None)) == ["first", "second"]


async def test_total_cap_below_one_calls_worst_case_does_not_wait_for_ever(bed, model):
    await bed.start(make_agent(total_budget=TotalBudget(usd_per_day=0.05)))
    await write(bed, "ada", "hello")
    assert await texts(bed) == ["re: hello"]


@pytest.mark.parametrize("searches", [0, 3])
async def test_dear_model_drops_what_it_read_before_the_default_money_runs_out(
    bed, model, searches
):
    tools = [ServerTool.web_search(searches)] if searches else []
    agent = make_agent(model="claude-opus-5-6", server_tools=tools)
    agent.tool(tier="read", name="page")(lambda: "word " * 3200)
    pages = range(1 if searches else 2)
    model.script = in_turn(*[lambda _: reply(*[tool_use("page") for _ in pages])] * 9, say("done"))
    await bed.start(agent)
    run = (await bed.client.send("ada", "read on")).run
    assert (run.outcome, run.usd <= 0.5) == ("message", True)


def test_server_tools_that_no_run_could_pay_for_are_refused():
    with pytest.raises(ConfigError, match="max_uses"):
        make_agent(model="claude-opus-5-6", server_tools=[ServerTool.web_search(10)])


async def hangs(ctx, total):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    "output",
    [
        Output(int, check=hangs),
        Output(int, check=lambda ctx, total: 0),
        Output(int, check=lambda ctx, total: ["too low"]),
        Output(int, render=lambda total: {"total": total}),
    ],
    ids=["hangs", "zero", "list", "not text"],
)
async def test_contract_whose_own_code_misbehaves_verifies_nothing(bed, model, monkeypatch, output):
    monkeypatch.setattr("reveil.actors.agent.acting.contracts._SECONDS", 0.05)
    model.script = lambda request: call("submit", result=len(request["messages"]))
    sales = Schedule("0 2 * * *", "Sum.", name="sales", users=["ada"], output=output)
    await bed.set_time(MARCH)
    await bed.start(make_agent(schedules=[sales]))
    await bed.advance(hours=3)
    assert await outcomes(bed) == ["check_failed"]


async def test_key_that_fails_now_and_then_raises_an_alarm_an_hour_at_most(bed, model):
    await bed.start(make_agent(alarm=Alarm(to="ops")))
    for minutes in (10, 10, 90, 10):
        model.script = in_turn(ApiError(403), say("ok"))
        await write(bed, "ada", "hello")
        await bed.advance(minutes=minutes)
    assert await codes(bed, "ops") == ["alarm"] * 2
