"""Whatever has happened, the API accepts the next request, and whoever wrote is answered.

HISTORIES=500 plays more of them, and FIRST_HISTORY others. A seed fixes the choices, but not how
the workers interleave.
"""

import asyncio
import os
from collections import Counter
from random import Random

import pytest
from histories import STOPS, History
from support import claimed, in_turn, make_agent, texts, write

from reveil.broker.servers import scripts
from reveil.broker.servers.redis import Redis
from reveil.config.errors import FencedOutError
from reveil.testing import ApiError, MessagesServer, Testbed, call, reply, say

FIRST = int(os.environ.get("FIRST_HISTORY", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("HISTORIES", 32)))
WINDOW = 7_000
# Polls and server time-outs are fractions of this. At its least, eight testbeds on a busy machine
# spend their time on upkeep and on calls sent again, and the histories barely move.
TAKEOVER = 3
DEADLINE = 120 + 6 * len(SEEDS)


def crash_now_and_then(monkeypatch, histories):
    """To the servers, a worker that is fenced out before or after a commit is a dead one."""
    run, random = Redis.run, Random(FIRST)

    async def crash(send):
        if random.random() < 0.5:
            await send()
        raise FencedOutError

    def intercept(redis, script, key, *args, **options):
        history = histories.get(key.partition(":")[0])
        if script is scripts.COMMIT and history.reached["crash"] < 3 and random.random() < 0.03:
            history.reached["crash"] += 1
            return asyncio.ensure_future(crash(lambda: run(redis, script, key, *args, **options)))
        return run(redis, script, key, *args, **options)

    monkeypatch.setattr(Redis, "run", intercept)


def script_of(histories):
    random = Random(FIRST)

    def script(request):
        system = request["system"][0]["text"]
        for history in histories.values():
            if system.startswith(history.marker):
                return history.script(request)
        if (luck := random.random()) < 0.1:
            raise ApiError(500)
        return reply("In", stop_reason="max_tokens") if luck < 0.15 else say("In short: much.")

    return script


async def unanswered(history):
    bed = history.bed
    said = [*await bed.messages(), *await bed.requests()]
    answered = {id for item in said if getattr(item, "code", "") != "outage" for id in item.events}
    return history.owed - history.cancelled - answered


async def play_all(play):
    """The error of each history that failed, or was cut off at the deadline, by its seed."""
    plays = {seed: asyncio.create_task(play(seed)) for seed in SEEDS}
    _, late = await asyncio.wait(plays.values(), timeout=DEADLINE)
    errors = {
        seed: TimeoutError(f"not over after {DEADLINE} s") if task in late else task.exception()
        for seed, task in plays.items()
    }
    for _ in range(4):  # again and again, since a history can be stuck in its clean-up too
        if late := [task for task in late if task.cancel()]:
            await asyncio.wait(late, timeout=5)
    return {seed: error for seed, error in errors.items() if error}


# Only a last resort: its exception ends whichever task happens to be running, not the test.
@pytest.mark.timeout(DEADLINE + 60)
async def test_no_history_yields_a_request_that_the_api_refuses(reveil_servers, monkeypatch):
    histories, reached, few = {}, Counter(), asyncio.Semaphore(8)
    crash_now_and_then(monkeypatch, histories)

    async def play(seed):
        async with few, Testbed(reveil_servers, takeover_seconds=TAKEOVER) as bed:
            histories[bed.settings.namespace] = history = History(seed, bed)
            await history.play(moves=8)
            reached.update(history.reached)
            reached["answered"] += len(history.owed - history.cancelled)
            [inbox, *_] = (await bed.client.users.get("ada")).inboxes
            assert (inbox.run, inbox.waiting) == (None, 0), seed
            left = await unanswered(history)
            runs = [run for run in await bed.runs() if left & {*run.events}]
            assert not left, f"history {seed} left {left} unanswered, in {runs}"

    async with MessagesServer(script_of(histories), context_window=WINDOW, record=False) as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
        errors = await play_all(play)

    print(len(model.usages), "replies", dict(reached))
    assert [why for why in model.refused if not why.startswith("prompt is too long")] == []
    for seed, error in errors.items():
        raise AssertionError(f"history {seed} failed, the first of {[*errors]}") from error
    assert [kind for kind in (*reached, *STOPS, "crash", "model fault") if not reached[kind]] == []


async def test_what_was_sent_before_a_correction_does_not_answer_it(bed, model):
    async def corrected(request):
        await write(bed, "ada", "No, on Friday")
        await claimed(bed)
        return call("send_message", text="Booked for Monday.")

    model.script = in_turn(corrected, reply(), say("Moved to Friday."))
    await bed.start(make_agent())
    await write(bed, "ada", "Book it")
    assert await texts(bed) == ["Booked for Monday.", "Moved to Friday."]
