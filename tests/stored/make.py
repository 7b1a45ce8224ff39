"""Writes this release's stored data: `uv run python tests/stored/make.py`, once for a release."""

import asyncio
import json
import os
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from clerk import PROXY_KEY, SECRET, clerk, script, use
from contents import dump_nats, dump_redis

from reveil import Stage
from reveil.testing import MessagesServer, Testbed

NOTES = "/memories/notes.md"


async def write(client, user, text, **fields):
    await client.publish(user, {"kind": "message", "text": text, **fields})


async def live_through(bed):
    """Leave each user in the middle of something."""
    await bed.set_time(datetime(2027, 1, 1, 9, tzinfo=UTC))
    client = await bed.start(clerk([]))

    await client.send("cat", use("memory", command="create", path=NOTES, file_text="In York."))
    await client.send("cat", "My sister keeps marmosets.")
    await bed.advance(minutes=10)  # her session closes
    notes = await client.memory.get(NOTES, user="cat")
    await client.memory.write(NOTES, "In Leeds.", user="cat", revision=notes.revision)
    await client.memory.write("/memories/long.md", "Too long for Redis. " * 201, user="cat")
    await client.credentials.set("shop", SECRET, user="cat")

    await client.rollout.apply(
        "extends: agent.py\ninstructions: 'Trial: be brief.'", Stage(fraction=1)
    )
    await write(client, "fay", "Review me.")
    await bed.settle()
    await client.rollout.stage(Stage(users=["fay"]))

    await client.send("ada", use("pay", euros=40))
    await client.publish("bob", {"kind": "profile", "timezone": "Europe/Paris"})
    await client.send("bob", use("set_timer", note="Call the bank.", in_seconds=7200, remind=True))
    await write(client, "bob", "Once only.", id="m1")
    await client.broker.nats.publish("reveil.clerk.inbox.gus", b"{not JSON")
    await bed.settle()
    await bed.stop()

    calls = []
    await bed.start(clerk(calls, stuck=True), roles=["agent"])  # no dispatcher
    await write(client, "dan", "Not sent yet.")
    await write(client, "eve", use("track", parcel=7))
    await write(client, "hal", use("label", parcel=8))
    async with asyncio.timeout(30):
        while len(calls) < 2 or not (await client.outbox.page(user="dan")).items:
            await asyncio.sleep(0.05)


async def main():
    file = Path(__file__).with_name(f"{version('reveil')}.json")
    if file.exists():
        sys.exit(f"{file} exists, and a release's stored data is never made again")
    async with (
        MessagesServer(script) as model,
        Testbed(namespace="reveil", proxy_keys=PROXY_KEY, stop_seconds=0) as bed,
    ):
        os.environ.update(ANTHROPIC_BASE_URL=model.url, ANTHROPIC_API_KEY="scripted")
        await live_through(bed)
        redis = await dump_redis(bed.settings.redis_url)
        # Redis's dump has not heard of this one, and the stuck runs keep the ack floor below it.
        await write(bed.client, "ivy", "Not taken yet.")
        streams = await dump_nats(bed.settings.nats_url)
    file.write_text(json.dumps({"redis": redis, "nats": streams}, indent=1) + "\n")


asyncio.run(main())
