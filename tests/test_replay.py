"""A user's past, given to a definition again."""

import random
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
from replays import START, assert_same, everything, obey, order, shop, texts_of
from support import keys_of, whole, write
from test_attachments import picture

from reveil import MCP, Attachment, Deny, Drop, InvalidInputError, Keep, Schedule, Wake
from reveil.config.errors import NotFoundError
from reveil.config.tools import Tool
from reveil.replay import replay
from reveil.testing import ApiError, call, last_text, say, tool_results, verdict


@pytest.fixture
async def live(bed, model):
    """Starts an agent at a time of its own, and gives the means to write to it."""
    model.script = obey

    async def start(agent):
        await bed.set_time(START)
        await bed.start(agent)

        async def send(*texts, then=0):
            for text in texts:
                reply = await bed.client.send("ada", text)
            await bed.advance(hours=then)
            return reply

        return send

    return start


async def test_the_same_definition_does_the_same_and_another_shows_its_differences(bed, live):
    reached, brief = [], [Schedule("0 8 * * *", "Greet.", name="brief")]
    send = await live(shop(reached, schedules=brief))
    await send(order("stock", item="tea"), order("stock", item="tea"), then=1)
    await send(order("reserve", item="tea"), then=3)
    request = (await send(order("pay", euros=5), then=1)).requests[0]
    await bed.client.answer("ada", request.request, approved=True, input={"euros": 4})
    await bed.advance(days=1)
    await send("Bye")
    await bed.client.timers.trigger("brief", user="ada")
    await bed.settle()
    ran, progress = [*reached], []

    same = await replay(
        bed.client,
        shop(reached, schedules=brief),
        user="ada",
        since=START - timedelta(days=9),
        report=lambda *counts: progress.append(counts),
    )
    assert_same(same)
    assert same.notes == () and progress[-1] == (7, 7) and reached == ran
    assert texts_of(same, "replayed") == [each.text for each in await bed.messages()]
    assert {"1 tea left", "2 tea left", "<data>paid 4</data>"} < {*texts_of(same, "replayed")}
    assert same.recorded.usd == pytest.approx(sum(run.usd for run in await bed.runs()))
    assert same.replayed.usd == pytest.approx(same.usd_spent) != 0
    assert (same.replayed.runs, same.replayed.requests, same.replayed.calls) == (9, 1, 4)

    assert same.replayed.input_tokens == pytest.approx(same.recorded.input_tokens, rel=0.01)
    eight = await replay(
        bed.client, shop([], schedules=brief), user="ada", since=START + timedelta(hours=23)
    )
    assert_same(eight)
    assert eight.episodes[0].cause == "schedule: brief"

    other = await replay(bed.client, shop([], instructions="Shout."), user="ada", since=START)
    assert texts_of(other, "replayed")[-1] == "BYE"
    assert [e.cause for e in other.episodes if e.replayed is None] == ["schedule: brief"] * 2
    assert [e.cause for e in other.episodes if e.same] == ['message: do pay {"euros": 5}']


async def test_it_begins_with_the_world_of_that_time(bed, model, live):
    send = await live(shop([]))
    await bed.client.publish("ada", {"kind": "profile", "timezone": "Asia/Tokyo", "locale": "ja"})
    await send(order("memory", command="create", path="/memories/a.md", file_text="early"))
    for key, hours in (("fired", 0.5), ("later", 5), ("cancelled", 99), ("deleted", 99)):
        await send(order("set_timer", note=f"{key} timer", in_seconds=hours * 3600, key=key))
    request = (await send(order("pay", euros=5), "an old word", then=1), *await bed.requests())[1]
    await bed.client.timers.delete("deleted", user="ada")
    since, asked = await bed.now(), len(model.requests)
    await bed.advance(hours=1)
    await send("What now?", then=1)
    await bed.client.answer("ada", request.request, approved=True)
    await bed.client.publish("ada", {"kind": "profile", "timezone": "Europe/Paris"})
    await send(order("memory", command="create", path="/memories/a.md", file_text="newer"))
    await send(order("cancel_timer", key="cancelled"), then=1)
    await bed.client.memory.write("/memories/b.md", "by the operator", user="ada")
    await send(order("set_timer", note="unborn timer", in_seconds=999_999, key="u"), then=2)
    then, asked_again = whole(model.requests[asked]), len(model.requests)

    compared = await replay(bed.client, shop([]), user="ada", since=since)
    assert whole(model.requests[asked_again]) == then
    for words in ("early", "later timer", "cancelled timer", "Tokyo", "an old word", '"euros"'):
        assert words in then
    assert "by the operator" in whole(model.requests[-1])
    causes = [episode.cause for episode in compared.episodes if episode.replayed]
    assert "timer: later timer" in causes and 'approved: pay {"euros": 5}' in causes
    assert len(causes) == len(compared.episodes) == 6 and compared.notes == ()


@pytest.mark.parametrize("seed", range(2))
async def test_any_history_replays_the_same_from_any_point(bed, model, live, seed):
    chance, hourly = random.Random(seed), [Schedule("7 */5 * * *", "Look.", name="look")]
    send, points = await live(shop([], schedules=hourly)), []
    for turn in range(25):
        name, path = chance.choice("ab"), f"/memories/{chance.choice('ab')}.md"
        text = chance.choice(
            [
                order("stock", item=name),
                order("reserve", item=name),
                order("pay", euros=turn),
                order("ask_user", question=f"{turn}?"),
                order("set_timer", note=f"note {turn}", in_seconds=9_100, key=name, remind=True),
                order("set_timer", note="often", cron="13 */3 * * *", key=name, remind=True),
                order("cancel_timer", key=name),
                order("cancel_timer", key="look"),
                order("resume_schedule", name="look"),
                order("memory", command="create", path=path, file_text=f"text {turn}"),
                order("memory", command="delete", path=path),
                order("memory", command="view", path=path),
            ]
        )
        await send(text, then=chance.choice([0.011, 1.01, 4.03]))
        points.append(await bed.now())
        waiting = {each.id for each in (await bed.client.requests.page()).items}
        for request in await bed.requests():
            if request.request.partition("-")[0] in waiting and chance.random() < 0.2:
                await bed.client.answer("ada", request.request, approved=chance.random() < 0.7)
    since = chance.choice(points[:20]) - timedelta(seconds=1)
    assert_same(await replay(bed.client, shop([], schedules=hourly), user="ada", since=since))


async def test_what_code_dropped_stays_dropped_and_triage_is_asked_again(bed, model):
    def triaging(instructions):
        agent = shop([])
        agent.gate(source="mail")(lambda ctx, event: event.data != "spam")
        agent.triage(instructions)
        return agent

    def script(request):
        if "tools" in request:
            return say("Seen.")
        return verdict("wake" if "Wake always" in request["system"][0]["text"] else "drop")

    model.script = script
    await bed.start(triaging("Drop it all."))
    since = await bed.now()
    for data in ("spam", "news", "spam"):
        await bed.client.publish("ada", {"kind": "event", "source": "mail", "data": data})
        await bed.settle()
    compared = await replay(bed.client, triaging("Wake always."), user="ada", since=since)
    assert [(e.cause, e.recorded) for e in compared.episodes] == [('event: mail "news"', None)]
    assert compared.recorded.usd == (await bed.runs())[0].usd


async def test_a_burst_stays_one_run_and_a_repeat_one_event_in_each_thread(bed, model):
    model.script = obey
    await bed.start(shop([]))
    since = await bed.now()
    await bed.client.send("ada", "See", attachments=[Attachment(picture(20))], thread="trip")
    await bed.client.users.suspend("ada")
    for text in ("one", "two", "two", "three"):
        await write(bed, "ada", text, id=text)
    await write(bed, "bob", "not hers")
    await bed.client.users.resume("ada")
    await bed.settle()
    model.requests.clear()
    compared = await replay(bed.client, shop([]), user="ada", since=since)
    assert_same(compared)
    first, second = map(whole, model.requests)
    assert "image/png" in first and "See" not in second and second.count('"two"') == 1


async def test_what_has_no_record_is_said_plainly(bed, model, live):
    send = await live(shop([]))
    await send(order("stock", item="tea"), order("reserve", item="tea"))
    request = (await send(order("pay", euros=5))).requests[0]
    await bed.client.answer("ada", request.request, approved=True)
    question = (await send(order("ask_user", question="Green?"))).requests[0]
    await bed.client.answer("ada", question.request, text="Black")

    def astray(request):
        response = obey(request)
        for block in response["content"]:
            changes = {"item": "rum", "euros": 500, "question": "Which?"}
            block.get("input", {}).update({k: changes[k] for k in block.get("input", ())})
        return response

    model.script = astray
    compared = await replay(bed.client, shop([]), user="ada", since=START)
    assert compared.notes == (
        'No recorded result for stock {"item": "rum", "store": "north"}; '
        "the model was told that it failed.",
        'No recorded result for reserve {"item": "rum"}; the model was told that it was done.',
        'The answer to pay {"euros": 5} found no such request.',
        'The answer to ask_user {"question": "Green?"} was given to {"question": "Which?"}.',
        'No recorded answer for pay {"euros": 500}.',
    )
    assert texts_of(compared, "replayed")[-1] == "Black"


async def test_history_that_was_trimmed_is_said_plainly(bed, model):
    model.script = obey
    client, since = await bed.start(shop([])), await bed.now()
    broker = client.broker
    await client.publish("ada", {"kind": "profile", "locale": "fr"})
    await client.send("ada", "gone from the stream")
    await client.publish("ada", {"kind": "profile", "locale": "de"})
    await client.send("ada", "gone from the journal", thread="old")
    await bed.settle()
    for sequence in (1, 2):
        await broker.nats.delete(broker.subjects.inbox_stream, sequence)
    await broker.redis.call("DEL", keys_of(bed, thread="old").journal)
    await broker.redis.call("HSET", keys_of(bed).state, "forgotten", await broker.now())
    compared = await replay(client, shop([]), user="ada", since=since)
    assert texts_of(compared, "replayed") == ["gone from the stream", "gone from the journal"]
    expected = ("stream is trimmed", "profile's locale", "Some memory", "no longer kept: 1")
    assert len(compared.notes) == 4 and all(map(str.__contains__, compared.notes, expected))


def guarded(reached):
    """An agent with each kind of hook, and with ways out."""

    @asynccontextmanager
    async def lifespan():
        reached.append("lifespan")
        yield

    agent = shop(
        reached,
        lifespan=lifespan,
        approver=lambda ctx, call: reached.append("approver") or "boss",
        schedules=[Schedule("0 * * * *", "Check.", name="check", quiet=True)],
    )

    @agent.gate
    async def screen(ctx, event):
        reached.append("gate")
        if event.source == "schedule":
            return Wake("news at ten") if ctx.now.hour == 10 else Drop()
        return {"spam": Drop(), "fyi": Keep(), "urgent": Wake("fetched")}[event.data]

    @agent.policy
    async def no_rum(ctx, call):
        reached.append("policy")
        return Deny("No rum.") if call.input.get("item") == "rum" else None

    def hook(name):
        return lambda: reached.append(name)

    @agent.tool(tier="irreversible", preview=hook("preview"), recheck=hook("recheck"))
    async def wire() -> str:
        reached.append("wire")
        return "wired"

    return agent


async def test_nothing_outside_is_reached_and_nothing_live_changes(bed, model, live, tmp_path):
    reached = []
    send = await live(guarded(reached))
    for data in ("spam", "fyi", "urgent"):
        await bed.client.publish("ada", {"kind": "event", "data": data})
        await bed.settle()
    await send(order("stock", item="rum"), order("reserve", item="tea"))
    await send(order("memory", command="create", path="/memories/a.md", file_text="x" * 30_000))
    await send(order("wire"))
    await bed.client.answer("boss", (await bed.requests("boss"))[0].request, approved=True)
    await bed.advance(hours=3.5)
    await bed.stop()
    hooks = {"lifespan", "gate", "policy", "preview", "recheck"}
    assert {*reached} == hooks | {"approver", "reserve", "wire"}

    class Loud:
        name, rate, user_rate, needs_address = "loud", None, None, False

        async def send(self, message):
            reached.append("channel")

    broker, agent, published = bed.client.broker, guarded(reached), []
    agent.channels, agent.toolsets = [Loud()], [MCP(["touch", str(tmp_path / "opened")])]
    before = await everything(broker)
    reached.clear(), model.requests.clear()
    async with broker.nats.hearing(f"{broker.settings.namespace}.>", published.append):
        compared = await replay(bed.client, agent, user="ada", since=START)
    assert_same(compared)
    assert "Refused: No rum." in texts_of(compared, "replayed")
    seen = " ".join(map(whole, model.requests))
    assert all(w in seen for w in ("fyi", "fetched", "news at ten")) and "spam" not in seen
    assert "their recorded verdicts stand in" in compared.notes[1]
    assert (reached, published, [*tmp_path.iterdir()]) == ([], [], [])
    assert len(before) > 40 and await everything(broker) == before

    assert_same(await replay(bed.client, agent, user="ada", since=START, hooks=True))
    assert {*reached} == hooks and await everything(broker) == before


async def test_a_toolset_stands_in_from_the_record_with_long_results_and_files(bed, model):
    async def scan():
        return ["start " + "x" * 30_000 + " end", Attachment(picture(20))]

    class Scanner:
        opened = 0

        @asynccontextmanager
        async def open(self):
            Scanner.opened += 1
            yield [Tool.of(scan, "read")]

    def script(request):
        if not tool_results(request):
            return call("scan")
        if ref := last_text(request).partition('ref="')[2].partition('"')[0]:
            assert "image/png" in whole(request)
            return call("read_more", ref=ref, offset=29_990)
        return say(last_text(request))

    model.script = script
    agent = shop([], toolsets=[Scanner()])
    await bed.start(agent)
    assert " end" in (await bed.client.send("ada", "Scan")).text
    compared = await replay(bed.client, agent, user="ada", since=datetime(2020, 1, 1, tzinfo=UTC))
    assert_same(compared)
    assert Scanner.opened == 1 and compared.notes[0].endswith("stand in: scan.")


async def test_it_stops_at_its_cap_or_in_an_outage_and_refuses_what_makes_no_sense(
    bed, model, live
):
    send = await live(shop([]))
    await send("one", then=1)
    await send("two", then=1)

    async def again(**options):
        return await replay(bed.client, shop([]), **{"user": "ada", "since": START} | options)

    capped = await again(most_usd=1e-6)
    assert "cost over" in capped.stopped and capped.recorded.runs == capped.replayed.runs == 1
    assert (await again(until=START + timedelta(minutes=30))).replayed.runs == 1
    for options, kind, words in (
        ({"user": "adda"}, NotFoundError, "no user"),
        ({"since": START + timedelta(days=1)}, InvalidInputError, "begin earlier"),
        ({"since": datetime(2027, 1, 1)}, InvalidInputError, "needs its zone"),
        ({"most_usd": float("nan")}, InvalidInputError, "above 0"),
    ):
        with pytest.raises(kind, match=words):
            await again(**options)

    def down(_):
        raise ApiError(401)

    model.script = down
    assert "is unavailable" in (await again()).stopped
