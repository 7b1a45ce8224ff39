from datetime import UTC, datetime

from support import in_turn, make_agent, texts, write

from reveil import Attention, Budget, Schedule
from reveil.channels import Channel, Nats
from reveil.testing import call, last_text, say, tool_results

NINE = datetime(2027, 3, 1, 9, tzinfo=UTC)


def passing_on(request):
    """Sends on whatever an event's data says, and echoes the user."""
    last = last_text(request).splitlines()[-1]
    if tool_results(request) or not last.startswith("<event"):
        return say("reply")
    text, _, urgency = last.split('"')[-2].partition("!")
    return call("send_message", text=text, urgency=urgency or "normal")


async def start(bed, model, **options):
    model.script = passing_on
    await bed.set_time(NINE)
    await bed.start(make_agent(**options))


async def news(bed, *items):
    for item in items:
        await bed.client.publish("ada", {"kind": "event", "data": item})
        await bed.settle()


async def told_left(bed, model):
    await news(bed, "x!low")
    return int(last_text(model.requests[-2]).split("left today: ")[1].split(";")[0])


async def test_what_exceeds_the_allowance_comes_in_one_digest(bed, model):
    await start(bed, model, attention=Attention(daily=2))
    await news(bed, "a", "b!low", "c", "d")
    assert await texts(bed) == ["a", "c"]
    assert "Held for a digest, by Monday 2027-03-01 18:00" in last_text(model.requests[-1])
    await bed.advance(days=2)
    assert await texts(bed) == ["a", "c", "While you were away:\n\n- b\n- d"]


async def test_no_held_message_is_dropped_however_many_threads_hold_them(bed, model):
    await start(bed, model, attention=Attention(daily=1), budget=Budget(usd_per_day=100))
    for n in range(60):
        await bed.client.publish("ada", {"kind": "event", "data": f"n{n}"}, thread=f"t{n}")
    assert len(await texts(bed)) == 1
    await bed.advance(hours=10)
    words = " ".join(await texts(bed)).split()
    assert sorted(word for word in words if word[0] == "n") == sorted(f"n{n}" for n in range(60))


async def test_quiet_hours_are_in_the_users_zone_and_urgent_passes_within_its_cap(bed, model):
    await start(bed, model, attention=Attention(urgent=1))
    profile = {"kind": "profile", "timezone": "Pacific/Honolulu", "quiet_hours": "22-7:30"}
    await bed.client.publish("ada", profile)
    await news(bed, "fire!urgent", "flood!urgent")
    assert await texts(bed) == ["fire"]
    assert "It is quiet hours" in last_text(model.requests[0])
    await bed.advance(to=NINE.replace(hour=17, minute=29))
    assert await texts(bed) == ["fire"]
    await bed.advance(minutes=2)
    assert await texts(bed) == ["fire", "flood"]


async def test_replies_and_schedules_are_not_limited(bed, model):
    brief = Schedule("30 9 * * *", "Brief.", name="brief")
    nothing = Attention(daily=0, least=0, quiet_hours="0-23")
    await start(bed, model, attention=nothing, schedules=[brief])
    model.script = in_turn(call("send_message", text="one"), say("two"), say("brief"))
    await write(bed, "ada", "hi")
    await bed.advance(hours=1)
    assert await texts(bed) == ["one", "two", "brief"]


async def test_allowance_follows_replies_ratings_and_silence(bed, model):
    await start(bed, model, attention=Attention(daily=3))
    await news(bed, "a", "b")
    await write(bed, "ada", "thanks")
    await bed.settle()
    assert await told_left(bed, model) == 4 - 2

    first = (await bed.messages())[0].id
    for _ in range(2):
        await bed.client.publish("ada", {"kind": "rating", "message": first, "useful": False})
    assert (await bed.client.agent.get()).useful_share == 0.5
    await bed.advance(days=1)
    assert await told_left(bed, model) == 2

    await news(bed, "c", "d")
    await bed.advance(days=1)
    assert await told_left(bed, model) == 1


async def test_message_can_be_written_now_and_sent_later_with_no_run(bed, model):
    await start(bed, model, timezone="Europe/Paris")
    model.script = in_turn(call("send_message", text="Lunch!", at="2027-03-01T12:00"), say("ok"))
    await news(bed, "x")
    await bed.advance(minutes=119)
    assert await texts(bed) == []
    await bed.advance(minutes=2)
    assert (await texts(bed), len(await bed.runs())) == (["Lunch!"], 1)


class Recorder(Channel):
    def __init__(self, name):
        self.name = name

    async def send(self, message): ...


async def test_unprompted_message_goes_to_the_profiles_channel_else_the_last_used(bed, model):
    await start(bed, model, channels=[Nats(), Recorder("chat"), Recorder("mail")])
    await write(bed, "ada", "hi", source="chat", reply_to="thread-1")
    await bed.settle()
    await news(bed, "a")
    profile = {"kind": "profile", "channel": "mail", "addresses": {"mail": "ada@example.com"}}
    await bed.client.publish("ada", profile)
    await news(bed, "b")
    assert [(m.channel, m.to, m.reply_to) for m in await bed.messages()] == [
        ("chat", None, "thread-1"),
        ("chat", None, None),
        ("mail", "ada@example.com", None),
    ]


async def test_peer_that_echoes_each_message_is_stopped_by_the_daily_cap(bed, model):
    await start(bed, model, budget=Budget(usd_per_day=0.05))
    echoed = 0
    await write(bed, "ada", "hello")
    while len(said := await texts(bed)) > echoed:
        await write(bed, "ada", said[echoed])
        echoed += 1
        assert echoed < 200
    assert (await bed.messages())[-1].code == "tomorrow"
    assert sum(run.usd for run in await bed.runs()) <= 0.05
