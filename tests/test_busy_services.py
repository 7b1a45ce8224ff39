"""Answers with which JetStream and the Messages API say "not now"."""

import json

import pytest
from support import in_turn, make_agent, outcomes, write

from reveil.testing import BrokenStream, say


@pytest.mark.parametrize(("code", "err_code"), [(409, 10158), (429, 10167)])
async def test_publish_outlasts_a_stream_that_is_busy(bed, code, err_code):
    """NATS 2.9 gives neither answer, so a subscriber stands in for the stream."""
    nats = (await bed.start(make_agent(), ["dispatcher"])).broker.nats
    answers = [{"error": {"code": code, "err_code": err_code}}, {"seq": 7}]

    async def answer(message):
        await message.respond(json.dumps(answers.pop(0)).encode())

    await nats.client.subscribe(subject := nats.client.new_inbox(), cb=answer)
    assert await nats.publish(subject, b"{}") == 7


@pytest.mark.parametrize("after_events", [0, 1])
async def test_overload_before_any_content_is_an_outage_and_is_free(bed, model, after_events):
    overloaded = BrokenStream(say("never"), after_events=after_events, how="error")
    model.script = in_turn(say("calm"), overloaded, say("calm"))
    await bed.start(make_agent())
    for user in ("bob", "ada"):
        await write(bed, user, "hi")
        await bed.settle()
    await bed.advance(minutes=1)
    assert await outcomes(bed) == ["message"]
    [spared], [struck] = await bed.runs("bob"), await bed.runs("ada")
    assert struck.usd <= spared.usd
