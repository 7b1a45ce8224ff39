import asyncio
import signal
import sys
import time
from itertools import pairwise
from pathlib import Path

from chatting import link, nth
from mocks.telegram import TOKEN, TelegramMock
from processes import Reveil
from support import Gate, make_agent, until, whole, write

sys.path.append(str(Path(__file__).parent.parent))

from bench.harness.processes import Processes
from bench.harness.trials import Options, Trial
from bench.scenarios import pacing
from reveil import GiveUpError, Rate
from reveil.channels import Channel, Telegram
from reveil.testing import say


class Pager(Channel):
    """A part for each word."""

    name = "pager"

    def __init__(self, before_send):
        self.before_send, self.tries = before_send, []

    def split(self, message):
        return message.text.split()

    async def send(self, message):
        self.tries.append(message)
        await self.before_send(message)


async def test_part_that_is_sent_again_keeps_its_id(bed, model):
    async def fail_once(message):
        if len(pager.tries) == 2:
            raise OSError("reset")

    await bed.start(make_agent(channels=[pager := Pager(fail_once)]))
    for text in ("a b", "c"):
        await write(bed, "ada", text)
        await bed.advance(seconds=5)
    first, second = await bed.messages()
    assert [part.text for part in pager.tries] == ["re:", "a", "a", "b", "re:", "c"]
    ids = [f"{first.id}.{n}" for n in (1, 2, 2, 3)] + [f"{second.id}.{n}" for n in (1, 2)]
    assert [part.id for part in pager.tries] == ids


async def test_dispatcher_killed_after_part_2_of_3_does_not_repeat_part_1(bed, model):
    model.script = lambda request: say("\n\n".join(letter * 4000 for letter in "abc"))
    async with TelegramMock() as telegram:
        env = bed.environ | {"TELEGRAM_API_URL": telegram.url, "TELEGRAM_BOT_TOKEN": TOKEN}
        agent = make_agent(name="paced", channels=[Telegram(TOKEN, base_url=telegram.url)])
        await bed.start(agent, ["agent"])
        await link(bed, "ada", "telegram", 1, 1)
        await write(bed, "ada", "go")
        telegram.faults[2] = (accepted := Gate()).hold
        async with Reveil("run", pacing.AGENT, "--role=dispatcher", env=env) as dispatcher:
            await accepted.reached.wait()
            await dispatcher.stop(signal.SIGKILL)
        await bed.start(agent, ["dispatcher"])
        await nth(telegram.sent, 4)
    assert [text.strip()[0] for text in telegram.texts(1)] == list("abbc") and not telegram.refused


async def test_agent_learns_of_an_undelivered_message_at_its_next_run(bed, model):
    async def refuse(message):
        raise GiveUpError("chat not found")

    await bed.start(make_agent(channels=[Pager(refuse)]))
    await write(bed, "ada", "hello")
    await bed.advance(minutes=1)
    assert len(model.requests) == 1
    await write(bed, "ada", "again")
    await bed.settle()
    assert len(model.requests) == 2
    assert all(fact in whole(model.requests[1]) for fact in ("not_delivered", "chat not found"))


async def test_limit_holds_however_late_a_send_arrives(bed, model):
    arrivals = []

    async def arrive(message):
        await asyncio.sleep(0 if len(pager.tries) > 1 else 2.5)  # beyond a permit's lease
        arrivals.append(time.time())

    pager = Pager(arrive)
    pager.rate = Rate(1, 0.2)
    await bed.start(make_agent(channels=[pager]))
    for user in ("ada", "bob"):
        await write(bed, user, "go")
    await until(lambda: len(arrivals) == 4)
    assert min(later - earlier for earlier, later in pairwise(arrivals)) >= 0.2


async def test_three_dispatchers_keep_the_limits_and_the_order_through_a_kill(tmp_path):
    with Processes(tmp_path) as processes:
        trial = Trial("pacing", Options(events=100, samples=1), processes)
        figures = await pacing.measure(trial, kills=1, REVEIL_TAKEOVER_SECONDS="2")
    assert figures["repeats"] <= pacing.LIMIT
