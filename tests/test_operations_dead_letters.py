"""A dead letter is retried once, whoever asks and whatever is stopped."""

import asyncio
import json

import pytest
from support import keys_of, make_agent, outcomes, publish_raw, texts, until, write

from reveil import GiveUpError, InvalidInputError, NotFoundError
from reveil.broker.queues import timers
from reveil.channels import Channel
from reveil.operations.dead_letters import Tally
from reveil.testing import FunctionModel, last_text, say


class Flaky:
    """A model that gives up until it is mended."""

    def __init__(self):
        self.mended, self.heard = False, []

    def reply(self, request):
        if not self.mended:
            raise GiveUpError("broken")
        self.heard += last_text(request).split("</runtime>")[-1].split()
        return say("Noted.")

    def agent(self, **options):
        return make_agent(model=FunctionModel(self.reply), **options)


async def letters(bed, user=None):
    await bed.settle()
    return (await bed.client.dead_letters.page(user=user)).items


async def test_an_event_is_retried_once_though_its_id_was_seen(bed):
    model = Flaky()
    client = await bed.start(model.agent())
    await write(bed, "ada", "eggs", thread="shop", id="m1")
    (letter,) = await letters(bed)
    assert (letter.thread, letter.cause) == ("shop", "model_error: broken")
    await bed.stop()

    operators = (client.dead_letters.retry(letter.id, user="ada") for _ in range(4))
    results = await asyncio.gather(*operators, return_exceptions=True)
    assert [type(result) for result in results].count(NotFoundError) == 3
    # As timer actors do that die after publishing.
    pointer = {
        "kind": "due",
        "key": f"{timers.RETRY}{round(letter.at.timestamp() * 1000)}-{letter.id}",
    }
    for _ in range(2):
        await publish_raw(bed, "thread.shop.ada", pointer)
    model.mended = True
    await bed.start(model.agent())

    assert not await letters(bed)
    assert model.heard == ["eggs"]
    run = (await bed.runs())[-1]
    assert (run.thread, run.events) == ("shop", ("m1",))
    assert not await client.broker.redis.call("EXISTS", keys_of(bed).parcels)


async def test_retrying_all_keeps_the_order_and_ends_though_they_die_again(bed):
    model, words = Flaky(), [f"word{n}" for n in range(8)]
    client = await bed.start(model.agent(), roles=())
    for word in words:
        await write(bed, "ada", word)
    await publish_raw(bed, "inbox.bob", b"{")
    await bed.start(model.agent())
    await bed.settle()

    assert await client.dead_letters.retry_all() == Tally(done=8, kept=1)
    assert len(await letters(bed, "ada")) == 8
    model.mended = True
    assert await client.dead_letters.retry_all(user="ada") == Tally(done=8, kept=0)
    assert [letter.user for letter in await letters(bed)] == ["bob"]
    assert model.heard == words


async def test_a_malformed_event_needs_a_corrected_body(bed):
    client = await bed.start(make_agent())
    await publish_raw(bed, "inbox.ada", b'{"kind": "message", "id": 1, "txt": "\xff' + b"x" * 20000)
    (letter,) = await letters(bed)
    (stored,) = await bed.dead_letters("ada")
    assert '"txt": "\\xffxxx' in (await client.dead_letters.get(letter.id, user="ada")).body
    for body in (None, "", '{"kind": "due", "key": "wake"}'):
        with pytest.raises(InvalidInputError):
            await client.dead_letters.retry(letter.id, user="ada", body=body)

    corrected = {"kind": "message", "id": 1, "text": "hi"}
    await client.dead_letters.retry(letter.id, user="ada", body=json.dumps(corrected))
    await bed.settle()
    await client.publish("ada", corrected)
    assert await texts(bed) == ["re: hi"]
    assert await client.broker.objects.get("ada", stored.ref) is None


async def test_a_corrected_profile_applies_without_a_run(bed):
    client = await bed.start(make_agent())
    await publish_raw(bed, "inbox.ada", {"kind": "profile", "timezone": "Mars/Olympus"})
    (letter,) = await letters(bed)
    body = '{"kind": "profile", "timezone": "Asia/Tokyo"}'
    await client.dead_letters.retry(letter.id, user="ada", body=body)
    assert await outcomes(bed) == []
    assert (await client.users.get("ada")).timezone == "Asia/Tokyo"


async def test_a_message_is_sent_again_once_and_keeps_its_id(bed):
    tries = []

    class Chat(Channel):
        name = "chat"

        async def send(self, message):
            tries.append(message)
            if len(tries) == 1:
                raise GiveUpError("chat not found")

    client = await bed.start(make_agent(channels=[Chat()]))
    await write(bed, "ada", "hi")
    (letter,) = await letters(bed)
    with pytest.raises(InvalidInputError):
        await client.dead_letters.retry(letter.id, user="ada", body="{}")

    tallies = await asyncio.gather(*(client.dead_letters.retry_all() for _ in range(3)))
    assert not await letters(bed)
    assert sum(tally.done for tally in tallies) == 1
    assert tries == [tries[0]] * 2


@pytest.mark.parametrize("was_stored", [False, True])
async def test_a_retry_on_nats_leaves_the_message_in_the_stream_once(bed, monkeypatch, was_stored):
    client = await bed.start(make_agent())
    nats = type(client.broker.nats)
    publish = nats.publish

    async def failing(self, subject, body, **options):
        if was_stored or ".outbox." not in subject:
            await publish(self, subject, body, **options)
        if ".outbox." in subject:
            raise GiveUpError("no confirmation")

    with monkeypatch.context() as patch:
        patch.setattr(nats, "publish", failing)
        await write(bed, "ada", "hi")
        (letter,) = await until(lambda: letters(bed))
    await client.dead_letters.retry(letter.id, user="ada")
    await bed.settle()
    assert [message.id for message in await bed.messages()] == [letter.id]


async def test_discarding_is_for_good_and_only_for_that_user(bed):
    client = await bed.start(make_agent())
    for tail in ("inbox.ada", "inbox.ada", "inbox.bob", "inbox.a*b"):
        await publish_raw(bed, tail, b"?")
    (nobodys,) = await letters(bed, "_")
    with pytest.raises(InvalidInputError, match="names no user"):
        await client.dead_letters.retry(nobodys.id, user="_", body='{"kind": "cancel"}')

    await client.dead_letters.discard(nobodys.id, user="_")
    assert await client.dead_letters.discard_all(user="ada") == Tally(done=2, kept=0)
    assert [letter.user for letter in await letters(bed)] == ["bob"]
    assert (await client.agent.get()).dead_letters == 1
