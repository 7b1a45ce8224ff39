from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Gate, claimed, in_turn, make_agent, outcomes, texts, until, whole, write

from reveil import Context, InvalidInputError, Limits, Schedule
from reveil.config.cron import check_cron, next_occurrence
from reveil.testing import ApiError, call, last_text, say, tool_results

BRIEF = Schedule("0 8 * * *", "Write the brief.", name="brief")


def at(*parts):
    return datetime(2027, *parts, tzinfo=UTC)


async def firings(bed, user="ada"):
    """When each run that no event began did begin, to the minute."""
    await bed.settle()
    began = [run.began for run in await bed.runs(user) if not run.events]
    return [datetime.fromtimestamp(ms // 60_000 * 60, UTC) for ms in began]


async def profile(bed, user="ada", **fields):
    await bed.client.publish(user, {"kind": "profile", **fields})
    await bed.settle()


def setting(**timer):
    """A script that sets a timer when it is written to, and otherwise says what woke it."""

    def script(request):
        asked = last_text(request).endswith("set it")
        return (
            call("set_timer", **{"note": "Stretch."} | timer) if asked else say(last_text(request))
        )

    return script


async def test_cron_is_in_the_users_zone_and_the_result_says_so(bed, model):
    await bed.set_time(at(3, 1, 12))
    model.script = setting(cron="0 9 * * *")
    await bed.start(make_agent())
    await profile(bed, timezone="Asia/Kolkata")
    reply = await bed.client.send("ada", "set it")
    assert "Tuesday 2027-03-02 09:00 (Asia/Kolkata)" in reply.text
    await bed.advance(days=2)
    assert await firings(bed) == [at(3, 2, 3, 30), at(3, 3, 3, 30)]


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (at(3, 27, 12), [at(3, 28, 1, 0), at(3, 29, 0, 30)]),
        (at(10, 30, 12), [at(10, 31, 0, 30), at(11, 1, 1, 30)]),
    ],
    ids=["spring", "autumn"],
)
async def test_schedule_fires_once_on_the_days_that_the_clocks_change(bed, start, expected):
    await bed.set_time(start)
    night = Schedule("30 2 * * *", "Tidy up.", name="night", users=["ada"])
    await bed.start(make_agent(schedules=[night], timezone="Europe/Berlin"))
    await bed.advance(days=2)
    assert await firings(bed) == expected


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["30 2 * * *", "*/20 * * * *", "0 0 * * *", "15 1,2,3 * * 0"]),
    st.sampled_from(["Europe/Berlin", "America/Havana", "Australia/Lord_Howe", "Asia/Kathmandu"]),
    st.sampled_from([at(3, 14, 4), at(3, 27, 23), at(4, 3, 13), at(10, 30, 23), at(11, 7, 3)]),
    st.integers(0, 4 * 3_600_000),
)
def test_next_occurrence_is_always_later(cron, zone, near_a_change, offset):
    after = round(near_a_change.timestamp() * 1000) + offset
    first = next_occurrence(cron, zone, after)
    assert after < first < next_occurrence(cron, zone, first)


@pytest.mark.parametrize(
    ("back", "lateness"), [(at(3, 2, 7, 2), "late by 2 minutes"), (at(3, 5, 6), "2 days 23 hours")]
)
async def test_occurrences_missed_in_an_outage_fire_once_marked_late(bed, model, back, lateness):
    agent = make_agent(schedules=[Schedule("0 7 * * *", "Wake me.", name="alarm", users=["ada"])])
    await bed.set_time(at(3, 2, 6, 59))
    await bed.start(agent)
    await bed.settle()
    await bed.stop()
    await bed.set_time(back)
    await bed.start(agent)
    await bed.advance(minutes=30)
    assert await firings(bed) == [back]
    assert lateness in last_text(model.requests[0])


async def test_schedule_comes_once_after_days_without_a_model(bed, model):
    await bed.set_time(at(3, 1, 7))
    model.script = in_turn(*[ApiError(429, retry_after=3600)] * 60, *[say("brief")] * 3)
    await bed.start(make_agent(schedules=[BRIEF]))
    await profile(bed)
    await bed.advance(to=at(3, 4, 7))
    assert await texts(bed) == ["brief"]
    assert whole(model.requests[-1]).count("fired") == 1


@pytest.mark.parametrize(
    ("old", "new", "moves", "expected"),
    [
        ("Europe/Paris", "Asia/Tokyo", at(3, 1, 12), [at(3, 1, 7), at(3, 1, 23), at(3, 2, 23)]),
        ("Europe/Paris", "Asia/Tokyo", at(3, 2, 2), [at(3, 1, 7), at(3, 2, 2), at(3, 2, 23)]),
        ("Asia/Tokyo", "Europe/Paris", at(3, 2, 1), [at(3, 1, 23), at(3, 3, 7)]),
    ],
    ids=["east", "east, past the hour", "west"],
)
async def test_brief_follows_a_user_who_moves_and_comes_once_a_day(bed, old, new, moves, expected):
    await bed.set_time(at(3, 1, 0))
    await bed.start(make_agent(schedules=[BRIEF]))
    await profile(bed, timezone=old)
    await bed.advance(to=moves)
    await profile(bed, timezone=new)
    await bed.advance(to=at(3, 3, 12))
    assert await firings(bed) == expected


async def test_frequent_check_does_not_pause_for_a_user_who_moves_west(bed):
    await bed.set_time(at(3, 1, 0, 5))
    await bed.start(make_agent(schedules=[Schedule("*/30 * * * *", "Check.", name="check")]))
    await profile(bed, timezone="Asia/Tokyo")
    await profile(bed, timezone="Europe/Paris")
    await bed.advance(hours=1)
    assert await firings(bed) == [at(3, 1, 0, 30), at(3, 1, 1)]


@pytest.mark.parametrize("fault", [ApiError(400), ApiError(500)], ids=["400", "500"])
async def test_follow_up_whose_run_always_fails_becomes_a_dead_letter(bed, model, fault):
    model.script = in_turn(
        call("set_timer", note="Chase.", in_seconds=60), say("ok"), *[fault] * 300
    )
    await bed.start(make_agent())
    await bed.client.send("ada", "later")
    await bed.advance(days=2)
    assert await outcomes(bed) == ["message", "model_error"]
    assert b"Chase." in (await bed.dead_letters("ada"))[0].body
    assert len(model.requests) < 200


@pytest.mark.parametrize("remind", [True, False])
async def test_only_a_reminder_sends_its_final_text(bed, model, remind):
    await bed.set_time(at(3, 1, 12))
    model.script = setting(at="2027-03-01T17:00", remind=remind)
    await bed.start(make_agent(timezone="Europe/Paris"))
    await bed.client.send("ada", "set it", thread="work")
    await bed.advance(days=1)
    assert await firings(bed) == [at(3, 1, 16)]
    assert await outcomes(bed) == ["message", "message" if remind else "silence"]
    assert (await bed.runs())[1].thread == "work"


async def test_timer_fires_on_the_real_clock(bed, model):
    model.script = setting(in_seconds=0.3, remind=True)
    await bed.start(make_agent())
    await bed.client.send("ada", "set it")

    async def fired():
        return (await bed.messages())[1:]

    assert "Stretch." in (await until(fired))[0].text


async def test_timer_never_fires_after_its_cancel_even_once_its_pointer_is_taken(bed, model):
    gate = Gate()
    model.script = in_turn(
        call("set_timer", note="Chase.", in_seconds=60, key="chase"),
        lambda _: gate.hold(call("cancel_timer", key="chase")),
        say("ok"),
    )
    await bed.start(make_agent())
    await write(bed, "ada", "go")
    await gate.reached.wait()
    await bed.set_time(await bed.now() + timedelta(seconds=61))
    broker = bed.client.broker

    async def pointer_published():
        return await broker.nats.last_sequence(broker.subjects.inbox_stream) > 1

    await until(pointer_published)
    await claimed(bed)
    gate.open.set()
    await bed.advance(hours=1)
    assert await outcomes(bed) == ["message"]
    assert "fired" not in whole(model.requests[-1])


async def test_tools_timers_commit_with_its_result_and_keys_replace(bed, model):
    await bed.set_time(at(3, 1, 12))
    agent = make_agent()

    @agent.tool(tier="write")
    def plan(ctx: Context, fail: bool) -> None:
        ctx.set_timer("first", in_seconds=600, key="a")
        ctx.set_timer("never" if fail else "second", in_seconds=1200 + 600 * fail, key="a")
        ctx.set_timer("cancelled", in_seconds=60, key="b")
        ctx.cancel_timer("b")
        assert not fail

    model.script = in_turn(call("plan", fail=False), call("plan", fail=True), say("ok"), say("."))
    await bed.start(agent)
    await bed.client.send("ada", "go")
    await bed.advance(hours=1)
    assert await firings(bed) == [at(3, 1, 12, 20)]
    assert "second" in last_text(model.requests[-1])


@pytest.mark.parametrize(
    ("timer", "told"),
    [
        ({}, "exactly one"),
        ({"in_seconds": 5, "cron": "* * * * *"}, "exactly one"),
        ({"in_seconds": -5}, "it is now"),
        ({"in_seconds": 1e300}, "next 3660 days"),
        ({"at": "tomorrow"}, "not a time"),
        ({"at": "2020-01-01T10:00"}, "it is now"),
        ({"at": "0001-01-01T00:00"}, "it is now"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "0 0 31 2 *"}, "not valid"),
        ({"cron": "0,1 9 * * *"}, "too often"),
        ({"in_seconds": 5, "note": "x" * 5000}, "4000 characters"),
        ({"in_seconds": 5, "key": "é" * 500}, "key"),
    ],
)
async def test_bad_timer_is_refused_with_its_cause(bed, model, timer, told):
    model.script = setting(**timer)
    await bed.start(make_agent(limits=Limits(shortest_schedule_seconds=300)))
    assert told in (await bed.client.send("ada", "set it")).text
    assert tool_results(model.requests[1])[0]["is_error"]


async def test_number_of_timers_is_limited(bed, model):
    model.script = setting(in_seconds=600)
    await bed.start(make_agent(limits=Limits(timers=2)))
    replies = [(await bed.client.send("ada", "set it")).text for _ in range(3)]
    assert ["at most 2" in text for text in replies] == [False, False, True]


async def test_schedule_is_for_everyone_or_for_named_users_and_a_quiet_one_is_private(bed):
    await bed.set_time(at(3, 1, 0))
    check = Schedule("0 9 * * *", "Check.", name="check", users=["ops"], quiet=True)
    await bed.start(make_agent(schedules=[BRIEF, check]))
    await profile(bed)
    await bed.advance(days=1)
    assert await outcomes(bed) == ["message"]
    assert await outcomes(bed, "ops") == ["message", "silence"]


async def test_user_switches_a_schedule_off_and_on_by_profile_or_by_asking(bed, model):
    await bed.set_time(at(3, 1, 0))
    await bed.start(make_agent(schedules=[BRIEF]))
    await profile(bed, schedules={"brief": False})
    await bed.advance(days=1)
    model.script = in_turn(call("resume_schedule", name="brief"), say("on"), say("brief"))
    await bed.client.send("ada", "brief me again")
    await bed.advance(days=1)
    model.script = in_turn(call("cancel_timer", key="brief"), say("off"), say("brief"))
    await bed.client.send("ada", "stop that")
    await bed.advance(days=1)
    await profile(bed, schedules={"brief": True})
    await bed.advance(days=1)
    assert await firings(bed) == [at(3, 2, 8), at(3, 4, 8)]


async def test_changed_declaration_reaches_sleeping_users(bed, model, monkeypatch):
    monkeypatch.setattr("reveil.broker.state.definitions._SWEEP_PAGE", 2)
    users = [f"u{n}" for n in range(100)]
    await bed.set_time(at(3, 1, 0))
    await bed.start(make_agent(schedules=[BRIEF, Schedule("0 6 * * *", "Old.", name="old")]))
    for user in users:
        await bed.client.publish(user, {"kind": "profile"})
    await bed.settle()
    await bed.stop()

    moved = Schedule("0 9 * * *", "Write the brief.", name="brief")
    await bed.start(make_agent(schedules=[moved, Schedule("0 18 * * *", "New.", name="new")]))
    await bed.advance(days=1)
    for user in users:
        assert await firings(bed, user) == [at(3, 1, 9), at(3, 1, 18)]


def test_cron_is_read_as_people_type_it():
    assert check_cron("  0  8 * * MON-fri ") == "0 8 * * MON-fri"
    assert check_cron("@Daily") == "0 0 * * *"
    with pytest.raises(InvalidInputError, match="five fields"):
        Schedule("every day", "x", name="x")
