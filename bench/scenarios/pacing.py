"""pacing: three dispatchers, killed in turn, send 10,000 waiting messages to a Telegram mock."""

import asyncio
import sys
from collections import defaultdict

from bench.harness import ROOT, BenchError
from bench.harness.deployment import deploy
from bench.harness.processes import Child
from bench.harness.trials import Figures, System, Trial
from reveil.broker.broker import Broker, connect_servers
from reveil.broker.queues import outbox
from reveil.broker.state import links
from reveil.config.names import Address
from reveil.config.outbound import OutboundMessage
from tests.mocks.telegram import TOKEN, TelegramMock

AGENT = ROOT / "bench/pacing/agent.py"
LIMIT = 30
EACH = 4


async def measure(trial: Trial, messages: int = 10_000, kills: int = 9, **env: str) -> Figures:
    messages = min(messages, trial.options.events) // EACH * EACH
    processes = trial.processes
    async with (
        TelegramMock() as mock,
        deploy(processes, AGENT, layout=()) as settings,
        connect_servers(settings, patience=10) as servers,
    ):
        broker = Broker.of(servers, "paced")
        await broker.set_up()
        for chat in range(1, messages // EACH + 1):
            await _queue(broker, chat)
        env |= {"REVEIL_NATS_URL": settings.nats_url, "REVEIL_REDIS_URL": settings.redis_url}
        env |= {"TELEGRAM_API_URL": mock.url, "TELEGRAM_BOT_TOKEN": TOKEN}

        def start() -> Child:
            command = (sys.executable, "-m", "reveil", "run", AGENT, "--role=dispatcher")
            return processes.start("worker", *command, env=env)

        async def delivered() -> int:
            return len({(message["chat_id"], message["text"]) for message in mock.sent})

        dispatchers = [start() for _ in range(3)]
        for kill in range(1, kills + 1):
            await processes.until("messages", delivered, messages * kill // (kills + 1))
            await _kill_in_a_send(mock, victim := dispatchers.pop(0))
            await processes.interrupt(victim)
            dispatchers.append(start())
        await processes.until("messages", delivered, messages)
    _verify(mock)
    rate = (messages - LIMIT) / (mock.sent[-1]["at"] - mock.sent[0]["at"])
    return {"% of the limit used": 100 * rate / LIMIT, "repeats": len(mock.sent) - messages}


async def _queue(broker: Broker, chat: int) -> None:
    user = f"user-{chat}"
    await links.link(broker, "telegram", user, await links.new_code(broker, user, 60), str(chat))
    keys, now = broker.keys.of(Address(user)), await broker.now()
    fields = {"user": user, "run": "", "channel": "telegram"}
    queued = (OutboundMessage(id=f"{user}-{n}", text=str(n), **fields) for n in range(EACH))
    first, *rest = (outbox.add(keys, "telegram", message, now) for message in queued)
    await broker.transact(sum(rest, first))


async def _kill_in_a_send(mock: TelegramMock, victim: Child) -> None:
    """As the next message is accepted, which may be one of the victim's."""
    killed = asyncio.Event()

    async def kill() -> None:
        victim.process.kill()
        killed.set()

    mock.faults[mock.tries + 1] = kill
    await asyncio.wait_for(killed.wait(), 60)


def _verify(mock: TelegramMock) -> None:
    if mock.refused:
        raise BenchError(f"the mock refused {len(mock.refused)} calls: {mock.refused[0]}")
    chats = defaultdict(list)
    for message in mock.sent:
        chats[message["chat_id"]].append(int(message["text"]))
    for chat, numbers in chats.items():
        if numbers != sorted(numbers):
            raise BenchError(f"chat {chat} got its messages in the order {numbers}")


SYSTEMS = (System("reveil", measure),)
