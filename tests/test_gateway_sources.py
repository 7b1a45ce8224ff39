"""The gateway role: its start, its webhooks and its pollers."""

import asyncio
import json
import subprocess
import sys
from contextlib import closing

import pytest
from gateways import caller
from support import Gate, make_agent, texts, until

from reveil import ConfigError, Settings, serve
from reveil.actors.gateway.inlet import SourceInlet
from reveil.broker.state.sources import Lease
from reveil.config.errors import FencedOutError
from reveil.config.sources import Poller, UnauthenticError, Webhook
from reveil.local import gateway, ports
from reveil.probes import listen
from reveil.runtime import ALL_ROLES
from reveil.testing import Testbed

HELLO = {"kind": "message", "text": "Hello", "id": 1}


class Door(Webhook):
    name = "door"
    is_open = False
    gate = None

    async def __aenter__(self):
        self.is_open = True

    async def __aexit__(self, *_):
        self.is_open = False

    async def receive(self, request, inlet):
        if request.headers.get("authorization") != "Bearer right":
            raise UnauthenticError("the key is wrong")
        if self.gate:
            await self.gate.hold()
        assert self.is_open
        await inlet.publish("ada", json.loads(request.body), thread=request.query.get("thread", ""))


class Counter(Poller):
    """Counts on from its saved cursor. Its second poll fails."""

    name = "counter"

    def __init__(self):
        self.seen = []
        self.polls = 0

    async def poll(self, inlet):
        self.polls += 1
        if self.polls == 2:
            raise OSError("the service is down")
        self.seen.append(int(await inlet.load("cursor") or 0))
        await inlet.save("cursor", str(self.seen[-1] + 1))
        return 0.02


async def test_a_webhook_stores_once_and_each_failure_has_its_status(reveil_servers, model):
    async def in_pieces():
        for _ in range(3):
            yield b" " * 400

    async with Testbed(reveil_servers, hook_bytes=1000) as bed:
        await bed.start(make_agent(webhooks=[Door()]), ALL_ROLES)
        async with caller(bed, "right") as http:
            answers = [
                await http.post("/hooks/door", json=HELLO),
                await http.post("/hooks/door", json=HELLO),
                await http.post("/hooks/door", json={"kind": "due", "key": "wake"}),
                await http.post("/hooks/door?thread=~job-1", json=HELLO),
                await http.post("/hooks/door", json=HELLO, headers={"Authorization": "wrong"}),
                await http.post("/hooks/window", json=HELLO),
                await http.get("/hooks/door"),
                await http.post("/hooks/door", content=b" " * 1001),
                await http.post("/hooks/door", content=in_pieces()),
                await http.post("/hooks/door", content=b"not JSON, which the source forgot"),
            ]
            assert (await http.get("/readyz")).json()["ok"]
        statuses = [answer.status_code for answer in answers]
        assert statuses == [200, 200, 400, 400, 401, 404, 405, 413, 413, 503]
        assert answers[-1].json() == {"error": "the event may not be stored; send it again"}
        assert await texts(bed) == ["re: Hello"]


async def test_a_request_under_way_finishes_before_its_source_closes(reveil_servers):
    async with Testbed(reveil_servers, stop_seconds=30) as bed:
        (door := Door()).gate = Gate()
        await bed.start(make_agent(webhooks=[door]), ["gateway"])
        async with caller(bed, "right") as http:
            posting = asyncio.create_task(http.post("/hooks/door", json=HELLO))
            await door.gate.reached.wait()
            stopping = asyncio.create_task(bed.stop())

            async def refuses():
                return (await http.get("/hooks/door")).status_code == 503

            await until(refuses)
            door.gate.open.set()
            assert (await posting).status_code == 200
            await stopping


async def test_one_process_polls_and_the_next_goes_on_from_its_cursor(bed):
    first, second = Counter(), Counter()
    own = bed.settings.model_copy(update={"http_port": ports.free_port()})
    async with serve(make_agent(sources=[first]), ["gateway"], own):
        await until(lambda: first.seen)
        await bed.start(make_agent(sources=[second]), ["gateway"])
        await until(lambda: len(first.seen) > 30)
        assert not second.polls
    await until(lambda: second.seen)
    assert first.seen == list(range(len(first.seen)))
    assert second.seen[0] in (first.seen[-1], first.seen[-1] + 1)


async def test_a_poller_that_lost_its_lease_saves_nothing(bed):
    broker = (await bed.start(make_agent(), ())).broker
    old, new = Lease(broker, "mail"), Lease(broker, "mail")
    assert await old.take()
    await broker.redis.call("DEL", broker.keys.turn("poll:mail"))
    assert await new.take()
    with pytest.raises(FencedOutError):
        await SourceInlet(broker, "mail", old).save("cursor", "1")
    assert await SourceInlet(broker, "mail").load("cursor") is None


async def test_headers_without_end_are_cut_off(bed):
    await bed.start(make_agent(), ["gateway"])
    _, writer = await asyncio.open_connection("127.0.0.1", int(bed.url.rpartition(":")[2]))
    with closing(writer), pytest.raises(ConnectionError):
        writer.write(b"GET /healthz HTTP/1.1\r\n")
        for _ in range(30_000):
            writer.write(b"Padding: " + b"a" * 1000 + b"\r\n")
            await writer.drain()


async def test_no_gateway_without_a_token(reveil_servers):
    async with Testbed(reveil_servers, token=None) as bed:
        with pytest.raises(ConfigError, match="set REVEIL_TOKEN"):
            await bed.start(make_agent(), ["gateway"])


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"token": "hush"}, "REVEIL_TOKEN.*16 characters"),
        ({"token": "hush" * 4 + "\n"}, "no space or line break"),
        ({"token": "hush" * 4, "read_token": "hush" * 4}, "REVEIL_READ_TOKEN.*differ"),
        ({"cors_origins": "https://app.example.com/"}, "not an origin"),
    ],
)
def test_unfit_settings_are_refused(values, words):
    with pytest.raises(ConfigError, match=words) as refusal:
        Settings(**values)
    assert "hush" not in str(refusal.value)


def test_up_keeps_its_token_and_leaves_a_taken_port(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gateway, "GATEWAY_PORT", usual := ports.free_port())
    first = gateway.with_local_gateway(Settings())
    with listen("127.0.0.1", usual):
        second = gateway.with_local_gateway(Settings())
    assert first.http_port == usual != second.http_port
    assert first.token == second.token == gateway.find_token()


def test_other_roles_do_not_import_the_http_stack():
    code = "import sys, reveil.runtime, reveil.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "reveil.runtime" in loaded
    assert not {"litestar", "jwt", "reveil.http"} & set(loaded)
