import json
import random
from collections import Counter
from datetime import UTC, datetime
from typing import get_args

import pytest
from gateways import caller
from processes import finished
from support import Gate, claimed, in_turn, make_agent, until, write

from reveil import Budget
from reveil.broker.state import figures
from reveil.config.errors import InvalidInputError
from reveil.config.outbound import Outcome
from reveil.config.rollout import BASE
from reveil.testing import call, last_text, say, tool_results

NINE = datetime(2027, 3, 1, 9, tzinfo=UTC)


def script(request):
    last = last_text(request).splitlines()[-1]
    if last.startswith("mail "):
        return call("send_mail", to=last[5:])
    if last in ("loop", "again"):
        return call("look")
    if last == "ask":
        return call("ask_user", question="Which?")
    if last.startswith("<event") and "news" in last and not tool_results(request):
        return call("send_message", text="News!")
    return say("Done.")


def mailer(**options):
    agent = make_agent(budget=Budget(steps=3), **options)

    @agent.tool(tier="irreversible")
    def send_mail(to: str) -> str:
        return "delivered"

    @agent.tool(tier="read", trusted=True)
    def look() -> str:
        return "again"

    return agent


@pytest.fixture
async def client(bed, model):
    model.script = script
    await bed.set_time(NINE)
    return await bed.start(mailer())


def test_every_outcome_has_a_counter_that_fits_in_a_row():
    assert set(get_args(Outcome)) <= set(figures.COUNTERS)
    assert len(set(figures.COUNTERS)) == len(figures.COUNTERS) <= figures._ROW.size // 8


async def test_figures_equal_the_announced_runs_hour_by_hour(bed, client):
    for user in ("ada", "bob", "cy"):
        await client.send(user, "hi")
    await bed.advance(hours=2)
    await client.send("ada", "loop")
    await client.publish("bob", {"kind": "event", "data": "nothing"})
    await bed.settle()

    runs, found = await bed.runs(), await client.figures.get(hours=4)
    total = found.total
    assert total.outcomes == {"message": 3, "silence": 1, "step_limit": 1}
    assert (total.runs, total.failed, total.completed, total.prompted) == (5, 1, 4, 3)
    assert total.usd == pytest.approx(sum(run.usd for run in runs))
    assert total.usd_per_task == pytest.approx(total.usd / 4)
    assert total.seconds_per_run == pytest.approx(sum(run.seconds for run in runs) / 5)
    assert [(row.hour.hour, row.runs) for row in found.hours] == [(8, 0), (9, 3), (10, 0), (11, 2)]
    assert [row.version for row in found.versions] == [runs[0].version]
    assert (await client.figures.get(hours=1)).total.runs == 2
    with pytest.raises(InvalidInputError, match="35 days"):
        await client.figures.get(hours=10**9)


async def test_answers_and_ratings_count_for_the_version_that_earned_them(bed, client):
    asked = [(await client.send("ada", f"mail {n}")).requests[0].request for n in range(4)]
    question = (await client.send("ada", "ask")).requests[0].request
    await client.publish("bob", {"kind": "event", "data": "news"})
    await bed.advance(hours=1)
    await bed.stop()
    await bed.start(mailer(instructions="Be brief."))

    await client.answer("ada", asked[0], approved=True)
    await client.answer("ada", asked[0], approved=True)
    await client.answer("ada", asked[1], approved=True, input={"to": "cy"})
    await client.answer("ada", asked[2], approved=False)
    await client.answer("ada", question, text="That one.")
    await client.send("bob", "thanks")
    await bed.advance(hours=24)

    old, new = (await client.figures.get(hours=48)).versions
    assert (old.approved, old.edited, old.denied, old.expired) == (1, 1, 1, 1)
    assert (old.accepted_share, old.unprompted, old.useful_share) == (0.25, 1, 1)
    assert (new.accepted_share, new.useful, new.prompted) == (None, 0, 5)
    assert (await client.figures.get(hours=48, version=new.version)).total == new
    assert (await client.figures.get(hours=48, version=BASE)).versions == (old, new)


async def test_the_command_and_the_route_give_the_same_figures(bed, client):
    await bed.start(mailer(), ["gateway"])
    [request] = (await client.send("ada", "mail bob")).requests
    run = (await client.answer("ada", request.request, approved=True)).run
    async with caller(bed) as http:
        served = (await http.get("/v1/figures?hours=2")).json()
        assert (await http.get("/v1/figures?hours=0")).status_code == 400
    printed = await finished("top", "--hours", 2, "-o", "json", env=bed.environ)
    assert json.loads(printed.out) == served
    _, row, total = (await finished("top", env=bed.environ)).out.splitlines()
    assert row.split()[:5] == [run.version, "100%", "2", "0", "1"] and total.startswith("all")


async def test_an_end_that_news_undoes_is_not_counted(bed, model, client):
    gate = Gate()
    model.script = in_turn(lambda _: gate.hold(say("Tuesday.")), say("Wednesday."))
    await write(bed, "ada", "When?")
    await gate.reached.wait()
    await write(bed, "ada", "Not Tuesday.")
    await claimed(bed)
    gate.open.set()
    await bed.settle()
    total = (await client.figures.get()).total
    assert (total.runs, total.prompted) == (len(await bed.runs()), len(await bed.messages()))


async def test_any_counts_read_back_exactly_and_old_days_go(bed):
    broker, rng = (await bed.start(make_agent(), roles=())).broker, random.Random(7)
    now, expected = await broker.now() // figures.HOUR_MS, {}
    for _ in range(300):
        hour, version = now - rng.randrange(50 * 24), rng.choice(["a", "b c"])
        counts = {name: rng.randrange(1, 10**13) for name in rng.sample(figures.COUNTERS, 3)}
        shard = rng.choice(broker.keys.shards)
        await broker.transact(figures.add(shard, hour * figures.HOUR_MS, version, counts))
        expected.setdefault((hour, version), Counter()).update(counts)
    assert await figures.read(broker, 0, now) == expected

    await bed.start(make_agent(), roles=["timer"])
    kept = {at: n for at, n in expected.items() if at[0] // 24 >= now // 24 - figures.KEPT_DAYS}

    async def is_trimmed():
        return await figures.read(broker, 0, now) == kept

    await until(is_trimmed)
    days = {
        key.split(":")[-1]
        async for page in broker.redis.scan(f"{broker.settings.namespace}:*:figures:*")
        for key in page
    }
    assert days == {f"{hour // 24} {version}" for hour, version in kept}
