"""No crash leaves a kept object that nothing refers to."""

import asyncio
from datetime import timedelta

import pytest
from support import kept_objects, keys_of, make_agent, publish_raw, until

from reveil.broker.inboxes import dead
from reveil.broker.storage import litter
from reveil.config.records import DeadLetter

BODY = b"x" * 20_000


async def sweep_after(bed, **time):
    await bed.set_time(await bed.now() + timedelta(**time))
    await litter.sweep(bed.client.broker, keys_of(bed).shard)


async def test_upload_is_swept_unless_its_reference_was_stored_and_then_never_can_be(bed):
    broker = (await bed.start(make_agent(), ["agent"])).broker
    stored, cut_off = [
        await dead.bury(broker, DeadLetter(id, "in", "ada", "", 0, "", BODY)) for id in "ab"
    ]
    assert await broker.transact(stored)
    await sweep_after(bed, minutes=59)
    assert await kept_objects(bed) == 2
    await sweep_after(bed, minutes=2)
    assert await kept_objects(bed) == 1
    assert not await broker.transact(cut_off)
    [letter] = await bed.dead_letters("ada")
    assert await dead.body_of(broker, letter) == BODY


@pytest.mark.parametrize("fault", ["crash", "outage"])
async def test_worker_that_is_cut_off_in_an_upload_leaves_one_copy(bed, monkeypatch, fault):
    broker = (await bed.start(make_agent(), ["agent"])).broker
    put, calls = type(broker.objects).put, []

    async def put_badly(*args, **options):
        calls.append(options)
        if len(calls) == 1 and fault == "outage":
            await sweep_after(bed, hours=2)
        ref = await put(*args, **options)
        if len(calls) == 1 and fault == "crash":
            asyncio.current_task().cancel()
            await asyncio.Event().wait()
        return ref

    monkeypatch.setattr(type(broker.objects), "put", put_badly)
    await publish_raw(bed, "inbox.ada", BODY)
    [letter] = await until(lambda: bed.dead_letters("ada"))
    await sweep_after(bed, hours=2)
    assert (len(calls), await kept_objects(bed)) == (2, 1)
    assert await dead.body_of(broker, letter) == BODY
