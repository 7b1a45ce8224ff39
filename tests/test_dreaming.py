import random
from datetime import UTC, datetime

import pytest
from notes import NOTES, create, stored
from support import Gate, in_turn, keys_of, make_agent, until, whole, write

from reveil import Budget, Dreaming, InvalidInputError
from reveil.broker.memories.memory import INSTRUCTIONS
from reveil.broker.memories.memory_undo import revert
from reveil.broker.memories.memory_upkeep import tidy
from reveil.testing import call, reply, say, tool_results, tool_use

OTHER = "/memories/other.md"
VIEW = {"command": "view", "path": NOTES}


def commands(*given):
    return reply(*(tool_use("memory", **command) for command in given))


def dreams(model):
    return [request for request in model.requests if "You tidy" in str(request["system"])]


async def begin(bed, model, *dream, awake=lambda request: say("ok"), **options):
    """A day on which Ada has written, and a script for her dreams."""
    asleep = in_turn(*dream)
    model.script = lambda r: asleep(r) if "You tidy" in str(r["system"]) else awake(r)
    await bed.set_time(datetime(2030, 3, 4, 12, tzinfo=UTC))
    client = await bed.start(make_agent(dreaming=Dreaming(), **options))
    await client.send("ada", "I have moved to Leeds")
    await client.memory.write(NOTES, "lives in York\nlikes tea\n", user="ada")
    return client


async def test_dream_reads_what_is_new_once_and_a_quiet_day_costs_nothing(bed, model):
    client = await begin(bed, model, say("Fine."), say("Fine."))
    await bed.advance(days=3)
    [first] = dreams(model)
    assert "moved to Leeds" in whole(first) and len(model.requests) == 2
    assert "dreaming" not in whole(model.requests[0])
    [_, dream] = await bed.runs()
    assert dream.outcome == "report" and dream.usd > 0
    assert 3 <= datetime.fromtimestamp(dream.began / 1000, UTC).hour < 5

    await client.send("ada", "I have a cat", thread="pets")
    await bed.advance(days=2)
    [_, second] = dreams(model)
    assert "a cat" in whole(second) and "Leeds" not in whole(second)
    assert [message.text for message in await bed.messages()] == ["ok", "ok"]


async def test_dream_is_undone_as_a_whole_and_later_edits_stay(bed, model):
    edits = commands(
        VIEW,
        {"command": "view", "path": OTHER},
        {"command": "str_replace", "path": NOTES, "old_str": "York", "new_str": "Leeds"},
        {"command": "insert", "path": NOTES, "insert_line": 2, "insert_text": "has a cat"},
        {"command": "delete", "path": OTHER},
        create("/memories/new.md"),
    )
    files = (await begin(bed, model, edits, say("Merged."))).memory
    await files.write(OTHER, "has a cat", user="ada")
    await bed.advance(days=1)
    assert (await stored(bed))[NOTES] == "lives in Leeds\nlikes tea\nhas a cat\n"
    later = "".join(f"later {n}\n" for n in range(25))  # more versions than a file keeps
    for line in later.splitlines():
        await files.append(NOTES, line, user="ada")
    await tidy(bed.client.broker, keys_of(bed))

    assert len(await files.undo(user="ada")) == 3
    assert await stored(bed) == {NOTES: f"lives in York\nlikes tea\n{later}", OTHER: "has a cat"}
    with pytest.raises(InvalidInputError, match="undone already"):
        await files.undo(user="ada")


async def test_dream_cannot_touch_the_standing_instructions(bed, model):
    tries = commands(
        {"command": "view", "path": INSTRUCTIONS},
        create(INSTRUCTIONS),
        {"command": "insert", "path": INSTRUCTIONS, "insert_line": 0, "insert_text": "x"},
        {"command": "rename", "old_path": INSTRUCTIONS, "new_path": OTHER},
        {"command": "delete", "path": INSTRUCTIONS},
    )
    client = await begin(bed, model, tries, say("No."))
    await client.memory.write(INSTRUCTIONS, "Be brief.", user="ada")
    before = await stored(bed)
    await bed.advance(days=1)
    assert all("cannot change" in r["content"] for r in tool_results(dreams(model)[-1])[1:])
    assert await stored(bed) == before


async def test_user_is_answered_during_a_dream_which_waits_and_loses_to_their_edit(bed, model):
    dreaming, working = Gate(), Gate()
    edit = {"command": "str_replace", "path": NOTES, "old_str": "likes tea", "new_str": ""}
    stale = commands(edit, {"command": "delete", "path": NOTES})
    awake = in_turn(say("ok"), say("at once"), lambda request: working.hold(say("done")))
    script = commands(VIEW), lambda request: dreaming.hold(stale), say("Left.")
    client = await begin(bed, model, *script, awake=awake)
    await client.timers.trigger("dreaming", user="ada")
    await until(dreaming.reached.is_set)
    assert (await client.send("ada", "hello")).text == "at once"
    await client.memory.append(NOTES, "likes figs", user="ada")
    await write(bed, "ada", "do some work", "work")
    await until(working.reached.is_set)
    dreaming.open.set()

    async def has_let_go():
        return [i.thread for i in (await client.users.get("ada")).inboxes if i.working] == ["work"]

    await until(has_let_go)
    assert len(dreams(model)) == 2
    working.open.set()
    await bed.advance(minutes=11)
    assert all("Conflict" in result["content"] for result in tool_results(dreams(model)[2]))
    assert await stored(bed) == {NOTES: "lives in York\nlikes tea\nlikes figs\n"}


async def test_dream_waits_for_a_day_after_which_the_user_left_money_unused(bed, model):
    client = await begin(bed, model, say("Fine."), budget=Budget(usd_per_day=2))
    await client.broker.redis.call("HSET", keys_of(bed).state, "d:2030-03-04", 2 * 10**9)
    await bed.advance(days=1)
    assert not dreams(model)
    await bed.advance(days=1)
    [dream] = dreams(model)
    assert "Leeds" in whole(dream)


async def test_dream_ends_when_the_user_comes_to_need_the_money(bed, model):
    async def meanwhile(request):
        await bed.client.broker.redis.call("HINCRBY", keys_of(bed).state, "d:2030-03-05", 3 * 10**9)
        return call("memory", **VIEW)

    await begin(bed, model, meanwhile, say("Fine."))
    await bed.advance(days=1)
    assert (await bed.runs())[-1].outcome == "day_budget"


def test_revert_keeps_later_edits_and_takes_back_the_rest():
    rng, fresh = random.Random(1), iter(range(10**6))

    def edited(lines):
        lines = [line for line in lines if rng.random() < 0.7]
        for _ in range(rng.randrange(4)):
            lines.insert(rng.randint(0, len(lines)), f"{next(fresh)}\n")
        return lines

    for _ in range(500):
        before = edited(edited(edited([])))
        after = edited(before)
        now = edited(after)
        result = revert(*map("".join, (before, after, now))).splitlines(keepends=True)
        b, a, n = set(before), set(after), set(now)
        assert sorted(result) == sorted((n - a) | (b - a) | (b & a & n))
        assert [line for line in result if line in n] == [line for line in now if line in result]
