"""A rollout when something is wrong: no worker, no reviewer, a suspension."""

import pytest
from support import make_agent, texts, until, write

from reveil import Alarm, Stage
from reveil.broker.inboxes import shadows
from reveil.testing import say


def overlay(word, more=""):
    return f"extends: agent.py\ninstructions: {word}\n{more}"


@pytest.fixture(autouse=True)
def signing(model):
    model.script = lambda request: say(request["system"][0]["text"].split()[0])


async def test_a_rollback_needs_no_worker(bed):
    client = await bed.start(make_agent())
    await client.rollout.apply(overlay("one", "schedules: [{name: a, cron: 0 9 * * *, task: x}]"))
    await client.rollout.apply(overlay("two"))
    await bed.stop()
    assert (await client.rollout.rollback()).stable == "v1"
    await bed.start(make_agent())
    assert (await client.send("ada", "hi")).text == "one"
    await bed.settle()
    assert [timer.id for timer in (await client.timers.page()).items] == ["a"]


async def test_a_review_that_waits_too_long_raises_the_alarm(bed):
    client = await bed.start(make_agent(alarm=Alarm(to="ops")))
    await client.rollout.apply(overlay("new"), Stage(fraction=1))
    await write(bed, "ada", "hi")
    await bed.settle()
    assert await texts(bed, "ops") == []
    await bed.advance(minutes=16)
    assert await until(lambda: texts(bed, "ops")) == [
        "helper: a user has waited 16 minutes; see `reveil get reviews`"
    ]


@pytest.mark.parametrize("whom", ["agent", "user"])
@pytest.mark.parametrize("shadow_first", [True, False])
async def test_a_suspension_stops_the_shadow_too(bed, model, whom, shadow_first):
    client = await bed.start(make_agent())
    await client.publish("ada", {"kind": "profile"})
    await bed.settle()
    target, args = (client.agent, ()) if whom == "agent" else (client.users, ("ada",))
    if not shadow_first:
        await target.suspend(*args)
    await client.rollout.apply(overlay("new"), Stage(shadow=True))
    if shadow_first:
        await target.suspend(*args)
    await write(bed, "ada", "hi")
    shadow = shadows.broker_of(client.broker, "v1")

    async def is_idle():
        if not await shadow.nats.last_sequence(shadow.subjects.inbox_stream):
            return False
        progress = await shadow.progress()
        return progress.delivered and not (progress.held or progress.waiting)

    await until(is_idle)
    assert model.requests == []
    await target.resume(*args)
    await until(lambda: len(model.requests) == 2)
