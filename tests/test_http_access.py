"""Who may call what, and how much."""

import asyncio
import re
import subprocess
import sys
import time
from types import SimpleNamespace

import jwt
import pytest
from gateways import caller, feed, home
from hypothesis import given, settings
from hypothesis import strategies as st
from support import keys_of, make_agent, write

from reveil import InvalidInputError, OutboundMessage, Schedule
from reveil.actors.gateway.asgi import RefusedError
from reveil.broker.queues import outbox
from reveil.config.names import new_id
from reveil.http import buckets
from reveil.runtime import ALL_ROLES
from reveil.testing import Testbed, call
from reveil.tokens import UserTokens

ADA = home("ada")
READER = "only-for-reading-0123"
USERS_OWN = [
    "attachments",
    "conversation",
    "credentials",
    "events",
    "feed",
    "memory",
    "messages",
    "profile",
    "requests",
    "timers",
]


@pytest.fixture
async def bed(reveil_servers, model):
    """Ada has a request that waits, and a file."""
    model.script = lambda request: call("ask_user", question="Which one?")
    options = {"read_token": READER, "cors_origins": "https://app.example.com", "user_rate": 1000}
    async with Testbed(reveil_servers, **options) as bed:
        await bed.start(make_agent(schedules=[Schedule("0 8 * * *", "Go.", name="x")]), ALL_ROLES)
        await write(bed, "ada", "Hello")
        await bed.settle()
        await bed.client.memory.write("/memories/x", "Ada's own", user="ada")
        yield bed


async def routes(bed):
    """Each route of the schema, filled in with what Ada has."""
    async with caller(bed, "") as http:
        paths = (await http.get("/openapi.json")).json()["paths"]
    (request,) = (await bed.client.requests.page(user="ada")).items
    found = []
    for template, methods in paths.items():
        path = (
            template.replace("{user}", "ada")
            .replace("{step}", "1")
            .replace("requests/{id}", f"requests/{request.id}")
        )
        found += [(method.upper(), re.sub(r"{\w+}", "x", path)) for method in methods]
    assert len(found) > 50
    return found


async def status(http, method, path, **options):
    async with http.stream(method, path, json={"kind": "cancel", "text": "x"}, **options) as answer:
        return answer.status_code


async def test_no_route_serves_a_stranger_or_another_user(bed):
    root, key = bed.client.broker.subjects.root, bed.settings.token
    claims = {"sub": "ada", "aud": root, "exp": time.time() + 600}
    strangers = [
        "",
        key[:-1],
        UserTokens(key, f"{root}-2").mint("ada", 600),
        UserTokens(key, f"other-{root}").mint("ada", 600),
        UserTokens(READER, root).mint("ada", 600),
        jwt.encode(claims, None, "none"),
    ]
    tokens = dict.fromkeys(strangers, 401) | {bed.client.token("bob"): 403}
    walked = await routes(bed)
    for token, expected in tokens.items():
        async with caller(bed, token) as http:
            for method, path in walked:
                answer = await status(http, method, path, params={"user": "bob"})
                assert answer == expected, (method, path)


async def test_a_users_token_opens_only_the_users_own_routes(bed):
    async with caller(bed, bed.client.token("ada")) as http:
        for method, path in await routes(bed):
            is_own = path.startswith(f"{ADA}/") and path.split("/")[4] in USERS_OWN
            assert (await status(http, method, path) != 403) == is_own, (method, path)


async def test_the_query_cannot_name_another_user(bed):
    async with caller(bed, bed.client.token("bob")) as http:
        for part in ("messages", "requests", "timers", "memory"):
            assert (await http.get(f"{home('bob')}/{part}?user=ada")).json()["items"] == []


async def test_the_reader_changes_nothing_and_sees_no_request_token(bed):
    (request,) = await bed.requests("ada")
    secret = request.request.partition("-")[2]
    async with caller(bed, READER) as http, caller(bed) as operator:
        for method, path in [*await routes(bed), ("GET", f"/v1/runs/{request.run}")]:
            if method != "GET" or "/dead-letters/" in path or path.endswith("/export"):
                assert await status(http, method, path) == 403, (method, path)
            elif not path.endswith("/feed"):
                answer = await http.get(path)
                assert answer.status_code != 403 and secret not in answer.text, path
        async with feed(http, after=0) as events:
            assert (await events.through("request"))[-1].data["request"] == ""
        assert secret in (await operator.get(f"{ADA}/messages")).text


async def test_the_reader_sees_no_link_to_connect_a_service(bed):
    broker, link = bed.client.broker, "https://example.com/connect/only-for-ada"
    now = await broker.now()
    words = {"text": f"Connect.\n{link}", "code": "connect", "data": {"link": link}}
    plea = OutboundMessage(id=new_id(now), user="ada", run="", **words)
    await broker.transact(outbox.send(keys_of(bed), plea, now))
    await bed.settle()
    async with caller(bed, READER) as http, caller(bed, bed.client.token("ada")) as ada:
        assert (await ada.get(f"{ADA}/messages")).text.count(link) == 2
        for part in ("messages", "conversation"):
            seen = (await http.get(f"{ADA}/{part}")).text
            assert "Connect." in seen and link not in seen


async def test_a_user_cannot_set_what_is_the_operators(bed):
    profile = {"plan": "pro", "instructions": "", "data": {}, "addresses": {"mail": "b@c.de"}}
    posing = {"source": "slack", "reply_to": 0}
    stream = bed.client.broker.subjects.inbox_stream
    before = await bed.client.broker.nats.last_sequence(stream)
    async with caller(bed, bed.client.token("ada"), bed.url + ADA) as http:
        for field, value in profile.items():
            answer = await http.post("/events", json={"kind": "profile", field: value})
            assert (answer.status_code, field in answer.text) == (403, True)
            assert (await http.patch("/profile", json={field: value})).status_code == 403
        for kind in ("message", "event", "answer"):
            for field, value in posing.items():
                event = {"kind": kind, "text": "Hi", "request": "r", field: value}
                assert (await http.post("/events", json=event)).status_code == 403
    assert await bed.client.broker.nats.last_sequence(stream) == before


async def test_a_user_cannot_use_up_the_id_of_an_event_of_the_operators(bed):
    event = {"kind": "profile", "id": "billing-7"}
    async with caller(bed, bed.client.token("ada"), bed.url + ADA) as http:
        await http.patch("/profile", json=event)
        for locale in ("fr", "de"):
            await http.post("/events", json=event | {"id": "billing-8", "locale": locale})
    await bed.client.publish("ada", event | {"instructions": "No refunds."})
    await bed.client.publish("ada", event | {"id": "billing-8", "timezone": "Asia/Tokyo"})
    await bed.settle()
    found = await bed.client.users.profile("ada")
    assert (found.instructions, found.timezone, found.locale) == ("No refunds.", "Asia/Tokyo", "fr")


async def test_a_misspelt_field_of_a_profile_is_refused(bed):
    async with caller(bed) as http:
        answer = await http.patch(f"{ADA}/profile", json={"timezon": "Europe/Paris"})
    assert (answer.status_code, "timezon" in answer.text) == (400, True)


async def test_a_page_on_a_listed_origin_can_use_it(bed, logs):
    token, page = bed.client.token("ada"), {"Origin": "https://app.example.com"}
    asks = {
        "Access-Control-Request-Method": "PATCH",
        "Access-Control-Request-Headers": "authorization",
    }
    allowed = "access-control-allow-origin"
    async with caller(bed, "") as http:
        assert (await http.options(f"{ADA}/profile", headers=page | asks)).status_code == 204
        other = await http.options(f"{ADA}/profile", headers={"Origin": "https://a.example"} | asks)
        assert allowed not in other.headers
        refused = await http.get(f"{ADA}/profile", params={"token": token}, headers=page)
        assert (refused.status_code, refused.headers[allowed]) == (401, page["Origin"])
        assert (await http.get(f"{ADA}/feed?token={bed.settings.token}")).status_code == 401
        bad = await http.get(f"{ADA}/feed?token={token}&after=x")
        assert (bad.status_code, token in bad.text) == (400, False)
        async with http.stream("GET", f"{ADA}/feed?token={token}", headers=page) as events:
            assert (events.status_code, events.headers[allowed]) == (200, page["Origin"])
    assert token not in str(logs)


async def test_each_caller_has_limits_of_their_own(reveil_servers):
    limits = {"user_rate": 0.1, "user_bytes_per_hour": 1000}
    async with Testbed(reveil_servers, **limits) as bed:
        client = await bed.start(make_agent(), ["gateway"])
        for user in ("ada", "bob"):
            async with caller(bed, client.token(user), bed.url + home(user)) as http:
                first, second = await asyncio.gather(http.get("/timers"), http.get("/timers"))
                refused = max(first, second, key=lambda answer: answer.status_code)
                assert {first.status_code, second.status_code} == {200, 429}
                assert 1 <= int(refused.headers["retry-after"]) <= 10
        with pytest.raises(InvalidInputError, match="86400 seconds"):
            client.token("ada", seconds=86_401)
    async with Testbed(reveil_servers, user_bytes_per_hour=1000) as bed:
        client = await bed.start(make_agent(), ["gateway"])
        async with caller(bed, client.token("ada"), bed.url + ADA) as http:
            answers = [await http.post("/attachments", content=b"x" * 600) for _ in range(2)]
        assert [answer.status_code for answer in answers] == [201, 429]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 3), st.integers(1, 10)), max_size=40))
def test_a_bucket_keeps_its_limit_and_its_word(uses):
    now, taken, bucket = 0.0, 0, buckets.Buckets(10, 10, "requests")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buckets, "time", SimpleNamespace(monotonic=lambda: now))
        for pause, amount in uses:
            now += pause
            try:
                bucket.take("ada", amount)
            except RefusedError as refusal:
                now += int(refusal.headers["retry-after"]) + 1e-6
                bucket.take("ada", amount)
            taken += amount
            assert taken <= 10 + now + 1e-6


async def test_schemathesis_finds_no_server_error(bed, tmp_path):
    # Most requests name a user who exists, or few would get past the 404.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.user" = "ada"\n')
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{bed.url}/openapi.json"]
    command += ["--url", bed.url, "--header", f"Authorization: Bearer {bed.settings.token}"]
    command += ["--checks", "not_a_server_error,response_schema_conformance", "--seed", "1"]
    command += ["--phases", "fuzzing", "--max-examples", "8", "--exclude-path-regex", "/feed$"]
    done = await asyncio.to_thread(
        subprocess.run, command, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    assert int(re.search(r"Tested: (\d+)", done.stdout)[1]) > 50
