"""All that Redis and NATS hold, as JSON and back. It uses their own clients, and none of Reveil."""

import base64
import json
import re
from datetime import UTC, datetime, timedelta

import nats
from redis.asyncio import Redis

EPOCH = datetime.fromtimestamp(0, UTC)
READ = {
    "string": ["GET"],
    "hash": ["HGETALL"],
    "list": ["LRANGE", 0, -1],
    "set": ["SMEMBERS"],
    "zset": ["ZRANGE", 0, -1, "WITHSCORES"],
}
WRITE = {"string": "SET", "hash": "HSET", "list": "RPUSH", "set": "SADD", "zset": "ZADD"}
# The rest of a configuration differs between servers' versions.
CONFIG = """name subjects storage retention discard max_age duplicate_window allow_rollup_hdrs
    durable_name ack_policy ack_wait max_deliver max_ack_pending max_waiting""".split()  # noqa: SIM905


async def dump_redis(url):
    """Its time, and each key with its type, its values and the milliseconds that it has left."""
    async with Redis.from_url(url) as redis:
        keys = {}
        for name in sorted(await redis.keys()):
            kind = (await redis.type(name)).decode()
            command, *arguments = READ[kind]
            found = await redis.eval(
                "return redis.call(unpack(ARGV))", 0, command, name, *arguments
            )
            if found and (left := await redis.pttl(name)) != -2:
                values = [found] if kind == "string" else found
                keys[name.decode()] = {kind: [*map(to_json, values)]}
                if left >= 0:
                    keys[name.decode()]["expires_in"] = max(left, 1)
        return {"time": await _now(redis), "keys": keys}


async def dump_nats(url):
    """Each stream, with its messages and its consumers."""
    async with await nats.connect(url) as connection:
        streams = []
        for info in (await _api(connection, "STREAM.LIST"))["streams"]:
            name = info["config"]["name"]
            listed = (await _api(connection, f"CONSUMER.LIST.{name}"))["consumers"]
            consumers = [
                {"config": _portable(each), "acknowledged_to": each["ack_floor"]["stream_seq"]}
                for each in listed
                if "durable_name" in each["config"]
            ]
            last = info["state"]["last_seq"]
            messages = [await _message(connection, name, seq) for seq in range(1, last + 1)]
            streams.append(
                {"config": _portable(info), "consumers": consumers, "messages": messages}
            )
        return streams


async def load(contents, nats_url, redis_url):
    """Fill empty servers, as if the contents had been dumped a moment ago."""
    moved = await _load_nats(contents["nats"], nats_url)

    def restamped(value):
        return re.sub(rb"(?<!\d)\d{16}(?!\d)", lambda at: moved.get(at[0], at[0]), from_json(value))

    async with Redis.from_url(redis_url) as redis:
        passed = await _now(redis) - contents["redis"]["time"]
        for name, key in contents["redis"]["keys"].items():
            (kind,) = key.keys() & WRITE
            values = [*map(restamped, key[kind])]
            if name.endswith("}:clock"):  # what the namespace adds to Redis's time
                values = [int(values[0]) - passed]
            await redis.execute_command(WRITE[kind], name, *values[:: -1 if kind == "zset" else 1])
            if "expires_in" in key:
                await redis.pexpire(name, key["expires_in"])


async def _load_nats(streams, url):
    """NATS stamps each message anew. Returns the new times by the old, which Redis holds too."""
    moved = {}
    async with await nats.connect(url) as connection:
        for stream in streams:
            name = stream["config"]["name"]
            await _api(connection, f"STREAM.CREATE.{name}", stream["config"])
            for seq, old in enumerate(stream["messages"], 1):
                subject, data = old["subject"], from_json(old["data"])
                await connection.jetstream().publish(subject, data, headers=old["headers"] or None)
                new = await _message(connection, name, seq)
                assert new == old | {"micros": new["micros"]}
                moved[b"%d" % old["micros"]] = b"%d" % new["micros"]
            for consumer in stream["consumers"]:
                # What a dead worker held is delivered again, as it would be after its ack wait.
                start = consumer["acknowledged_to"] + 1
                config = consumer["config"]
                config = config | {"deliver_policy": "by_start_sequence", "opt_start_seq": start}
                call = f"CONSUMER.DURABLE.CREATE.{name}.{config['durable_name']}"
                await _api(connection, call, {"stream_name": name, "config": config})
    return moved


async def _message(connection, stream, seq):
    message = (await _api(connection, f"STREAM.MSG.GET.{stream}", {"seq": seq}))["message"]
    lines = base64.b64decode(message.get("hdrs", "")).decode().split("\r\n")[1:]
    return {
        "subject": message["subject"],
        "micros": (datetime.fromisoformat(message["time"]) - EPOCH) // timedelta(microseconds=1),
        "headers": dict(line.split(": ", 1) for line in lines if line),
        "data": to_json(base64.b64decode(message.get("data", ""))),
    }


async def _api(connection, call, body=None):
    request = json.dumps(body).encode() if body else b""
    reply = json.loads((await connection.request(f"$JS.API.{call}", request, timeout=20)).data)
    assert "error" not in reply, (call, reply)
    return reply


def _portable(info):
    return {field: info["config"][field] for field in CONFIG if field in info["config"]}


async def _now(redis):
    seconds, micros = await redis.time()
    return seconds * 1000 + micros // 1000


def to_json(value):
    if b"\0" not in value and (text := value.decode(errors="replace")).encode() == value:
        return text
    return {"base64": base64.b64encode(value).decode()}


def from_json(value):
    return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"])
