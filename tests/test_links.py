import asyncio

import pytest
from chatting import link
from support import Gate, in_turn, keys_of, make_agent, until, whole, write

from reveil import Alarm, InvalidInputError, NotFoundError
from reveil.broker.state import links
from reveil.channels import Channel
from reveil.config.records import Profile
from reveil.testing import call, say


class Chat(Channel):
    name = "chat"
    needs_address = True

    def __init__(self):
        self.got = []

    async def send(self, message):
        self.got.append((message.to, message.text))


@pytest.fixture
async def chat(bed):
    await bed.start(make_agent(channels=[chat := Chat()]))
    return chat


def use(bed, identity, code):
    return links.link(bed.client.broker, "chat", identity, code, f"at-{identity}")


async def addresses(bed, user):
    await bed.settle()
    redis = bed.client.broker.redis
    return (await redis.record(keys_of(bed, user).state, "profile", Profile)).addresses


async def test_code_links_one_identity_and_expires(bed, chat):
    code, late = [await bed.client.links.code("ada") for _ in range(2)]
    users = await asyncio.gather(*(use(bed, f"i{n}", code.lower()) for n in range(8)))
    assert [user for user in users if user] == ["ada"]
    winner = f"i{users.index('ada')}"
    assert await addresses(bed, "ada") == {"chat": f"at-{winner}"}
    assert await use(bed, winner, code) == "ada"
    await bed.client.links.remove("ada", "chat")
    assert await use(bed, winner, code) is None
    await bed.advance(minutes=16)
    assert await use(bed, "other", late) is None and not await bed.client.links.of("ada")


async def test_new_link_replaces_the_users_identity_and_the_identitys_user(bed, chat):
    await link(bed, "ada", "chat", "old", "at-old")
    await link(bed, "bob", "chat", "new", "at-new")
    await link(bed, "ada", "chat", "new", "at-new")
    found = [await links.user_of(bed.client.broker, "chat", each) for each in ("old", "new")]
    assert found == [None, "ada"] and not await bed.client.links.of("bob")
    assert (await addresses(bed, "ada"), await addresses(bed, "bob")) == ({"chat": "at-new"}, {})


async def test_messages_for_a_user_with_no_address_are_sent_when_they_link(bed, chat):
    await link(bed, "ada", "chat", "old", "at-old")
    await bed.client.links.remove("ada", "chat")
    for text in ("one", "two"):
        await write(bed, "ada", text)
        await bed.settle()
    assert not chat.got and len(await bed.dead_letters("ada")) == 2
    await link(bed, "ada", "chat", "new", "at-new")
    await bed.settle()
    assert chat.got == [("at-new", "re: one"), ("at-new", "re: two")]
    assert not await bed.dead_letters("ada")


def give_address(bed, user):
    return bed.client.publish(user, {"kind": "profile", "addresses": {"chat": f"at-{user}"}})


async def test_they_are_also_sent_once_when_the_profile_gets_an_address(bed, chat):
    for text in ("one", "two"):
        await write(bed, "ada", text)
        await bed.settle()
    await bed.client.publish("ada", {"kind": "profile", "addresses": {"other": "elsewhere"}})
    await bed.settle()
    assert not chat.got and len(await bed.dead_letters("ada")) == 2
    for _ in range(2):
        await give_address(bed, "ada")
    await bed.settle()
    assert chat.got == [("at-ada", "re: one"), ("at-ada", "re: two")]
    assert not await bed.dead_letters("ada")


async def test_address_that_comes_while_a_message_is_put_aside_counts(bed, chat, monkeypatch):
    gate, addressed = Gate(), links.addressed

    async def slowly(broker, message):
        return await gate.hold(await addressed(broker, message))

    monkeypatch.setattr(links, "addressed", slowly)
    await write(bed, "ada", "one")
    await gate.reached.wait()
    await give_address(bed, "ada")
    await until(lambda: links.address_of(bed.client.broker, "ada", "chat"))
    gate.open.set()
    await bed.settle()
    assert chat.got == [("at-ada", "re: one")]


async def test_approver_who_cannot_be_reached_is_reported_at_once(bed, model):
    agent = make_agent(channels=[chat := Chat()], approver="maria", alarm=Alarm("ops"))
    agent.tool(tier="irreversible", name="pay")(lambda: "paid")
    model.script = in_turn(call("pay"), say("Not yet."))
    await bed.start(agent)
    await give_address(bed, "ada")
    await write(bed, "ada", "pay")
    await bed.settle()
    [alarm] = await bed.messages("ops")
    assert "maria, whom chat cannot reach" in alarm.text
    await write(bed, "ada", "Is it paid?")
    await bed.settle()
    assert "approver_not_reached" in whole(model.requests[1])
    await give_address(bed, "maria")
    await bed.settle()
    assert chat.got[-1] == ("at-maria", "ada: May I run pay?")


async def test_bad_input_is_refused(bed, chat):
    for user, minutes in (("a b", 5), ("ada", 0), ("ada", float("nan"))):
        with pytest.raises(InvalidInputError):
            await bed.client.links.code(user, minutes=minutes)
    with pytest.raises(NotFoundError, match="no link"):
        await bed.client.links.remove("ada", "chat")
