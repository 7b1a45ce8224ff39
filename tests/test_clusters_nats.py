"""A JetStream cluster, and streams that an operator has changed."""

import asyncio

import pytest
from clusters import nats_cluster, running
from support import Gate, make_agent, texts, until, write

from reveil import ConfigError
from reveil.broker.broker import connect_servers
from reveil.broker.servers.streams import stream_names
from reveil.testing import Testbed, last_text, say


async def test_cluster_starts_late_and_loses_its_leader(reveil_servers, model, tmp_path, logs):
    gate = Gate()

    async def script(request):
        text = last_text(request).splitlines()[-1]
        return await gate.hold(say(text)) if text == "held" else say(text)

    model.script = script
    members = nats_cluster(tmp_path)
    urls = ",".join(member.url for member in members)
    async with Testbed(reveil_servers, nats_url=urls, takeover_seconds=2) as bed:
        starting = asyncio.create_task(bed.start(make_agent(max_batch=1)))
        await until(lambda: any(event["event"] == "server.unavailable" for event in logs))
        with running(*members):
            broker = (await starting).broker
            nats, names = broker.nats, broker.subjects
            for name in stream_names(names):
                assert (await nats.api(f"STREAM.INFO.{name}"))["config"]["num_replicas"] == 3
            consumer = await nats.api(f"CONSUMER.INFO.{names.inbox_stream}.{names.consumer}")
            assert len(consumer["cluster"]["replicas"]) == 2
            await write(bed, "ada", "held")
            await gate.reached.wait()

            async def leader():
                return (await nats.api(f"STREAM.INFO.{names.inbox_stream}"))["cluster"]["leader"]

            lost = await leader()
            members[int(lost[1])].kill()
            gate.open.set()
            async with connect_servers(bed.settings, None) as patient:
                for n in range(5):
                    for user in ("ada", "bob"):
                        event = b'{"kind": "message", "id": %d, "text": "m%d"}' % (n, n)
                        await patient.nats.publish(f"{names.root}.inbox.{user}", event)
                await patient.nats.last_sequence(names.outbox_stream)
                await patient.nats.api(f"CONSUMER.INFO.{names.inbox_stream}.{names.consumer}")

            later = [f"m{n}" for n in range(5)]
            assert await texts(bed) == ["held", *later]
            assert await texts(bed, "bob") == later
            assert await leader() != lost
            await bed.stop()


async def change_inbox(bed, **changes):
    broker = bed.client.broker
    name = broker.subjects.inbox_stream
    config = (await broker.nats.api(f"STREAM.INFO.{name}"))["config"]
    return (await broker.nats.api(f"STREAM.UPDATE.{name}", config | changes))["config"]


async def test_limits_stay_and_settings_that_lose_events_are_corrected(bed):
    await bed.start(make_agent(), roles=())
    limits = {"max_bytes": 1 << 20, "max_msgs": 500, "max_msgs_per_subject": 2}
    await change_inbox(bed, **limits, discard="old", max_age=300 * 10**9, allow_rollup_hdrs=True)
    await bed.start(make_agent(), roles=())

    config = await change_inbox(bed)
    assert config | limits | {"discard": "new", "max_age": 0, "allow_rollup_hdrs": False} == config
    await write(bed, "ada", "one")
    await write(bed, "ada", "two")
    with pytest.raises(Exception, match="maximum messages per subject"):
        await write(bed, "ada", "three")


@pytest.mark.parametrize(
    ("field", "value"), [("storage", "memory"), ("retention", "workqueue"), ("deny_delete", True)]
)
async def test_stream_that_cannot_be_corrected_is_refused(bed, field, value):
    name = f"{bed.settings.namespace}__helper__inbox"
    async with connect_servers(bed.settings, 5) as servers:
        await servers.nats.api(f"STREAM.CREATE.{name}", {"name": name, field: value})
    with pytest.raises(ConfigError, match=f"has {field}={value}"):
        await bed.start(make_agent())


async def test_more_replicas_than_servers_names_the_setting(reveil_servers):
    async with Testbed(reveil_servers, nats_replicas=3) as bed:
        with pytest.raises(ConfigError, match="needs 3 servers, or set REVEIL_NATS_REPLICAS"):
            await bed.start(make_agent())
