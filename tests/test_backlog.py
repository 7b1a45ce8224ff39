"""Overflow pages and large dead letters: worked off, and none left in the object store."""

import pytest
from support import kept_objects, make_agent, publish_raw, texts, until, write

from reveil import Drop, Keep
from reveil.broker.storage.objects import StreamObjects
from reveil.config.errors import UnavailableError

LARGE = b"?" * 20_000


async def test_page_is_worked_off_and_removed_even_behind_a_kept_event(bed):
    agent = make_agent(max_batch=2)
    agent.gate(lambda ctx, event: Keep() if event.data == "first" else Drop())
    client = await bed.start(agent)
    await client.agent.suspend()
    for data in ("first", "second", "x" * 70_000, "y" * 70_000):
        await client.publish("ada", {"kind": "event", "data": data})
    await write(bed, "ada", "hello")
    await bed.settle()
    assert await kept_objects(bed)
    await client.agent.resume()
    assert await texts(bed) == ["re: hello"]
    assert not await kept_objects(bed)


async def test_body_stored_for_a_commit_that_is_refused_is_removed(bed, monkeypatch, logs):
    client, put, interrupted = await bed.start(make_agent()), StreamObjects.put, []

    async def put_as_news_comes(self, *args, **options):
        if not interrupted:
            interrupted.append(await client.users.suspend("ada"))
        return await put(self, *args, **options)

    monkeypatch.setattr(StreamObjects, "put", put_as_news_comes)
    await publish_raw(bed, "inbox.ada", LARGE)
    await bed.settle()
    assert len(await bed.dead_letters("ada")) == await kept_objects(bed) == 1
    assert [each["event"] for each in logs].count("letter.dead") == 1


async def test_body_goes_though_whoever_discards_its_letter_is_cut_off(bed, monkeypatch):
    client = await bed.start(make_agent())
    await publish_raw(bed, "inbox.ada", LARGE)
    (letter,) = await until(lambda: bed.dead_letters("ada"))

    async def cut_off(*_):
        raise UnavailableError("cut off")

    with monkeypatch.context() as patch:
        patch.setattr(StreamObjects, "delete", cut_off)
        with pytest.raises(UnavailableError):
            await client.dead_letters.discard(letter.id, user="ada")

    async def is_gone():
        return not await kept_objects(bed)

    await until(is_gone, 8)


async def test_cause_of_a_dead_letter_is_short_whatever_the_event_holds(bed):
    await bed.start(make_agent())
    await publish_raw(bed, "inbox.ada", {"kind": "profile", "timezone": "x" * 100_000})
    (letter,) = await until(lambda: bed.dead_letters("ada"))
    assert "time zone" in letter.cause and len(letter.cause) < 400
