import time
from collections import defaultdict

from support import Gate, make_agent, texts, until, write

from reveil import GiveUpError, PostponeError, Rate
from reveil.channels import Channel, Nats
from reveil.testing import reply, say, tool_results, tool_use


class Phone(Channel):
    """Fails as it is told to, and keeps each try and each delivery."""

    name = "phone"

    def __init__(self, **limits):
        vars(self).update(limits)
        self.faults = defaultdict(list)
        self.tries = []
        self.got = defaultdict(list)
        self.times = defaultdict(list)

    async def send(self, message):
        self.tries.append(message)
        if faults := self.faults[message.user, message.text]:
            fault = faults.pop(0)
            if isinstance(fault, Gate):
                await fault.hold()
            raise fault
        self.got[message.user].append(message.text)
        self.times[message.user].append(time.time())


def three_parts(request):
    parts = reply(tool_use("send_message", text="1"), tool_use("send_message", text="2"))
    return say("3") if tool_results(request) else parts


async def start(bed, model, channel):
    model.script = three_parts
    agent = make_agent(channels=[channel])
    await bed.start(agent)
    return agent


async def test_failing_send_is_retried_with_its_id_and_nothing_passes_it(bed, model):
    phone = Phone()
    phone.faults["ada", "2"] = [OSError("reset")] * 3
    await start(bed, model, phone)
    await write(bed, "ada", "go")
    await bed.advance(minutes=1)
    assert phone.got["ada"] == ["1", "2", "3"]
    assert [message.id[-1] for message in phone.tries] == list("122223")


async def test_dispatcher_that_dies_in_a_send_repeats_only_that_one(bed, model):
    phone, gate = Phone(), Gate()
    phone.faults["ada", "2"] = [gate]
    bed.settings = bed.settings.model_copy(update={"stop_seconds": 0})
    agent = await start(bed, model, phone)
    await write(bed, "ada", "go")
    await gate.reached.wait()
    await bed.stop()
    await bed.start(agent)
    await bed.settle()
    assert [message.text for message in phone.tries] == list("1223")
    assert phone.tries[1].id == phone.tries[2].id


async def test_wait_that_a_channel_asks_for_outlasts_a_restart_and_holds_no_one_else(bed, model):
    phone = Phone()
    phone.faults["ada", "1"] = [PostponeError("429", seconds=600)]
    agent = await start(bed, model, phone)
    await write(bed, "ada", "go")
    await bed.advance(seconds=60)
    await bed.stop()
    await bed.start(agent)
    await write(bed, "ada", "more")
    await write(bed, "bob", "go")
    await bed.advance(seconds=500)
    assert phone.got == {"bob": ["1", "2", "3"]}
    await bed.advance(seconds=50)
    assert phone.got["ada"] == list("123123")


async def test_permanent_error_is_a_dead_letter_after_one_try(bed, model):
    phone = Phone()
    phone.faults["ada", "1"] = [GiveUpError("chat not found")] * 2
    await start(bed, model, phone)
    await write(bed, "ada", "go")
    await bed.settle()
    assert phone.got["ada"] == ["2", "3"]
    [letter] = await bed.dead_letters("ada")
    assert (letter.direction, letter.channel, letter.id) == ("out", "phone", phone.tries[0].id)
    assert "chat not found" in letter.cause


async def test_tries_are_bounded_but_waits_are_not_counted(bed, model):
    phone = Phone()
    phone.faults["ada", "1"] = [OSError("reset")] * 100
    phone.faults["ada", "2"] = [PostponeError("down")] * 30
    await start(bed, model, phone)
    await write(bed, "ada", "go")
    await bed.advance(days=1)
    assert phone.got["ada"] == ["2", "3"]
    assert sum(message.text == "1" for message in phone.tries) == 12


async def test_text_of_a_librarys_error_reaches_no_log_letter_or_prompt(bed, model, logs):
    phone = Phone()
    phone.faults["ada", "1"] = [OSError("no answer from https://sms.test/?key=sesame")] * 12
    await start(bed, model, phone)
    await write(bed, "ada", "go")
    await bed.advance(days=1)
    await write(bed, "ada", "again")
    await bed.settle()
    [letter] = await bed.dead_letters("ada")
    assert letter.cause.startswith("OSError in send (test_outbox.py:")
    assert letter.cause in str(model.requests) and "sesame" not in f"{logs} {model.requests}"


async def test_rates_hold_across_dispatchers(bed, model):
    phone = Phone(rate=Rate(10, 1), user_rate=Rate(1, 1))
    agent = await start(bed, model, phone)
    for _ in range(2):
        await bed.start(agent, roles=["dispatcher"])
    for n in range(12):
        await write(bed, f"u{n}", "go")
    await until(lambda: len(phone.tries) == 36)

    assert all(got == ["1", "2", "3"] for got in phone.got.values())
    # Each send can be late by its own amount on a busy machine, hence the slack.
    assert all(times[2] - times[0] > 1.5 for times in phone.times.values())
    every = sorted(at for times in phone.times.values() for at in times)
    assert all(later - earlier > 1.5 for earlier, later in zip(every, every[20:], strict=False))


async def test_nats_channel_takes_a_rate_too(bed, model):
    await start(bed, model, Nats(user_rate=Rate(2, 3600)))
    await write(bed, "ada", "go")
    assert await texts(bed) == ["1", "2"]
    await bed.advance(minutes=65)
    assert await texts(bed) == ["1", "2", "3"]


async def test_reply_returns_by_the_channel_that_the_message_came_from(bed, model):
    phone = Phone()
    await bed.start(make_agent(channels=[Nats(), phone]))
    await write(bed, "ada", "by phone", source="phone", reply_to="chat-7")
    await bed.settle()
    await write(bed, "ada", "by nats")
    await bed.settle()
    assert [message.channel for message in await bed.messages()] == ["phone", "nats"]
    assert [(m.text, m.reply_to) for m in phone.tries] == [("re: by phone", "chat-7")]
    assert len(await bed.runs()) == 2


async def test_listener_hears_everything_in_order_with_or_without_history(bed, model):
    await bed.start(make_agent())
    await bed.client.send("ada", "before")
    async with bed.client.listen() as live, bed.client.listen("ada", history=True) as whole:
        await bed.client.send("bob", "other")
        await bed.client.send("ada", "after")
        heard = [await anext(live) for _ in range(4)]
        kept = [await anext(whole) for _ in range(4)]
    assert [item.user for item in heard] == ["bob", "bob", "ada", "ada"]
    assert [item.text for item in kept[::2]] == ["re: before", "re: after"]
