"""NATS subjects of the developer's own, as sources."""

import json
import os

import nats.errors
import pytest
from mocks.peers import start_listening
from support import make_agent, until

from reveil import ConfigError
from reveil.sources import Subject


@pytest.fixture
async def shop(bed):
    """Another application on the same NATS, whose subjects start with `word`."""

    class Shop:
        word = f"shop{os.urandom(4).hex()}"

        async def keep(self, *subjects, **options):
            subjects = [f"{self.word}.{subject}" for subject in subjects]
            await self.connection.jetstream().add_stream(
                name=self.word, subjects=subjects, **options
            )

        async def tell(self, tail, body, **options):
            raw = body if isinstance(body, bytes) else json.dumps(body).encode()
            await self.connection.publish(f"{self.word}.{tail}", raw, **options)
            await self.connection.flush()

        def source(self, tail="*.shipped", **options):
            options = {"user": lambda subject, body: subject.split(".")[1]} | options
            return Subject(f"{self.word}.{tail}", **options)

    async with await nats.connect(bed.settings.nats_url) as Shop.connection:
        yield Shop()


async def bodies(bed, taken, count):
    await until(lambda: len(taken) >= count)
    await bed.settle()
    return [event.data["body"] for _, event in taken]


async def two_gateways(bed, source):
    taken = await start_listening(bed, sources=[source])
    await bed.start(make_agent(sources=[source]), ["gateway"])
    return taken


async def test_stream_gives_each_new_message_once_and_in_order_through_a_restart(bed, shop):
    await shop.keep(">")
    await shop.tell("ada.shipped", "from before")
    await two_gateways(bed, source := shop.source(in_order=True))
    await bed.stop()
    for number in range(30):
        await shop.tell("ada.shipped", number)
        await shop.tell("ada.paid", "another subject")
    taken = await two_gateways(bed, source)
    assert await bodies(bed, taken, 30) == list(range(30))
    assert {(user, event.source) for user, event in taken} == {("ada", shop.word)}


async def test_message_that_comes_again_is_taken_once(bed, shop):
    await shop.keep(">")
    source, tries = shop.source(), []
    take = source.take

    async def take_and_fail_once(*message):
        await take(*message)
        tries.append(message)
        assert len(tries) > 1, "cut off before the acknowledgement"

    source.take = take_and_fail_once
    taken = await start_listening(bed, sources=[source])
    await shop.tell("ada.shipped", 1)
    await until(lambda: len(tries) == 2)
    assert await bodies(bed, taken, 1) == [1]


async def test_message_for_which_the_function_fails_waits_and_holds_up_no_other(bed, shop):
    await shop.keep(">")
    owners = {2: "bob"}
    taken = await start_listening(bed, sources=[shop.source(user=lambda _, order: owners[order])])
    for order in (1, 2):
        await shop.tell("eu.shipped", order)
    assert await bodies(bed, taken, 1) == [2]
    owners[1] = "ada"
    assert await bodies(bed, taken, 2) == [2, 1]


async def test_changed_subject_is_followed_in_place_of_the_old_one(bed, shop):
    await shop.keep(">")
    await start_listening(bed, sources=[shop.source()])
    await bed.stop()
    taken = await start_listening(bed, sources=[shop.source("*.paid")])
    for step in ("shipped", "paid"):
        await shop.tell(f"ada.{step}", step)
    assert await bodies(bed, taken, 1) == ["paid"]


async def test_subject_with_no_stream_is_refused_unless_lossy_and_is_then_not_doubled(bed, shop):
    with pytest.raises(ConfigError, match="no stream holds"):
        await bed.start(make_agent(sources=[shop.source()]), ["gateway"])
    taken = await two_gateways(bed, shop.source(lossy=True))
    await shop.tell("ada.shipped", b"not JSON \xff", headers={"content-type": "application/json"})
    with pytest.raises(nats.errors.TimeoutError):  # the subject's own service is the one to answer
        await shop.connection.request(f"{shop.word}.ada.shipped", b"0", timeout=0.2)
    for number in range(1, 10):
        await shop.tell("ada.shipped", number)
    assert sorted(map(str, await bodies(bed, taken, 11))) == [*"0123456789", "not JSON \ufffd"]


@pytest.mark.parametrize(
    ("held", "options", "cause"),
    [(">", {"retention": "workqueue"}, "work queue"), ("eu.*", {}, "only a part")],
)
async def test_stream_that_cannot_be_followed_safely_is_refused(bed, shop, held, options, cause):
    await shop.keep(held, **options)
    with pytest.raises(ConfigError, match=cause):
        await bed.start(make_agent(sources=[shop.source()]), ["gateway"])


async def test_subject_that_would_match_the_agents_own_is_refused(bed):
    for subject in (">", "*.helper.>", f"{bed.settings.namespace}.helper.runs.>"):
        source = Subject(subject, user=lambda *_: "ada", name="all")
        with pytest.raises(ConfigError, match="wake itself"):
            await bed.start(make_agent(sources=[source]), ["gateway"])


@pytest.mark.parametrize("subject", ["", "a..b", "a b", "a.>.b", "a.{id}", "a*"])
def test_malformed_subject_is_refused(subject):
    with pytest.raises(ConfigError, match="not a NATS subject"):
        Subject(subject, user=lambda *_: "ada")
