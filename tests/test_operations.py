"""Listing, describing and changing through the client."""

import asyncio
import random
from datetime import UTC, datetime

import msgspec
import pytest
from support import in_turn, keys_of, make_agent, outcomes, texts, until, whole, write

from reveil import InvalidInputError, NotFoundError, PostponeError, RunEnded, Schedule
from reveil.broker.change import Change
from reveil.broker.queues import timers
from reveil.channels import Channel
from reveil.config.names import new_id
from reveil.config.records import Timer
from reveil.operations.journals import Step, steps_of
from reveil.testing import call, say


async def everything(operations, limit, **filters):
    items, after = [], None
    while True:
        page = await operations.page(after=after, limit=limit, **filters)
        assert len(page.items) == limit or page.next is None
        items += page.items
        if (after := page.next) is None:
            return items


async def add_users(bed, users):
    for user in users:
        await bed.client.broker.transact(
            Change([("ZADD", keys_of(bed, user).shard.users, 0, user)])
        )


async def announce(bed, user):
    broker = bed.client.broker
    now = await broker.now()
    id = new_id(now)
    figures = dict.fromkeys(["steps", "input_tokens", "cached_tokens", "output_tokens"], 0)
    names = dict.fromkeys(["model", "version", "session"], "")
    run = RunEnded(
        id=id, user=user, run=id, outcome="silence", usd=0, seconds=0, began=now, **figures, **names
    )
    await broker.nats.publish(broker.subjects.runs(user), msgspec.json.encode(run))
    return run


@pytest.mark.parametrize("seed", range(2))
async def test_pages_give_each_user_and_timer_once_and_in_order(bed, seed):
    client, rng = await bed.start(make_agent(), roles=()), random.Random(seed)
    names = ("".join(rng.choices("aAbé-_🦉0", k=rng.randint(1, 5))) for _ in range(4000))
    # One crowded shard, so that a round of reads ends inside a page.
    users = {name for n, name in enumerate(names) if n < 150 or keys_of(bed, name).shard.number < 2}
    await add_users(bed, users)
    armed = {(rng.choice([4e12, 4e12, 5e12]), user) for user in users}
    for due, user in armed:
        keys = keys_of(bed, user)
        change = timers.arm(keys, "t:x", Timer(int(due))) + timers.wake_at(keys, int(due))
        await client.broker.transact(change)

    for limit in (17, 1000):
        assert [user.id for user in await everything(client.users, limit)] == sorted(users)
        listed = await everything(client.timers, limit)
        assert [(t.due.timestamp() * 1000, t.user) for t in listed] == sorted(armed)


async def test_a_page_reads_no_more_among_many_users_than_among_few(bed, monkeypatch):
    client = await bed.start(make_agent(), roles=())
    redis, read = client.broker.redis, []
    run = redis.run

    async def counting(*arguments):
        read.append(len(str(reply := await run(*arguments))))
        return reply

    monkeypatch.setattr(redis, "run", counting)

    async def cost_with(each_shard):
        for shard in client.broker.keys.shards:
            names = (f"u{n:05}-{shard.number:02}" for n in range(each_shard))
            await redis.call("ZADD", shard.users, *(part for n in names for part in (0, n)))
        read.clear()
        await client.users.page(after=(await client.users.page()).next)
        return sum(read)

    assert await cost_with(30) == await cost_with(1000)


@pytest.mark.parametrize(
    "paging", [{"limit": 0}, {"limit": 1001}, {"after": "é"}, {"after": "e30"}]
)
async def test_bad_paging_is_refused(bed, paging):
    client = await bed.start(make_agent(), roles=())
    with pytest.raises(InvalidInputError):
        await client.users.page(**paging)


async def test_runs_come_newest_first_past_gaps_and_other_messages(bed):
    client, rng = await bed.start(make_agent(), roles=()), random.Random(1)
    broker, runs = client.broker, []
    await add_users(bed, ["ada", "bob", "eve"])
    for user in ["eve", *rng.choices(["ada", "bob"], [1, 9], k=300)]:
        runs.insert(0, await announce(bed, user))
        sequence = await broker.nats.publish(broker.subjects.outbox(user), b"not read")
        if rng.random() < 0.3:
            call = f"STREAM.MSG.DELETE.{broker.subjects.outbox_stream}"
            await broker.nats.api(call, {"seq": sequence, "no_erase": True})

    assert await everything(client.runs, 70) == runs
    for user in ("ada", "bob", "eve"):
        assert await everything(client.runs, 13, user=user) == [r for r in runs if r.user == user]
    for run in (runs[0], runs[150], runs[-1]):
        assert (await client.runs.get(run.id)).ended == run
        assert (await client.runs.get(run.id, user=run.user)).ended == run
    with pytest.raises(NotFoundError):
        await client.runs.get(runs[-1].id, user="ada")


async def test_a_run_shows_its_own_steps_in_open_and_archived_sessions(bed):
    client, words = await bed.start(make_agent()), ["one", "two", "three", "four"]
    for word, minutes in zip(words, [1, 10, 10, 0], strict=True):
        await client.send("ada", word, thread="trip")
        await bed.advance(minutes=minutes)

    runs = await bed.runs()
    assert len({run.session for run in runs}) == 3
    for run, word in zip(runs, words, strict=True):
        steps = (await client.runs.get(run.id)).steps
        assert [step.kind for step in steps] == ["heard", "asked", "replied", "sent", "ended"]
        assert steps[3].fields["text"] == f"re: {word}"


def test_an_unknown_kind_of_entry_is_a_step_too():
    journal = b'{"e":"heard","run":"r"}\n{"e":"dreamt","of":"figs"}\n'
    assert steps_of(journal, "r")[1] == Step("dreamt", {"of": "figs"})


async def test_trigger_fires_a_schedule_and_leaves_its_next_firing(bed, model):
    await bed.set_time(datetime(2030, 1, 1, 12, tzinfo=UTC))
    client = await bed.start(make_agent(schedules=[Schedule("0 8 * * *", "Brief.", name="brief")]))
    await client.publish("ada", {"kind": "profile", "locale": "en"})
    await client.publish("bob", {"kind": "profile", "schedules": {"brief": False}})
    await bed.settle()
    before = await client.timers.get("brief", user="ada")

    await client.timers.trigger("brief", user="ada")
    assert await outcomes(bed) == ["message"]
    assert "Brief." in whole(model.requests[-1])
    assert await client.timers.trigger_all("brief") == 1
    assert (await outcomes(bed), await outcomes(bed, "bob")) == (["message"] * 2, [])
    assert await client.timers.get("brief", user="ada") == before
    with pytest.raises(InvalidInputError, match="switched off"):
        await client.timers.trigger("brief", user="bob")
    with pytest.raises(InvalidInputError, match="declared schedule"):
        await client.timers.delete("brief", user="ada")
    await bed.advance(days=1)
    assert await outcomes(bed) == ["message"] * 3


async def test_a_deleted_timer_does_not_fire(bed, model):
    model.script = in_turn(call("set_timer", note="Tea", in_seconds=60, key="tea"), say("Set."))
    client = await bed.start(make_agent())
    await client.send("ada", "Remind me", thread="home")

    assert (await client.timers.delete("tea", user="ada")).note == "Tea"
    await bed.advance(minutes=2)
    assert await outcomes(bed) == ["message"]
    with pytest.raises(NotFoundError):
        await client.timers.delete("tea", user="ada")


async def test_two_approvals_at_once_run_the_call_once(bed, model):
    agent, paid = make_agent(), []

    @agent.tool(tier="irreversible")
    async def pay(usd: int) -> str:
        """Pay."""
        paid.append(usd)
        return "Paid."

    model.script = in_turn(call("pay", usd=5), say("Done."))
    client = await bed.start(agent)
    token = (await client.send("ada", "Pay", thread="bills")).requests[0].request
    (request,) = (await client.requests.page()).items
    assert token not in repr(request)

    approvals = (client.requests.approve(request.id, user="ada", input={"usd": 3}) for _ in "12")
    await asyncio.gather(*approvals)
    assert "Done." in await texts(bed)
    assert paid == [3]
    assert (await client.agent.get()).requests == 0


async def test_the_outbox_shows_what_waits_on_each_channel(bed):
    class Down(Channel):
        name = "pager"

        async def send(self, message):
            raise PostponeError("down", seconds=600)

    client = await bed.start(make_agent(channels=[Down()]), roles=["agent"])
    for user in ("ada", "bob"):
        await write(bed, user, "hi")

    async def queued():
        return len((await client.outbox.page()).items) == 4

    await until(queued)
    listed = sorted((queue.user, queue.id) for queue in await everything(client.outbox, 1))
    assert listed == [("ada", "nats"), ("ada", "pager"), ("bob", "nats"), ("bob", "pager")]

    await bed.start(make_agent(channels=[Down()]), roles=["dispatcher"])
    await bed.settle()
    (queue,) = (await client.outbox.page(user="ada")).items
    assert (queue.id, queue.failures, queue.messages[0].text) == ("pager", 1, "re: hi")
