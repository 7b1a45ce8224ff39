"""A rollout when something is wrong: no worker, no reviewer, a suspension, a restore."""

import pytest
from support import Gate, make_agent, texts, until, write

from reveil import Alarm, Stage
from reveil.backup import back_up, restore
from reveil.broker.inboxes import shadows
from reveil.testing import Testbed, say, throwaway_servers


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


async def test_a_day_and_a_chat_show_what_the_user_really_got(bed):
    client = await bed.start(make_agent())
    await client.rollout.apply(overlay("new"), Stage(fraction=1))
    for text in "abcd":
        await write(bed, "ada", text)
        await bed.settle()
    a, b, c, _ = (await client.reviews.page()).items
    await client.reviews.accept(a.id, user="ada")
    await client.reviews.accept(b.id, user="ada", text="Better.")
    await client.reviews.reject(c.id, user="ada")
    expected = [("new", ""), ("Better.", "edited"), ("new", "rejected"), ("new", "waiting")]
    for _ in ("before the agent's next run", "and after it"):
        await bed.settle()
        for runs in (await client.runs.latest("ada"), (await client.runs.day("ada")).runs):
            lines = [line for run in runs for line in run.lines if line.kind == "sent"]
            assert [(line.text, line.review) for line in lines[:4]] == expected
        await write(bed, "ada", "e")


async def test_a_run_that_outlasts_its_versions_trial_is_still_reviewed(bed, model):
    gate = Gate()
    model.script = lambda request: gate.hold(say("From v1."))
    client = await bed.start(make_agent())
    await client.rollout.apply(overlay("one"), Stage(fraction=1))
    await write(bed, "ada", "hi")
    await gate.reached.wait()
    await client.rollout.apply(overlay("two"), Stage(fraction=1))
    await write(bed, "ada", "And?")  # so that the run hears of the new stage before it speaks
    gate.open.set()
    await bed.settle()
    assert await texts(bed) == []
    assert (await client.reviews.page()).items[0].version == "v1"


async def test_versions_reviews_and_a_shadow_carry_on_after_a_restore(bed, tmp_path):
    client = await bed.start(make_agent())
    await client.rollout.apply(overlay("one"))
    await client.rollout.apply(overlay("two"), Stage(fraction=1))
    await write(bed, "ada", "hi")
    await bed.settle()
    await client.rollout.stage(Stage(shadow=True))
    await bed.stop()
    await back_up(tmp_path / "backup", settings=bed.settings)
    with throwaway_servers() as servers:
        async with Testbed(servers, namespace=bed.settings.namespace) as fresh:
            await restore(tmp_path / "backup", settings=fresh.settings)
            client = await fresh.start(make_agent())
            [held] = (await client.reviews.page()).items
            await client.reviews.accept(held.id, user="ada")
            assert await texts(fresh) == ["two"]
            assert (await client.send("bob", "hi")).text == "one"

            async def shadowed():
                return [run.shadow for run in (await client.versions.shadow_runs()).items]

            assert await until(shadowed) == [("two",)]
