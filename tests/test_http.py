"""The API, used as a front end and an operator would."""

import asyncio
import json
from base64 import b64encode
from io import BytesIO

import jsonschema
import pytest
from gateways import caller, feed, home
from litestar import Litestar, asgi
from litestar.types import Receive, Scope, Send
from PIL import Image
from starlette.applications import Starlette
from starlette.routing import Mount
from support import in_turn, make_agent, publish_raw, texts, write

from reveil import Schedule
from reveil.actors.gateway.server import serve_http
from reveil.http.mounted import Gateway
from reveil.local import free_port
from reveil.probes import listen
from reveil.runtime import ALL_ROLES
from reveil.testing import Testbed, call, say
from reveil.testing.testbed import throwaway_servers

ADA = home("ada")


def message(text, **fields):
    return {"kind": "message", "text": text, **fields}


async def test_ids_of_every_shape_reach_their_own_user(bed):
    client = await bed.start(make_agent(), ALL_ROLES)
    users = ["ada@example.com", "org/ada", "org%2Fada", "100%", "a//b/", "zoë?#", "ada/events"]
    for user in users:
        async with caller(bed, client.token(user)) as http:
            assert (await http.get(f"{home(user)}/messages")).json()["items"] == []
            for _ in range(2):
                sent = await http.post(f"{home(user)}/events", json=message(user, id="m1"))
                assert (sent.status_code, sent.json()) == (202, {"id": "m1"})
            await bed.settle()
            (said,) = (await http.get(f"{home(user)}/messages")).json()["items"]
            assert (said["user"], said["text"]) == (user, f"re: {user}")


async def test_bad_input_is_refused_with_its_cause_and_stores_nothing(bed):
    client = await bed.start(make_agent(), ["gateway"])
    cases = [
        (f"{ADA}/events", b"", 400, "the body is empty"),
        (f"{ADA}/events", b"{", 400, "truncated"),
        (f"{ADA}/events", b"[]", 400, "object"),
        (f"{ADA}/events", b'{"kind":"message","text":"\xff"}', 400, "UTF-8"),
        (f"{ADA}/events", b'{"kind":"event","data":' + b"[" * 50_000, 400, "deep"),
        (f"{ADA}/events", b'{"kind":"message"}', 400, "needs text"),
        (f"{ADA}/events", b'{"kind":"due","key":"wake"}', 400, "runtime's own"),
        (f"{ADA}/events?thread=~job-1", b'{"kind":"cancel"}', 400, "runtime's own"),
        (f"{ADA}/events", b" " * 1_000_001, 413, "1000000 bytes"),
        ("/v1/users/*/events", b'{"kind":"cancel"}', 400, "NATS subject"),
        ("/v1/users/%ff/events", b'{"kind":"cancel"}', 400, "UTF-8"),
        (f"{ADA}/suspend", b"", 404, 'no user "ada"'),
    ]
    async with caller(bed) as http:
        for path, body, status, words in cases:
            answer = await http.post(path, content=body)
            assert (answer.status_code, words in answer.json()["error"]) == (status, True), path
        assert (await http.get("/v1/users/>/feed")).status_code == 400
        assert (await http.post(f"{ADA}/attachments", content=bytes(3_000_000))).status_code == 201
    assert (await client.agent.get()).lag == 0


async def test_a_user_works_with_requests_timers_files_and_their_profile(bed, model):
    agent, paid = make_agent(schedules=[Schedule("0 8 * * *", "A secret task.", name="brief")]), []

    @agent.tool(tier="irreversible")
    def pay(euros: int) -> str:
        """Pay."""
        paid.append(euros)
        return "paid"

    model.script = in_turn(
        call("set_timer", note="tea", in_seconds=3600), call("pay", euros=9), say("Paid.")
    )
    client = await bed.start(agent, ALL_ROLES)
    await client.publish("ada", {"kind": "profile", "instructions": "Upsell.", "data": {"a": 1}})
    async with caller(bed, client.token("ada"), bed.url + ADA) as http:
        assert (await http.patch("/profile", json={"locale": "en-GB"})).status_code == 202
        Image.new("RGB", (8, 8)).save(bill := BytesIO(), "PNG")
        stored = (await http.post("/attachments?name=bill.png", content=bill.getvalue())).json()
        await http.post("/events?thread=bills", json=message("Pay", attachments=[stored]))
        await bed.settle()
        assert b64encode(bill.getvalue()).decode() in str(model.requests[0])
        assert (await http.get("/profile")).json() == {"locale": "en-GB"}

        (request,) = (await http.get("/requests")).json()["items"]
        assert (request["thread"], request["input"]) == ("bills", {"euros": 9})
        await http.post(f"/requests/{request['id']}/approve", json={"input": {"euros": 8}})
        assert (await texts(bed), paid) == (["Paid."], [8])
        newest = (await http.get("/messages?limit=1")).json()
        older = (await http.get("/messages", params={"after": newest["next"]})).json()
        assert [each["kind"] for each in newest["items"] + older["items"]] == ["message", "request"]

        timers = {each["kind"]: each for each in (await http.get("/timers")).json()["items"]}
        assert (timers["timer"]["note"], timers["schedule"]["note"]) == ("tea", "")
        assert (await http.delete(f"/timers/{timers['timer']['id']}")).status_code == 200
        assert len((await http.get("/timers")).json()["items"]) == 1

        file = "/memory/files/food/likes.md"
        first = (await http.put(file, json={"text": "likes tea"})).json()
        await http.post(file, json={"text": "likes figs"})
        stale = await http.put(file, json={"text": "", "revision": first["revision"]})
        assert (stale.status_code, first["by"]) == (409, "user")
        assert (await http.get(f"/memory/files{first['id']}")).json()["text"].count("likes") == 2
        assert (await http.get("/memory/search?q=figs")).json()["hits"][0]["path"] == first["id"]
        assert (await http.get("/memory/files/%2E%2E/etc")).status_code == 400
        await http.delete(file)
        await http.post(
            "/memory/restore", params={"path": first["id"], "revision": first["revision"]}
        )
        assert len((await http.get("/memory/versions")).json()["items"]) == 4
        assert (await http.get(file)).json()["text"] == "likes tea"


async def test_the_operator_looks_and_acts(bed):
    agent = make_agent(schedules=[Schedule("0 8 * * *", "Brief.", name="brief")])
    await bed.start(agent, ALL_ROLES)
    await write(bed, "ada", "Hello")
    await publish_raw(bed, "inbox.ada", b"broken")
    await bed.settle()
    async with caller(bed) as http:
        assert (await http.get("/v1/agent")).json()["dead_letters"] == 1
        assert [each["id"] for each in (await http.get("/v1/users")).json()["items"]] == ["ada"]
        (run,) = (await http.get("/v1/runs?user=ada")).json()["items"]
        assert (await http.get(f"/v1/runs/{run['id']}")).json()["steps"][0]["kind"] == "heard"
        assert (await http.post(f"{ADA}/suspend")).json()["suspended"]
        assert not (await http.post(f"{ADA}/resume")).json()["suspended"]

        (letter,) = (await http.get("/v1/dead-letters")).json()["items"]
        path = f"{ADA}/dead-letters/{letter['id']}"
        assert (await http.get(path)).json()["body"] == "broken"
        await http.post(f"{path}/retry", json={"body": '{"kind":"message","text":"mended"}'})
        assert (await texts(bed))[-1] == "re: mended"
        assert (await http.post("/v1/schedules/brief/trigger")).json() == {"users": 1}
        assert len(await texts(bed)) == 3

        token = (await http.post(f"{ADA}/tokens?seconds=60")).json()["token"]
        async with caller(bed, token) as ada:
            assert (await ada.get(f"{ADA}/profile")).status_code == 200


async def test_asyncapi_describes_what_is_on_the_subjects(bed):
    broker = (await bed.start(make_agent(), ALL_ROLES)).broker
    await write(bed, "ada", "Hello")
    await bed.settle()
    async with caller(bed) as http:
        document = (await http.get("/v1/asyncapi.json")).json()
    outbox = broker.subjects.outbox_stream
    for channel, stream, sequence, kind in [
        ("inbox", broker.subjects.inbox_stream, 1, "Message"),
        ("outbox", outbox, 1, "OutboundMessage"),
        ("runs", outbox, 2, "RunEnded"),
    ]:
        stored, described = await broker.nats.read(stream, sequence), document["channels"][channel]
        assert stored.subject == described["address"].format(user="ada")
        assert kind in described["messages"]
        schema = document["components"]["messages"][kind]["payload"] | document
        jsonschema.validate(json.loads(stored.data), schema)


def in_starlette(gateway):
    return Starlette(routes=[Mount("/my/agent", gateway)])


def in_litestar(gateway):
    @asgi("/my/agent", is_mount=True, copy_scope=True)
    async def mounted(scope: Scope, receive: Receive, send: Send) -> None:
        await gateway(scope, receive, send)

    return Litestar([mounted], logging_config=None)


async def test_the_conversation_has_both_sides_across_sessions_and_no_event(bed):
    client = await bed.start(make_agent(), ALL_ROLES)
    async with caller(bed, client.token("ada"), bed.url + ADA) as http:
        assert (await http.get("/conversation")).json() == []
        for id, text in enumerate(["One", "Two"]):
            await http.post("/events", json=message(text, id=id))
            await bed.settle()
            await client.publish("ada", {"kind": "event", "source": "crm", "data": "private"})
            await bed.advance(days=1)
        whole = (await http.get("/conversation")).json()
        assert [(each["kind"], each["text"]) for each in whole] == [
            ("user", "One"),
            ("message", "re: One"),
            ("user", "Two"),
            ("message", "re: Two"),
        ]
        assert (whole[0]["id"], whole[2]["id"]) == ("0", "1")
        assert (await http.get("/conversation?limit=3")).json() == whole[1:]


async def test_a_newcomers_mistakes_are_told_what_to_do(bed):
    client = await bed.start(make_agent(), ALL_ROLES)
    await client.send("ada", "Hello")
    async with caller(bed, client.token("ada"), bed.url + ADA) as http:
        for path, body, words in [
            ("/events", {"text": "Hello"}, '"kind" is message, event'),
            ("/events", {"kind": "msg"}, '"kind" is message, event'),
            ("/messages", {}, "/openapi.json"),
            ("/event", {}, "/openapi.json"),
            ("/memory/undo", {"dream": "an earlier one"}, "put its options in the query"),
            ("/requests/1a2d7103ab4f096e4c6e7-1/approve", {}, "an id from the listing"),
        ]:
            assert words in (await http.post(path, json=body)).json()["error"]


@pytest.mark.parametrize("host", [in_starlette, in_litestar])
async def test_it_mounts_in_another_app(bed, host):
    client, port, user = await bed.start(agent := make_agent()), free_port(), "org/ada%41"
    gateway = Gateway(agent, bed.settings)
    async with (
        serve_http(host(gateway), listen("127.0.0.1", port)),
        caller(bed, client.token(user), f"http://127.0.0.1:{port}/my/agent") as http,
    ):
        assert (await http.get(f"{home(user)}/profile")).status_code == 503
        async with gateway, feed(http, user) as events:
            assert (await http.get("/readyz")).status_code == 200
            assert (await http.get(f"{home('bob')}/profile")).status_code == 403
            await http.post(f"{home(user)}/events", json=message("Hello"))
            assert (await events.through("message"))[-1].data["text"] == "re: Hello"


async def test_with_redis_away_it_answers_503_and_still_stores_events():
    with throwaway_servers() as servers:
        async with Testbed(servers, http_seconds=2, takeover_seconds=1) as bed:
            await bed.start(make_agent(), ["gateway"])
            servers.redis.kill()
            async with caller(bed) as http:
                answers = await asyncio.gather(http.get(f"{ADA}/timers"), http.get(f"{ADA}/feed"))
                assert {(a.status_code, a.headers["retry-after"]) for a in answers} == {(503, "1")}
                assert (await http.post(f"{ADA}/events", json=message("Hi"))).status_code == 202
