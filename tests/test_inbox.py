import json

import pytest
from support import (
    Gate,
    claimed,
    in_turn,
    keys_of,
    make_agent,
    outcomes,
    publish_raw,
    texts,
    until,
    whole,
    write,
)

from reveil import InvalidInputError
from reveil.broker.inboxes import dead
from reveil.testing import FunctionModel, call, last_text, say


async def test_event_from_any_nats_client_is_answered_in_the_contracts_shape(bed):
    await bed.start(make_agent())
    nats = bed.client.broker.nats.client
    root = f"{bed.settings.namespace}.helper"
    replies = await nats.subscribe(f"{root}.outbox.ada@example.com")
    runs = await nats.subscribe(f"{root}.runs.ada@example.com")
    event = {"kind": "message", "id": 7, "text": "Move my 3pm", "unknown": "ignored"}
    await nats.publish(f"{root}.inbox.ada@example.com", json.dumps(event).encode())

    message = json.loads((await replies.next_msg(10)).data)
    run = json.loads((await runs.next_msg(10)).data)
    assert message == {
        "kind": "message",
        "id": f"{run['id']}-1",
        "user": "ada@example.com",
        "run": run["id"],
        "text": "re: Move my 3pm",
        "events": ["7"],
    }
    assert run["outcome"] == "message"
    assert 0 < run["usd"] < 0.01


async def test_id_is_taken_once_for_each_user_and_source_for_a_week(bed):
    await bed.start(make_agent(max_batch=1))
    await write(bed, "ada", "first", id=1)
    await write(bed, "ada", "repeat", id="1")
    await write(bed, "ada", "other source", id=1, source="slack")
    await write(bed, "bob", "other user", id=1)
    await bed.settle()
    await write(bed, "ada", "repeat in a thread", "work", id=1)
    await bed.advance(days=7)
    await write(bed, "ada", "fresh", id=2)
    await write(bed, "ada", "repeat a week later", id=1)

    assert await texts(bed) == ["re: first", "re: other source", "re: fresh"]
    assert await texts(bed, "bob") == ["re: other user"]


async def test_same_id_in_many_threads_at_once_is_taken_once(bed):
    await bed.start(make_agent(), roles=())
    for thread in range(20):
        await write(bed, "ada", "once", f"t{thread}", id="same")
    await bed.start(make_agent())
    assert await texts(bed) == ["re: once"]


async def test_burst_becomes_one_run_of_at_most_max_batch(bed):
    agent = make_agent(max_batch=3)
    await bed.start(agent, roles=())
    for n in range(7):
        await write(bed, "ada", f"m{n}", id=n)
    await bed.start(agent)
    await bed.settle()
    assert [run.events for run in await bed.runs()] == [("0", "1", "2"), ("3", "4", "5"), ("6",)]


async def test_settling_window_gathers_typed_messages(bed, model):
    await bed.start(make_agent(settle_seconds=30))
    for word in ("eggs", "rice", "tea"):
        await write(bed, "ada", word)
        await bed.advance(seconds=20)
        assert not model.requests
    await bed.advance(seconds=11)
    assert len(await bed.runs()) == 1
    assert last_text(model.requests[0]).count("\n") >= 3
    assert await texts(bed) == ["re: tea"]


async def test_endless_typing_is_answered_after_five_windows(bed):
    await bed.start(make_agent(settle_seconds=30))
    for n in range(8):
        await write(bed, "ada", f"m{n}")
        await bed.advance(seconds=20)
    assert await texts(bed) == ["re: m7"]


async def test_messages_sent_during_a_tool_call_reach_the_run_once_and_in_order(bed, model):
    agent, gate = make_agent(), Gate()

    @agent.tool(tier="read")
    async def slow() -> str:
        return await gate.hold("done")

    model.script = in_turn(call("slow"), say("noted"))
    await bed.start(agent)
    await write(bed, "ada", "make a list")
    await gate.reached.wait()
    for word in ("eggs", "rice", "tea"):
        await write(bed, "ada", word)
    await claimed(bed)
    gate.open.set()

    assert await outcomes(bed) == ["message"]
    assert last_text(model.requests[1]).splitlines()[-3:] == ["eggs", "rice", "tea"]
    assert whole(model.requests[1]).count("eggs") == 1


async def test_cancel_ends_the_run_after_its_write_and_drops_earlier_messages(bed, model):
    agent, gate = make_agent(max_batch=1), Gate()

    @agent.tool(tier="write")
    async def save() -> str:
        return await gate.hold("saved 42")

    model.script = in_turn(call("save"), say("hello again"))
    await bed.start(agent)
    await write(bed, "ada", "save it")
    await gate.reached.wait()
    await write(bed, "ada", "dropped")
    await publish_raw(bed, "inbox.ada", {"kind": "cancel"})
    await write(bed, "ada", "hello")
    await claimed(bed)
    gate.open.set()

    assert await outcomes(bed) == ["cancelled", "message"]
    assert await texts(bed) == ["hello again"]
    assert "saved 42" in whole(model.requests[1])
    assert "dropped" not in whole(model.requests[1])


@pytest.mark.parametrize("response", [say("too late"), call("save")], ids=["text", "call"])
async def test_cancel_during_a_model_call_stops_what_it_returns(bed, model, response):
    agent, gate, saved = make_agent(), Gate(), []
    agent.tool(tier="write", name="save")(lambda: saved.append(1))
    model.script = in_turn(lambda _: gate.hold(response), say("hi"))
    await bed.start(agent)
    await write(bed, "ada", "go")
    await gate.reached.wait()
    await publish_raw(bed, "inbox.ada", {"kind": "cancel"})
    await claimed(bed)
    gate.open.set()

    assert await outcomes(bed) == ["cancelled"]
    assert (await bed.client.send("ada", "hello")).text == "hi"
    assert await texts(bed) == ["hi"]
    assert not saved


async def test_cancel_does_not_wait_for_a_long_model_call(bed, model):
    gate = Gate()
    model.script = lambda request: gate.hold()
    for _ in range(2):
        await bed.start(make_agent())
    await write(bed, "ada", "go")
    await gate.reached.wait()
    await publish_raw(bed, "inbox.ada", {"kind": "cancel"})
    assert await outcomes(bed) == ["cancelled"]


async def test_profile_and_cancel_call_no_model(bed, model):
    await bed.start(make_agent())
    await publish_raw(bed, "inbox.ada", {"kind": "profile", "timezone": "asia/tokyo"})
    await publish_raw(bed, "inbox.ada", {"kind": "cancel"})
    assert await outcomes(bed) == []
    await bed.client.send("ada", "hi")
    assert len(model.requests) == 1
    assert "(Asia/Tokyo)" in whole(model.requests[0])


async def test_threads_run_side_by_side_with_their_own_transcripts(bed, model):
    gate = Gate()
    model.script = lambda r: gate.hold(say("slow")) if "first" in whole(r) else say("quick")
    await bed.start(make_agent())
    await write(bed, "ada", "first", "a")
    await gate.reached.wait()
    reply = await bed.client.send("ada", "second", thread="b")
    assert (reply.text, reply.messages[0].thread) == ("quick", "b")
    gate.open.set()
    assert await texts(bed) == ["quick", "slow"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "truncated"),
        (b"hello", "malformed"),
        (b'{"kind": "message", "text": "\xff"}', "UTF-8"),
        (b'{"kind": "message", "text": "\\ud800"}', "malformed"),
        (b"[]", "Expected `object`"),
        ({"text": "hi"}, "kind"),
        ({"kind": "letter"}, "letter"),
        ({"kind": "message"}, "text"),
        ({"kind": "message", "text": "  "}, "blank"),
        ({"kind": "message", "text": "hi", "id": "x" * 300}, "$.id"),
        ({"kind": "event", "id": 10**300}, "digits"),
        ({"kind": "profile", "timezone": "Mars/Olympus"}, "Mars/Olympus"),
        ({"kind": "answer", "request": "r", "approved": "true"}, "$.approved"),
        (b'{"kind": "event", "data": ' + b"[" * 100 + b"]" * 100 + b"}", "deeper than 64"),
        (b'{"kind": "event", "data": ' + b"[" * 90_000 + b"]" * 90_000 + b"}", "deeper than 64"),
        (b'{"kind": "event", "data": "' + b"x" * 1_000_000 + b'"}', "the limit is"),
    ],
    ids=range(16),
)
async def test_malformed_event_is_a_dead_letter_and_the_inbox_goes_on(bed, body, cause):
    await bed.start(make_agent())
    await publish_raw(bed, "inbox.ada", body)
    assert (await bed.client.send("ada", "next")).text == "re: next"
    [letter] = await bed.dead_letters("ada")
    assert cause in letter.cause
    kept = await bed.client.broker.objects.get("ada", letter.ref) if letter.ref else letter.body
    assert kept == (body if isinstance(body, bytes) else json.dumps(body).encode())


@pytest.mark.parametrize("user", [b"*", b"a.*", b"x" * 300, b"caf\xe9"], ids=range(4))
async def test_subject_with_no_valid_user_is_a_dead_letter_and_reads_no_inbox(bed, model, user):
    await bed.start(make_agent())
    await bed.client.send("a.da", "private")
    client, body = bed.client.broker.nats.client, b'{"kind": "message", "text": "hi"}'
    subject = bed.client.broker.subjects.root.encode() + b".inbox." + user
    await client._send_command(b"PUB %s %d\r\n%s\r\n" % (subject, len(body), body))
    await client.flush()

    [letter] = await until(lambda: bed.dead_letters(dead.NOBODY))
    assert "user id" in letter.cause
    assert (await bed.client.send("bob", "next")).text == "re: next"
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    "user", ["", "a b", "*", "a.>", "a*b", "a..b", ".a", "a\n", "x" * 257, 7.5]
)
async def test_client_refuses_an_id_that_cannot_be_a_subject(bed, user):
    await bed.start(make_agent(), roles=())
    with pytest.raises(InvalidInputError, match=r"user id|an id is"):
        await write(bed, user, "hi")


@pytest.mark.parametrize(
    "user", ["ada@example.com", "+33:6{1}", "名前", "a/b", "x" * 256], ids=range(5)
)
async def test_unusual_ids_work_as_they_stand(bed, user):
    await bed.start(make_agent())
    assert (await bed.client.send(user, "hi")).messages[0].user == user


async def test_long_backlog_overflows_to_the_object_store_and_comes_back_in_order(bed):
    gate, heard = Gate(), []

    async def script(request):
        heard.extend(line for line in last_text(request).splitlines() if line.startswith("m"))
        return await gate.hold(say("ok"))

    agent = make_agent(model=FunctionModel(script), max_batch=50)
    await bed.start(agent, roles=())
    for n in range(1000):
        await write(bed, "ada", f"m{n}")
    await bed.start(agent)
    await gate.reached.wait()
    await claimed(bed)
    gate.open.set()
    broker = bed.client.broker
    await bed.settle()

    assert heard == [f"m{n}" for n in range(1000)]
    kept = (await broker.nats.api(f"STREAM.INFO.{broker.subjects.kept_stream}"))["state"]
    assert kept["last_seq"] > 0
    assert kept["messages"] == 0


async def test_sleeping_user_holds_no_baton_session_or_wake(bed):
    await bed.start(make_agent())
    await bed.client.send("ada", "hi")
    await bed.advance(minutes=6)
    redis, keys = bed.client.broker.redis, keys_of(bed)
    found = {key.decode() for key in await redis.call("KEYS", f"{bed.settings.namespace}:*ada")}
    assert found == {keys.inbox, keys.state, keys.seen}
    assert set(await redis.call("HKEYS", keys.inbox)) == {b"cursor", b"claims", b"previous"}
    assert not await redis.call("EXISTS", keys.shard.held, keys.shard.due("timers"))


async def test_profile_cannot_grow_without_bound(bed):
    await bed.start(make_agent())
    for prefix in "ab":
        switches = {f"{prefix}{n}": False for n in range(60)}
        await bed.client.publish("ada", {"kind": "profile", "schedules": switches})
    await bed.settle()
    assert "at most 100" in (await bed.dead_letters("ada"))[0].cause
    assert len((await bed.client.users.get("ada")).schedules_off) == 60
