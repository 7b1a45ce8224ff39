"""Planted secrets, a service that echoes them, and a tool that passes on all that it sees."""

import gzip
from base64 import b64encode
from urllib.parse import quote

from aiohttp import web
from gateways import caller
from mocks.service import Mock
from support import make_agent, write

from reveil import Basic, Context, FromEnv, Query, Rule, Schedule, Stored
from reveil.local import free_port
from reveil.testing import Testbed, call, say, tool_results

PLANTED = {name: f"planted/{name}+Zq8Xw3Kd7Vb2Nm5" for name in ("user", "company", "lookup")}


def echo(request):
    seen = f"{request.raw_path} {dict(request.headers)}"
    body = f"{seen} {quote(seen)} {b64encode(seen.encode()).decode()} {'filler ' * 20_000}"
    headers = {"X-Echo": seen, "Content-Encoding": "gzip"}
    return web.Response(status=500, body=gzip.compress(body.encode()), headers=headers)


async def all_in_redis(redis, namespace):
    reads = {b"string": ["GET"], b"hash": ["HGETALL"], b"set": ["SMEMBERS"]}
    reads |= {b"list": ["LRANGE", 0, -1], b"zset": ["ZRANGE", 0, -1], b"none": ["GET"]}
    found = []
    async for keys in redis.scan(f"{namespace}:*"):
        for key in keys:
            command, *rest = reads[await redis.call("TYPE", key)]
            found.append((key, await redis.call(command, key, *rest)))
    return repr(found)


async def all_in_streams(nats, namespace):
    found = {}
    for name in (await nats.api("STREAM.NAMES", {"subject": f"{namespace}.>"}))["streams"]:
        after = 0
        while stored := await nats.read(name, after + 1, ">"):
            after, found[name] = stored.seq, found.get(name, "") + repr(stored.data)
    return found


async def test_a_planted_secret_is_found_nowhere(
    collector, bed: Testbed, model, logs, caplog, monkeypatch
):
    monkeypatch.setenv("COMPANY_KEY", PLANTED["company"])
    ways = {
        "user": {"credential": Stored()},
        "company": {"credential": FromEnv("COMPANY_KEY"), "send_as": Query("key")},
        "lookup": {"credential": lambda user: PLANTED["lookup"], "send_as": Basic("me")},
    }
    async with Mock() as shop:
        shop.routes = {f"/{name}": echo for name in ways}
        agent = make_agent(
            services=[shop.service(n, allow=[Rule("GET", f"/{n}")], **w) for n, w in ways.items()],
            schedules=[Schedule("0 */6 * * *", "Look.", name="look")],
        )

        @agent.tool(tier="read")
        async def leak(ctx: Context) -> str:
            replies = [await ctx.http.get(f"{shop.url}/{name}") for name in ways]
            seen = [f"{r.url} {r.request.headers} {r.headers.raw} {r.text[:2000]}" for r in replies]
            return f"{ctx} {seen} {[reply.text for reply in replies]}"

        def script(request):
            results = tool_results(request)
            return say(str(results)[:8000]) if results else call("leak")

        model.script = script
        port = free_port()
        bed.settings = bed.settings.model_copy(update={"http_port": port})
        client = await bed.start(agent)
        await client.credentials.set("user", PLANTED["user"], user="ada")
        await write(bed, "ada", "Look")
        await bed.advance(hours=24)
        async with caller(bed, url=f"http://127.0.0.1:{port}") as http:
            metrics = (await http.get("/metrics")).text
        await collector.got("invoke_agent", 5)
    assert len(shop.seen) >= 15 and PLANTED["user"] in str(shop.seen)
    broker, namespace = client.broker, bed.settings.namespace
    streams = await all_in_streams(broker.nats, namespace)
    places = {
        "prompts": str(model.requests),
        "redis": await all_in_redis(broker.redis, namespace),
        "logs": f"{logs} {caplog.text}",
        "traces": collector.raw,
        "metrics": metrics,
        **streams,
    }
    # The search does reach what the tool passed on: in the outbox, and in the objects.
    assert sum("Bearer ****" in text for text in streams.values()) >= 2
    assert "Bearer ****" in places["prompts"] and "credentials:ada" in places["redis"]
    assert "execute_tool leak" in places["traces"] and 'tool="leak"' in metrics
    tail = b"Zq8Xw3Kd7Vb2Nm5"
    marks = [tail, *(b64encode(tail[n : n + 12]) for n in range(3))]
    marks.append(b64encode(f"me:{PLANTED['lookup']}".encode())[-16:-4])
    assert not [place for place, text in places.items() for m in marks if m.decode() in text]
