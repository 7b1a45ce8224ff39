"""This release carries on from the data of every release. See docs/contributing.md."""

import json
from pathlib import Path

import pytest
from mocks.service import Mock
from stored.clerk import PROXY_KEY, SECRET, clerk, script
from stored.contents import load

from reveil.testing import Testbed

NOTES = "/memories/notes.md"


@pytest.fixture(params=sorted(Path(__file__).parent.glob("stored/*.json")), ids=lambda f: f.stem)
async def bed(request, model):
    """Servers of its own, which hold a release's data. No role runs yet."""
    model.script = script
    async with Testbed(namespace="reveil", proxy_keys=PROXY_KEY) as bed:
        contents = json.loads(request.param.read_text())
        await load(contents, bed.settings.nats_url, bed.settings.redis_url)
        yield bed


async def said(bed, user):
    await bed.settle()
    return [message.text for message in await bed.messages(user)]


async def test_work_that_was_under_way_carries_on(bed, model, logs):
    calls = []
    client = await bed.start(clerk(calls))

    assert await said(bed, "dan") == ["Base: Not sent yet."]
    assert await said(bed, "ivy") == ["Base: Not taken yet."]
    assert await said(bed, "eve") == ["Base: Parcel 7 is in Leeds."]
    assert (await bed.messages("hal"))[0].code == "outcome_unknown"
    assert calls == [("track", 7)]  # the read is made again, and the write is not
    assert len(model.requests) == 3  # for those three: nothing that was done is done again

    (request,) = await bed.requests("ada")
    reply = await client.answer("ada", request.request, approved=True, timeout=30)
    assert "Paid 40." in reply.text
    assert calls[1:] == [("pay", 40)]

    assert await said(bed, "fay") == []
    (held,) = (await client.reviews.page()).items
    await client.reviews.accept(held.id, user="fay")
    await client.send("fay", "Again.", timeout=30)
    assert await said(bed, "fay") == ["Trial: Review me.", "Trial: Again."]

    (letter,) = (await client.dead_letters.page()).items
    assert (await client.dead_letters.get(letter.id, user="gus")).body == "{not JSON"
    await client.dead_letters.retry(letter.id, user="gus", body='{"kind":"message","text":"Hi."}')
    assert await said(bed, "gus") == ["Base: Hi."]

    before = len(await said(bed, "bob"))
    await client.publish("bob", {"kind": "message", "text": "Once only.", "id": "m1"})
    await bed.advance(hours=1)
    assert len(await said(bed, "bob")) == before
    await bed.advance(hours=21)  # to just after 08:00 in Paris
    timer, brief = (await said(bed, "bob"))[before:]
    assert "Call the bank." in timer
    assert "Write the brief." in brief

    assert [event for event in logs if event["log_level"] == "error"] == []


async def test_what_was_kept_can_be_read_exported_and_erased(bed, model):
    async with Mock() as shop:
        client = await bed.start(clerk([], shop=shop.url))
        await client.send("cat", "!orders {}", timeout=30)
    assert shop.seen[0].headers["Authorization"] == f"Bearer {SECRET}"
    assert any("marmosets" in json.dumps(request) for request in model.requests)

    new, old = (await client.memory.versions(NOTES, user="cat")).items
    assert (new.by, old.by) == ("operator", "run")
    assert (await client.memory.get(NOTES, user="cat")).text == "In Leeds."
    assert (await client.memory.get(NOTES, user="cat", revision=old.revision)).text == "In York."
    long = await client.memory.get("/memories/long.md", user="cat")
    assert long.text == "Too long for Redis. " * 201
    first = (await client.runs.page(user="cat")).items[-1]
    assert "In York." in str(await client.runs.get(first.id, user="cat"))

    async def export():
        return json.loads("".join([piece async for piece in client.privacy.export("cat")]))

    await bed.settle()
    held = await export()
    counts = [len(held[part]) for part in ("sessions", "memory", "runs", "credentials")]
    assert counts == [2, 3, 3, 1]
    assert "marmosets" in json.dumps(held["sessions"][-1])
    assert SECRET not in json.dumps(held)
    await client.privacy.erase("cat")
    assert [part for part, records in (await export()).items() if records] == [
        "format",
        "agent",
        "user",
        "at",
    ]
