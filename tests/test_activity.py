"""What the console reads: a user's day, failed runs, and users by the start of their id."""

from datetime import UTC, date, datetime, timedelta

import pytest
from gateways import caller, home
from support import Gate, in_turn, make_agent, write

from reveil import Schedule
from reveil.broker.watching import history
from reveil.operations import pages as paging
from reveil.runtime import ALL_ROLES
from reveil.testing import ApiError, call, last_text, say


async def test_a_day_is_the_users_own_and_spans_sessions_and_threads(bed, monkeypatch):
    await bed.set_time(datetime(2027, 3, 27, 22, 30, tzinfo=UTC))  # before the clocks change
    brief = Schedule("0 8 * * *", "Brief.", name="brief")
    client = await bed.start(make_agent(timezone="Europe/Paris", schedules=[brief]))
    await write(bed, "ada", "Late")
    await bed.advance(hours=1)
    await write(bed, "ada", "Aside", thread="trip")
    await write(bed, "bob", "Not hers")
    await bed.advance(hours=12)
    await client.publish("ada", {"kind": "event", "source": "mail", "data": {"n": 1}})
    await bed.advance(hours=24)
    announced = {run.id: run for run in await bed.runs("ada")}
    monkeypatch.delattr(history, "_bounds")  # everyone's stream is not read

    day = await client.runs.day("ada", date(2027, 3, 28))
    assert day.end - day.start == timedelta(hours=23)
    assert [(run.thread, run.lines[0].kind, run.lines[0].text) for run in day.runs] == [
        ("trip", "message", "Aside"),
        ("", "schedule", "Brief."),
        ("", "event", '{"n":1}'),
    ]
    for run in day.runs:
        assert (run.outcome, run.usd) == (announced[run.id].outcome, announced[run.id].usd)
    today = await client.runs.day("ada")
    assert (today.date, len(today.runs)) == (date(2027, 3, 29), 1)
    assert await client.runs.latest("ada", limit=2) == (day.runs[-1], *today.runs)


async def test_an_open_run_is_found_without_a_search_of_the_stream(bed, model, monkeypatch):
    gate = Gate()
    model.script = in_turn(
        call("memory", command="view", path="/memories"), lambda _: gate.hold(say("Done."))
    )
    client = await bed.start(make_agent(), ALL_ROLES)
    await write(bed, "ada", "Look")
    await gate.reached.wait()
    monkeypatch.delattr(history, "_bounds")
    (run,) = (await client.runs.day("ada")).runs
    assert (run.outcome, run.ended, run.tools) == (None, None, ("memory",))
    assert (await client.runs.get(run.id, user="ada")).steps[-1].kind == "asked"
    async with caller(bed) as http:
        for on in ("0001-01-01", "9999-12-31", "2027-02-30"):
            assert (await http.get(f"{home('ada')}/day", params={"on": on})).status_code == 400
    gate.open.set()


@pytest.mark.parametrize(
    ("most", "pages"), [(2, [[], ["d", "c"], ["a"]]), (9, [["d", "c"], ["a"]])]
)
async def test_a_page_of_failures_reads_only_so_many_runs(bed, model, monkeypatch, most, pages):
    def script(request):
        if "fail" in last_text(request):
            raise ApiError(400)
        return say("Fine.")

    model.script = script
    monkeypatch.setattr(paging, "_MOST_PASSED", most)
    client = await bed.start(make_agent())
    for user in "abcdef":
        await write(bed, user, "fail" if user in "acd" else "pass")
        await bed.settle()
    after = None
    for expected in pages:
        page = await client.runs.page(failed=True, limit=2, after=after)
        assert [run.user for run in page.items] == expected
        after = page.next
    assert after is None


async def test_a_page_of_timers_passes_only_so_many_of_the_runtimes_own_wakes(bed, monkeypatch):
    monkeypatch.setattr(paging, "_MOST_PASSED", 2)
    client = await bed.start(make_agent(schedules=[Schedule("0 0 29 2 *", "Go.", name="x")]))
    for user in "abc":  # each session's closing falls due before the schedules
        await write(bed, user, "Hello")
    await bed.settle()
    first = await client.timers.page()
    second = await client.timers.page(after=first.next)
    assert (first.items, [timer.user for timer in second.items]) == ((), ["a", "b", "c"])


async def test_users_are_found_by_the_start_of_their_id(bed):
    client, ids = await bed.start(make_agent()), ["a", "ad", "ada", "adam", "adé", "ae", "é"]
    for id in ids:
        await client.publish(id, {"kind": "profile", "locale": "fr"})
    await bed.settle()
    for prefix in (*ids, "", "b", "adamant"):
        found, after = [], None
        while after or not found:
            found.append(page := await client.users.page(prefix=prefix, after=after, limit=2))
            after = page.next
        expected = [id for id in ids if id.startswith(prefix)]
        assert [user.id for page in found for user in page.items] == expected


async def test_the_lag_is_the_age_of_the_oldest_waiting_event(bed):
    client = await bed.start(make_agent(), roles=())
    assert (await client.agent.get()).lag_seconds == 0
    await write(bed, "ada", "Anyone?")
    await bed.set_time(await bed.now() + timedelta(hours=1))
    assert 3600 <= (await client.agent.get()).lag_seconds < 3900
