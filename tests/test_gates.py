import json
from datetime import UTC, datetime

import pytest
from support import happen, make_agent, outcomes, texts, whole

from reveil import Drop, Keep, Schedule, Wake
from reveil.testing import ApiError, last_text, say

START = datetime(2027, 3, 1, 0, 1, tzinfo=UTC)
CHECK = Schedule("*/30 * * * *", "Look at the new mail.", name="check", quiet=True)


async def test_gate_drops_keeps_or_wakes_with_what_it_fetched(bed, model):
    agent = make_agent(max_batch=1)

    @agent.gate(source="mail")
    def sort(ctx, event):
        return {"spam": Drop(), "news": Keep(), "boss": Wake({"body": "call me"})}[event.data]

    await bed.start(agent)
    for data in ("spam", "news", "spam"):
        await happen(bed, data)
    await bed.advance(days=1)
    assert not model.requests

    await happen(bed, "boss")
    told = last_text(model.requests[0])
    assert told.index('"news"') < told.index('"boss"') < told.index("call me")
    assert "spam" not in told
    await happen(bed, "spam", source="other")
    assert await outcomes(bed) == ["silence"] * 2


async def test_message_passes_no_gate_and_brings_the_kept_events(bed, model):
    agent = make_agent()
    agent.gate(lambda ctx, event: Keep())
    await bed.start(agent)
    await happen(bed, "news")
    await bed.client.send("ada", "anything new?")
    assert whole(model.requests[0]).count("news") == 1
    await bed.client.send("ada", "again")
    assert "news" not in last_text(model.requests[1])


async def test_kept_events_are_never_dropped_but_wake_the_agent_once_they_are_many(bed, model):
    agent = make_agent()
    agent.gate(lambda ctx, event: Keep())
    model.script = lambda request: say("noted")
    await bed.start(agent)
    for n in range(60):
        await bed.client.publish("ada", {"kind": "event", "data": f"item-{n}"})
    assert await outcomes(bed) == ["silence"]
    await bed.client.send("ada", "and the rest")
    assert whole(model.requests[-1]).count("item-") == 60


async def test_check_that_finds_nothing_costs_no_tokens_and_its_state_is_each_users(bed, model):
    mailbox, agent = {"ada": [], "bob": []}, make_agent(schedules=[CHECK])

    @agent.gate
    async def new_mail(ctx, event):
        fresh = mailbox[ctx.user][ctx.state.get("cursor", 0) :]
        ctx.state["cursor"] = len(mailbox[ctx.user])
        return Wake(fresh) if fresh else False

    await bed.set_time(START)
    await bed.start(agent)
    for user in mailbox:
        await bed.client.publish(user, {"kind": "profile"})
    await bed.advance(hours=3)
    assert not model.requests

    mailbox["ada"].append("invoice")
    await bed.advance(hours=3)
    mailbox["bob"].append("party")
    await bed.advance(hours=1)
    assert [run.user for run in await bed.runs()] == ["ada", "bob"]
    assert "invoice" in last_text(model.requests[0])


@pytest.mark.parametrize("fault", ["raises", "returns none", "state too large"])
async def test_gate_that_fails_wakes_the_agent_and_keeps_its_old_state(bed, fault):
    agent, states = make_agent(), []

    @agent.gate
    def broken(ctx, event):
        states.append(dict(ctx.state))
        ctx.state["cursor"] = "x" * (5000 if fault == "state too large" else 1)
        assert fault != "raises"
        return None if fault == "returns none" else Drop()

    await bed.start(agent)
    await happen(bed, 1)
    await happen(bed, 2)
    assert await outcomes(bed) == ["silence"] * 2
    assert states == [{}, {}]


async def test_small_model_triages_what_the_code_lets_through_and_is_billed(bed, model):
    def script(request):
        if request["model"] != "claude-haiku-5-5":
            return say("noted")
        assert "Only the boss matters." in request["system"][0]["text"]
        data = json.loads(last_text(request).removeprefix("<event>").removesuffix("</event>"))[
            "data"
        ]
        if data == "down":
            raise ApiError(529)
        return say("hm" if data == "odd" else json.dumps({"reason": ".", "verdict": data}))

    agent = make_agent()
    agent.gate(lambda ctx, event: event.data != "spam")
    agent.triage("Only the boss matters.")
    model.script = script
    await bed.start(agent)
    for data in ("spam", "drop", "keep", "wake", "odd", "down"):
        await happen(bed, data)

    runs = await bed.runs()
    assert [run.outcome[0] for run in runs] == list("tttststs")
    assert runs[0].model == "claude-haiku-5-5"
    assert 0 < runs[0].usd < runs[3].usd / 10
    assert '"keep"' in last_text(model.requests[3])
    assert '"drop"' not in whole(model.requests[-1])


async def test_checks_slow_down_for_a_silent_user_and_recover_when_they_write(bed):
    agent, checks = make_agent(schedules=[CHECK], silent_days=0.5), []

    @agent.gate
    async def count(ctx, event):
        checks.append(ctx.now)
        return False

    await bed.set_time(START)
    await bed.start(agent)
    await bed.client.send("ada", "hello")
    await bed.advance(hours=2)
    assert len(checks) == 4

    await bed.set_time(START.replace(day=11))
    await bed.advance(days=1)
    assert 2 <= len(checks) - 4 <= 4
    checks.clear()
    await bed.client.send("ada", "I am back")
    await bed.advance(hours=2)
    assert len(checks) == 4


async def test_spread_schedule_comes_at_each_users_own_steady_time(bed):
    brief = Schedule("0 8 * * *", "Brief.", name="brief", users=[*"abcdefgh"], spread_seconds=1800)
    await bed.set_time(START)
    await bed.start(make_agent(schedules=[brief]))
    await bed.advance(days=2)
    minutes = {
        user: [run.began // 60_000 % 1440 for run in await bed.runs(user)] for user in "abcdefgh"
    }
    assert all(
        480 <= first <= 510 and abs(first - second) <= 1 for first, second in minutes.values()
    )
    assert len({first for first, _ in minutes.values()}) > 4
    assert len(await texts(bed, None)) == 16
