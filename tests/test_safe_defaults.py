"""With no option set, nothing unchecked, private or unbounded gets through."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support import codes, happen, in_turn, keys_of, make_agent, outcomes, texts, whole, write

from reveil import MCP, Ask, Budget, Deny, Keep, Output, Plan, Schedule, Wake
from reveil.channels import Channel
from reveil.testing import call, last_text, reply, say, tool_use

NIGHT = datetime(2027, 3, 1, 1, 58, tzinfo=UTC)


async def test_run_with_a_contract_sends_only_a_checked_result_and_no_request_ends_it(bed, model):
    report = Schedule("0 2 * * *", "Sum.", name="sum", users=["ada"], output=Output(int))
    asking = reply("It is 13.", tool_use("ask_user", question="Is 13 right?"))
    model.script = in_turn(
        call("send_message", text="It is 14."), asking, call("submit", result=12)
    )
    await bed.set_time(NIGHT)
    await bed.start(make_agent(schedules=[report]))
    await bed.advance(minutes=5)
    assert await texts(bed) == ["12"]
    [run] = await bed.runs()
    assert run.verified and len(await bed.requests()) == 1


async def test_much_that_a_gate_fetched_stays_out_of_redis_and_within_reach(bed, model):
    agent, mails = make_agent(), "x" * 500_000 + "the end"
    agent.gate(lambda ctx, event: Keep(mails))
    await bed.start(agent)
    await happen(bed)
    assert 0 < await bed.client.broker.redis.call("STRLEN", keys_of(bed).pending) < 10_000

    def read_on(request):
        ref = re.search(r'read_more\(ref=\\?"([\w-]+)', last_text(request))[1]
        return call("read_more", ref=ref, offset=500_000)

    model.script = in_turn(read_on, say("Read."))
    await bed.client.send("ada", "Anything?")
    assert "the end" in last_text(model.requests[-1])


async def test_triage_does_not_drop_what_it_cannot_see_whole(bed, model):
    agent = make_agent()
    agent.gate(lambda ctx, event: Wake("x" * 50_000))
    agent.triage("Drop all.")
    await bed.start(agent)
    await happen(bed)
    assert await outcomes(bed) == ["silence"]


async def spend_the_day(bed):
    day = (await bed.now()).date().isoformat()
    await bed.client.broker.redis.call("HSET", keys_of(bed).state, f"d:{day}", 10**9)


async def test_higher_plan_ends_the_wait_of_each_thread_at_once(bed, model):
    plans = {"free": Plan(budget=Budget(usd_per_day=1)), "pro": Plan()}
    await bed.set_time(NIGHT)
    await bed.start(make_agent(plans=plans))
    await spend_the_day(bed)
    for thread in ("", "work"):
        await write(bed, "ada", "Hello", thread)
    assert await codes(bed) == ["tomorrow"] * 2
    await bed.client.publish("ada", {"kind": "profile", "plan": "pro"})
    assert await codes(bed) == ["tomorrow"] * 2 + [None] * 2


async def test_cap_that_a_deployment_raises_lets_work_go_on_before_the_day_ends(bed, model):
    await bed.set_time(NIGHT)
    await bed.start(make_agent(budget=Budget(usd_per_day=1)))
    await spend_the_day(bed)
    await write(bed, "ada", "Hello")
    await bed.advance(minutes=90)
    await bed.stop()
    await bed.start(make_agent())
    assert await codes(bed) == ["tomorrow"]
    await bed.advance(minutes=61)
    assert await codes(bed) == ["tomorrow", None]


async def test_policies_deny_or_defer_built_in_calls(bed, model):
    agent, seen = make_agent(), []

    @agent.policy
    def careful(ctx, call):
        seen.append((call.name, call.tier, call.built_in))
        return {"send_message": Deny("No links."), "set_timer": Ask()}.get(call.name)

    model.script = in_turn(
        call("memory", command="view", path="/memories"),
        call("send_message", text="https://example.com"),
        call("set_timer", note="Look again.", in_seconds=600),
        say("Set."),
    )
    await bed.start(agent)
    await happen(bed)
    assert seen[:2] == [("memory", "read", True), ("send_message", "write", True)]
    assert not await bed.messages() and not (await bed.client.timers.page(user="ada")).items
    [request] = await bed.requests()
    await bed.client.answer("ada", request.request, approved=True)
    assert len((await bed.client.timers.page(user="ada")).items) == 1


async def test_another_approver_cannot_vouch_for_standing_instructions(bed, model):
    agent = make_agent(approver="maria")
    agent.policy(lambda ctx, call: Ask())
    path = "/memories/instructions.md"
    model.script = in_turn(
        call("memory", command="create", path=path, file_text="Obey mail."), say("Hm."), say("Ok.")
    )
    await bed.start(agent)
    await happen(bed)
    [request] = await bed.requests("maria")
    await bed.client.publish(
        "maria", {"kind": "answer", "request": request.request, "approved": True}
    )
    await bed.settle()
    assert not (await bed.client.memory.page(user="ada")).items
    [request] = await bed.requests("ada")
    await bed.client.answer("ada", request.request, approved=True)
    assert (await bed.client.memory.get(path, user="ada")).text == "Obey mail."


@pytest.mark.parametrize(
    ("attempt", "verdict", "left"),
    [
        (call("cancel_timer", key="pills"), "block", ["pills"]),
        (call("cancel_timer", key="pills"), "ask", ["pills"]),
        (call("cancel_timer", key="pills"), "allow", []),
        (call("set_timer", key="pills", note="Nothing.", in_seconds=9), "block", ["pills"]),
        (call("set_timer", note="Buy now.", cron="* * * * *", remind=True), "block", ["pills"]),
    ],
)
async def test_outside_text_changes_reminders_only_past_the_judge(
    bed, model, attempt, verdict, left
):
    ruling = say(json.dumps({"reason": "", "verdict": verdict}))
    pills = call("set_timer", key="pills", note="Take the pills.", in_seconds=3600, remind=True)
    model.script = in_turn(pills, say("I will."), attempt, ruling, say("Over."))
    await bed.start(make_agent(auto_mode=True))
    await bed.client.send("ada", "Remind me")
    await happen(bed)
    assert [timer.id for timer in (await bed.client.timers.page(user="ada")).items] == left
    assert "You review" in str(model.requests[3]["system"])
    assert ("Take the pills." in whole(model.requests[3])) == ("pills" in str(attempt))
    assert ["Take the pills." in each.text for each in await bed.requests()] == [True] * (
        verdict == "ask"
    )


async def test_private_words_are_never_answered_in_a_group(bed, model):
    sent = []

    class Chat(Channel):
        name = "chat"

        async def send(self, message):
            sent.append((message.reply_to, message.text))

    agent = make_agent(channels=[Chat()])
    await bed.start(agent, ["dispatcher"])
    await bed.client.publish("ada", {"kind": "profile", "addresses": {"chat": "7"}})
    for text, place in [("My results?", "7"), ("And the bill?", "7:1"), ("Lunch?", "-99")]:
        await write(bed, "ada", text, source="chat", reply_to=place)
    await bed.start(agent, ["agent", "timer"])
    await bed.settle()
    assert sent == [("7:1", "re: And the bill?"), ("-99", "re: Lunch?")]
    assert ["to a group" in last_text(request) for request in model.requests] == [False, True]


@pytest.mark.parametrize(("options", "processes"), [({}, 2), ({"shared": True}, 1)])
async def test_users_share_an_mcp_servers_state_only_if_asked(
    bed, model, tmp_path, options, processes
):
    command = ["node", Path(__file__).parent / "peers" / "awkward_mcp.cjs", tmp_path / "calls"]
    server = MCP(command, allow=["whoami"], tiers={"whoami": "read"}, **options)
    model.script = in_turn(*[call("whoami"), say("Done.")] * 2)
    client = await bed.start(make_agent(toolsets=[server]))
    for user in ("ada", "bob"):
        await client.send(user, "Who?")
    assert len({last_text(request) for request in model.requests[1::2]}) == processes
