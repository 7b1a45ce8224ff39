"""Text as it is written, and tool activity."""

from gateways import caller, feed
from support import in_turn, make_agent, write

from reveil import ToolError
from reveil.broker.state.presence import LIFE_SECONDS, Mark
from reveil.runtime import ALL_ROLES
from reveil.testing import call, say

WORDS = "It rains in Paris, and it will go on raining for the rest of the week. " * 3 + "Sorry."


def forecaster():
    agent = make_agent()

    @agent.tool(tier="read")
    def weather(city: str) -> str:
        """The weather."""
        if city == "Atlantis":
            raise ToolError("a private cause")
        return "a private result"

    return agent


async def test_a_watched_run_shows_its_text_and_its_calls(bed, model):
    model.script = in_turn(
        call("weather", city="Atlantis"), call("weather", city="Paris"), say(WORDS)
    )
    client = await bed.start(forecaster(), ALL_ROLES)
    async with caller(bed, client.token("ada")) as http, feed(http) as events:
        await write(bed, "ada", "Rain?")
        frames = await events.through("message")
    calls = [(each.data["tool"], each.data["state"]) for each in frames if each.event == "tool"]
    assert calls == [("weather", state) for state in ("started", "failed", "started", "done")]
    pieces, text = [each for each in frames if each.event == "text"], ""
    for piece in pieces:
        assert (piece.id, piece.data["offset"]) == (None, len(text))
        text += piece.data["text"]
    assert len(pieces) > 1 and text == WORDS == frames[-1].data["text"]
    assert "private" not in str(frames) and "Atlantis" not in str(frames)


async def test_a_private_note_is_not_shown(bed, model):
    model.script = in_turn(call("weather", city="Paris"), say("A note to myself."))
    client = await bed.start(forecaster(), ALL_ROLES)
    async with caller(bed, client.token("ada")) as http, feed(http) as events:
        await client.publish("ada", {"kind": "event", "data": "clouds"})
        assert [frame.event for frame in await events.through("run")] == ["run"]


async def test_nothing_is_published_unless_a_mark_is_in_force(bed):
    client, heard = await bed.start(make_agent()), []
    broker = client.broker
    async with broker.nats.hearing(broker.subjects.live(">"), heard.append):
        await Mark(broker, "ada").set()  # by a gateway that then died
        await bed.advance(seconds=LIFE_SECONDS + 1)
        await Mark(broker, "eve").set()
        for user in ("ada", "bob", "eve"):
            await client.send(user, "Hello")
    assert {message.subject for message in heard} == {broker.subjects.live("eve")}
