"""Stored versions: stages, review, rollback, and workers that cannot load one."""

import asyncio
import json
from datetime import UTC, datetime

import pytest
from gateways import Reader, caller, home
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from mocks.service import Mock
from support import Gate, in_turn, make_agent, outcomes, texts, until, whole, write

from reveil import (
    ConfigError,
    ConflictError,
    Context,
    InvalidInputError,
    NotFoundError,
    Schedule,
    Stage,
    Stored,
    SubAgent,
    serve,
)
from reveil.broker.inboxes import shadows
from reveil.broker.servers.redis import Redis
from reveil.channels import Channel, Nats
from reveil.config.rollout import Rollout
from reveil.runtime import ALL_ROLES
from reveil.testing import call, last_text, say

ALL = Stage(fraction=1)


def overlay(word, more=""):
    return f"extends: agent.py\ninstructions: {word}\n{more}"


def word_of(request):
    return request["system"][0]["text"].split()[0]


def signed(request):
    """Echoes, after the first word of its instructions. "use X" calls the tool X first."""
    last = request["messages"][-1]["content"][-1]
    if last["type"] == "tool_result":
        return say(f"{word_of(request)}: used")
    said = last_text(request).splitlines()[-1]
    if said.startswith("use "):
        return call(said.split()[1])
    return say(f"{word_of(request)}: {said}")


@pytest.fixture(autouse=True)
def signing(model):
    model.script = signed


def base(**options):
    return make_agent(instructions="old", **options)


async def reply(client, user, text="hi"):
    return (await client.send(user, text, timeout=20)).text


async def waiting(client, count):
    async def listed():
        items = (await client.reviews.page()).items
        return len(items) == count and items

    return await until(listed)


async def own_reviews(client, user):
    return [each for each in (await client.reviews.page()).items if each.user == user]


async def test_a_run_reads_nothing_to_learn_its_version(bed, monkeypatch):
    bed.settings = bed.settings.model_copy(update={"takeover_seconds": 600})  # no polls
    client, read = await bed.start(base()), []
    keys, call_redis = client.broker.keys, Redis.call

    def spy(self, *command, **options):
        read.extend({keys.declaration, keys.manifests, keys.applied}.intersection(command[1:2]))
        return call_redis(self, *command, **options)

    monkeypatch.setattr(Redis, "call", spy)
    for word in ("old", "new"):
        await reply(client, "ada")
        read.clear()
        assert (await reply(client, f"bob-{word}"), read) == (f"{word}: hi", [])
        await client.rollout.apply(overlay("new"))
        assert read


async def test_a_version_is_taken_up_with_no_restart_and_rolled_back_step_by_step(bed):
    client = await bed.start(base())
    assert await reply(client, "ada") == "old: hi"
    first = await client.rollout.apply(overlay("one"))
    assert (first.version, first.workers, await reply(client, "ada")) == ("v1", 1, "one: hi")
    assert (await client.rollout.apply("# the same\n" + overlay("'one'"))).version == "v1"
    await client.rollout.apply(overlay("two"))
    assert await reply(client, "ada") == "two: hi"
    assert (await client.agent.get()).version.startswith("v2.")
    for word in ("one", "old"):
        await client.rollout.rollback()
        assert await reply(client, "ada") == f"{word}: hi"
    with pytest.raises(InvalidInputError, match="nothing to roll back"):
        await client.rollout.rollback()
    listed = (await client.versions.page()).items
    assert [(v.id, v.runs, v.stage) for v in listed] == [
        ("v2", 1, ""),
        ("v1", 2, ""),
        ("base", 2, "everyone"),
    ]


async def test_named_users_and_a_fraction_get_the_candidate_and_no_one_else(bed):
    client = await bed.start(base())
    await client.rollout.apply(overlay("new"), Stage(users=["ada"]))
    assert [await reply(client, user) for user in ("ada", "bob")] == ["new: hi", "old: hi"]
    with pytest.raises(ConflictError, match="v1 is on trial"):
        await client.rollout.apply(overlay("newer"))
    users, had = [f"u{n}" for n in range(20)], set()
    for fraction in (0.25, 0.6):
        await client.rollout.stage(Stage(fraction=fraction, review=False))
        said = await asyncio.gather(*(reply(client, user) for user in users))
        have = {user for user, text in zip(users, said, strict=True) if text == "new: hi"}
        assert had < have < set(users)
        had = have
    assert await reply(client, "ada") == "new: hi"


@seed(7)
@settings(max_examples=20, deadline=None, database=None)
@given(st.floats(0.01, 1), st.text("abc@-", max_size=5))
def test_a_fraction_takes_its_share_of_any_ids(fraction, stem):
    rollout = Rollout().trying("v1", Stage(fraction=fraction))
    share = sum(rollout.version_for(f"{stem}{n}") == "v1" for n in range(2000)) / 2000
    assert share == pytest.approx(fraction, abs=0.05)


class Pager(Channel):
    name = "pager"

    def __init__(self):
        self.sent = []

    async def send(self, message):
        self.sent.append(message.text)


async def test_reviewed_messages_leave_in_order_and_only_once_decided(bed, model):
    client = await bed.start(base(channels=[pager := Pager()]))
    await client.rollout.apply(overlay("new"), ALL)
    for count, text in enumerate("abc", 1):
        await write(bed, "ada", text)
        a, *_ = held = await waiting(client, count)
    await client.rollout.rollback()
    await write(bed, "ada", "d")
    await client.reviews.accept(held[2].id, user="ada", text="edited c")
    await client.reviews.reject(held[1].id, user="ada", reason="Too curt.")
    assert await outcomes(bed) == pager.sent == []
    assert (a.text, a.version, (await client.rollout.get()).waiting) == ("new: a", "v1", 1)

    await client.reviews.accept(a.id, user="ada")
    await bed.settle()
    assert pager.sent == await texts(bed) == ["new: a", "edited c", "old: d"]
    with pytest.raises(NotFoundError, match="may be decided"):
        await client.reviews.reject(a.id, user="ada")
    version = await client.versions.get("v1")
    assert (version.accepted_share, version.decided, version.runs) == (1 / 3, 3, 3)
    await write(bed, "ada", "e")
    await bed.settle()
    assert "Too curt." in whole(model.requests[-1])
    assert "edited c" in whole(model.requests[-1])


async def test_erasing_a_user_takes_their_waiting_messages_and_no_others(bed):
    client = await bed.start(base())
    await client.rollout.apply(overlay("new"), ALL)
    for user in ("ada", "bob"):
        await write(bed, user, "hi")
    await waiting(client, 2)
    await client.privacy.erase("ada")
    assert [each.user for each in (await client.reviews.page()).items] == ["bob"]
    assert (await client.rollout.get()).waiting == 1


async def test_a_request_is_shown_only_as_reviewed_and_denied_if_rejected(bed):
    agent, paid = base(), []
    agent.tool(tier="irreversible", name="pay")(lambda: paid.append(1))
    client = await bed.start(agent)
    await client.rollout.apply(overlay("new"), ALL)
    await write(bed, "ada", "use pay")
    [held] = await waiting(client, 1)
    assert (await client.requests.page(user="ada")).items == ()
    await client.reviews.reject(held.id, user="ada")
    await bed.settle()
    assert (held.tool, paid, await bed.requests("ada")) == ("pay", [], [])
    assert (await client.requests.page()).items == ()

    await write(bed, "bob", "use pay")
    [held] = await until(lambda: own_reviews(client, "bob"))
    await client.reviews.accept(held.id, user="bob", text="Pay now?")
    assert [each.text for each in (await client.requests.page(user="bob")).items] == ["Pay now?"]


async def test_a_run_under_way_finishes_on_its_version_after_a_takeover(bed):
    agent, gate = base(), Gate()

    @agent.tool(tier="read")
    async def slow() -> str:
        return await gate.hold("done")

    bed.settings = bed.settings.model_copy(update={"stop_seconds": 0, "takeover_seconds": 0.5})
    client = await bed.start(agent)
    await client.rollout.apply(overlay("new"), ALL)
    await write(bed, "ada", "use slow")
    await gate.reached.wait()
    await client.rollout.rollback()
    await bed.stop()
    gate.open.set()
    await bed.start(agent)
    [held] = await waiting(client, 1)  # and it is still reviewed
    await client.reviews.accept(held.id, user="ada")
    assert await texts(bed) == ["new: used"]
    assert await reply(client, "ada") == "old: hi"


async def test_a_job_has_the_version_of_the_run_that_gave_it(bed, model):
    gate = Gate()

    async def script(request):
        if word_of(request) == "new" and len(request["messages"]) == 1:
            return await gate.hold(call("clerk", task="count"))
        return signed(request)

    model.script = script
    clerk = SubAgent(name="clerk", description="Counts.", instructions="old-clerk")
    client = await bed.start(base(subagents=[clerk]))
    await client.rollout.apply(
        overlay("new", "subagents: [{name: clerk, instructions: new-clerk}]")
    )
    await write(bed, "ada", "hi")
    await gate.reached.wait()
    await client.rollout.rollback()
    gate.open.set()
    await bed.settle()
    assert [*map(word_of, model.requests)] == ["new", "new-clerk", "new"]


async def test_schedules_follow_each_users_version(bed):
    client = await bed.start(base(schedules=[Schedule("0 8 * * *", "brief", name="brief")]))
    for user in ("ada", "bob"):
        await reply(client, user)

    async def armed():
        await bed.settle()
        return sorted((t.user, t.id, t.cron) for t in (await client.timers.page()).items)

    before = await armed()
    change = "schedules: [{name: brief, cron: 0 9 * * *}, {name: late, cron: 0 22 * * *, task: x}]"
    await client.rollout.apply(overlay("new", change), Stage(users=["ada"]))
    assert await armed() == [
        ("ada", "brief", "0 9 * * *"),
        ("ada", "late", "0 22 * * *"),
        ("bob", "brief", "0 8 * * *"),
    ]
    await client.rollout.rollback()
    assert await armed() == before

    broker = client.broker
    events = await broker.nats.last_sequence(broker.subjects.inbox_stream)
    await client.rollout.apply(overlay("same schedules"))
    await bed.settle()
    assert await broker.nats.last_sequence(broker.subjects.inbox_stream) == events  # no one woke


def with_tool(gate=None):
    agent = base()

    @agent.tool(tier="read")
    async def look() -> str:
        return await gate.hold("seen") if gate else "seen"

    return agent


NEEDS_LOOK = overlay("new", "tools: [{name: look, description: Look.}]")


async def test_a_version_that_any_worker_cannot_load_is_not_stored(bed):
    client = await bed.start(with_tool(), ["timer"])
    with pytest.raises(ConfigError, match="no agent worker is running"):
        await client.rollout.apply(NEEDS_LOOK)
    await bed.start(with_tool())
    assert (await client.rollout.apply(NEEDS_LOOK, dry_run=True)).version is None
    await bed.start(base())
    with pytest.raises(ConfigError, match=r'manifest:3:9: "use" is missing.*1 of 2 workers'):
        await client.rollout.apply(NEEDS_LOOK)
    assert [each.id for each in (await client.versions.page()).items] == ["base"]


async def test_a_later_worker_that_cannot_load_a_version_runs_nothing_in_its_place(bed, logs):
    gate = Gate()
    bed.settings = bed.settings.model_copy(update={"stop_seconds": 0, "takeover_seconds": 0.5})
    client = await bed.start(with_tool(gate))
    await client.rollout.apply(NEEDS_LOOK)
    await write(bed, "ada", "use look")
    await gate.reached.wait()
    await bed.stop()
    with pytest.raises(ConfigError, match=r"cannot load v1.*reveil rollback"):
        await bed.start(base())

    await client.rollout.rollback()  # it needs no worker
    await bed.start(base())
    assert await outcomes(bed) == ["crashed"]
    [letter] = await bed.dead_letters("ada")
    assert "cannot load v1" in letter.cause
    await client.dead_letters.retry(letter.id, user="ada", body='{"kind":"message","text":"hi"}')
    assert (await texts(bed))[-1] == "old: hi"


async def test_a_worker_that_was_not_asked_leaves_the_events_to_one_that_can(bed, logs):
    bed.settings = bed.settings.model_copy(update={"takeover_seconds": 0.5})
    client = await bed.start(base())
    broker = client.broker
    await until(lambda: broker.redis.call("EXISTS", broker.keys.deployed))
    await broker.redis.call("DEL", broker.keys.workers)  # as if it were cut off from NATS
    async with serve(with_tool(), ["agent"], bed.settings):
        await client.rollout.apply(NEEDS_LOOK)
    await write(bed, "ada", "hi")
    await until(lambda: sum(each["event"] == "version.unloadable" for each in logs) > 1)
    assert await bed.runs() == []
    await bed.start(with_tool())
    assert await texts(bed) == ["new: hi"]


async def shadow_runs(client, count):
    async def listed():
        items = (await client.versions.shadow_runs()).items
        return len(items) == count and items

    return await until(listed)


async def test_a_shadow_sees_real_events_and_changes_nothing(bed, model):
    agent, done = base(channels=[pager := Pager(), Nats()]), []

    @agent.tool(tier="read")
    def look(ctx: Context) -> str:
        done.append(f"look {ctx.profile.timezone}")
        ctx.set_timer("again", in_seconds=3600, key="k")
        return "seen"

    agent.tool(tier="write", name="change")(lambda: done.append("change"))

    def script(request):
        if word_of(request) == "old":
            return say("live")
        steps = [
            call("look"),
            call("change"),
            call("memory", command="create", path="/memories/new.md", file_text="shadow's"),
        ]
        return [*steps, say("shadowed")][len(request["messages"]) // 2]

    model.script = script
    client = await bed.start(agent)
    await client.publish("ada", {"kind": "profile", "timezone": "Asia/Tokyo"})
    await bed.settle()
    await client.memory.write("/memories/pets.md", "Has a tortoise", user="ada")
    await client.rollout.apply(overlay("new"), Stage(shadow=True))
    await write(bed, "ada", "my secret", source="pager")
    [run] = await shadow_runs(client, 1)
    await bed.settle()
    [run] = await shadow_runs(client, 1)

    assert (run.live, run.shadow, run.tools) == (
        ("live",),
        ("shadowed",),
        ("look", "change", "memory"),
    )
    assert (pager.sent, done) == (["live"], ["look Asia/Tokyo"])
    assert "tortoise" in whole(next(r for r in model.requests if word_of(r) == "new"))
    assert [file.id for file in (await client.memory.page(user="ada")).items] == [
        "/memories/pets.md"
    ]
    assert (await client.timers.page()).items == ()
    runs = {each.id: each.runs for each in (await client.rollout.get()).versions}
    assert runs == {"base": 1, "v1": 0, "v1:shadow": 1}

    await client.rollout.stage(Stage(users=["ada"]))
    document = json.loads("".join([piece async for piece in client.privacy.export("ada")]))
    assert document["rollout"][0] == {"named_for": "v1"}
    assert document["rollout"][1]["export"]["messages"][0]["body"]["text"] == "shadowed"
    await client.privacy.erase("ada")
    shadow = shadows.broker_of(client.broker, "v1")
    assert (await client.rollout.get()).stage.users == ()
    assert not [keys async for keys in shadow.redis.scan(f"{bed.settings.namespace}*ada*")]
    for stream in (shadow.subjects.inbox_stream, shadow.subjects.outbox_stream):
        assert await shadow.nats.read(stream, 1, ">") is None


async def test_a_shadow_stops_at_its_cap_and_is_removed_a_day_after_its_end(bed, model):
    bed.settings = bed.settings.model_copy(update={"takeover_seconds": 0.5})
    client = await bed.start(base())
    await client.rollout.apply(overlay("new"), Stage(shadow=True, usd_per_day=0.03))
    broker, shadow = client.broker, shadows.broker_of(client.broker, "v1")
    for number in range(30):
        assert await reply(client, f"u{number}", "word " * 400)

    async def is_idle():
        progress = await shadow.progress()
        return progress.delivered >= 30 and not (progress.held or progress.waiting)

    await until(is_idle)
    spent = await client.versions.get("v1:shadow")
    assert 0 < spent.usd <= 0.03
    assert sum(word_of(request) == "new" for request in model.requests) < 30

    await client.rollout.rollback()

    async def has_ended():
        return json.loads(await broker.redis.call("HGET", broker.keys.shadows, "v1"))["ended"]

    await until(has_ended)
    await bed.advance(hours=25)

    async def is_gone():
        return not await broker.redis.call("EXISTS", broker.keys.shadows)

    await until(is_gone)
    assert not [k async for k in broker.redis.scan(f"{shadow.settings.namespace}:*")]


async def test_words_put_off_by_a_reviewed_version_are_reviewed_after_its_rollback(bed, model):
    await bed.set_time(datetime(2027, 3, 10, 9, tzinfo=UTC))
    model.script = in_turn(
        call("send_message", text="later", at="2027-03-10T12:00"),
        call("send_message", text="in the digest", urgency="low"),
        say("noted"),
    )
    client = await bed.start(base())
    await client.rollout.apply(overlay("new"), ALL)
    await client.publish("ada", {"kind": "event", "data": 1})
    await bed.settle()
    await client.rollout.rollback()
    await bed.advance(hours=10)
    assert [each.text for each in await waiting(client, 2)] == ["later", "in the digest"]
    assert await texts(bed) == []


async def test_a_feed_shows_no_text_that_waits_for_review(bed):
    client = await bed.start(base(), ALL_ROLES)
    await client.rollout.apply(overlay("new"), ALL)
    async with caller(bed) as http, http.stream("GET", f"{home('ada')}/feed") as response:
        feed = Reader(response)
        await feed.next()
        await write(bed, "ada", "hi")
        [held] = await waiting(client, 1)
        edit = await http.post(f"{home('ada')}/reviews/{held.id}/accept", json={"text": "Hello."})
        assert edit.status_code == 200
        while not (frame := await feed.next()).data:
            pass
    assert (frame.event, frame.data["text"]) == ("message", "Hello.")


async def test_a_shadow_reads_through_the_proxy_and_asks_no_user_to_connect(bed, model):
    async with Mock() as shop:
        agent = base(services=[shop.service(credential=Stored())])

        @agent.tool(tier="read")
        async def look(ctx: Context) -> str:
            return (await ctx.http.get(f"{shop.url}/{ctx.user}")).text

        model.script = lambda request: say("live") if word_of(request) == "old" else signed(request)
        client = await bed.start(agent)
        await client.credentials.set("shop", "the-key-of-ada", user="ada")
        await client.rollout.apply(overlay("new"), Stage(shadow=True))
        for user in ("ada", "bob"):
            await write(bed, user, "use look")
        await shadow_runs(client, 2)
        assert [seen.target for seen in shop.seen] == ["/ada"]
        assert await texts(bed, "bob") == ["live"]


async def test_the_routes_stage_a_version_and_only_for_the_operator(bed):
    bed.settings = bed.settings.model_copy(update={"read_token": "only-for-reading-0123"})
    client = await bed.start(base(), ALL_ROLES)
    async with caller(bed) as http, caller(bed, bed.settings.read_token) as reader:
        body = {"manifest": overlay("new"), "stage": {"users": ["ada"]}}
        assert (await reader.post("/v1/versions", json=body)).status_code == 403
        assert (await http.post("/v1/versions", json=body)).json()["version"] == "v1"
        assert await reply(client, "ada") == "new: hi"
        for wrong, status, cause in [
            ({"manifest": "extends: a.py\ninstructions_file: x.md"}, 400, "manifest:2:1: no file"),
            ({"manifest": overlay("x"), "stage": {"fraction": 10}}, 400, "at most 1"),
            (body | {"manifest": overlay("x", "tools: [{use: 'x:y', tier: read}]")}, 409, "offer"),
        ]:
            answer = await http.post("/v1/versions", json=wrong)
            assert (answer.status_code, cause in answer.json()["error"]) == (status, True)
        staged = await http.post("/v1/rollout/stage", json={"stage": {"fraction": 0.1}})
        assert staged.json()["versions"][1]["stage"] == "1 named and 10% reviewed"
        assert (await http.post("/v1/rollout/promote")).json()["stable"] == "v1"
        assert (await http.post("/v1/rollout/rollback")).json()["stable"] == "base"
        assert (await reader.get("/v1/versions/v1")).json()["manifest"] == overlay("new")
