"""A deployed agent as a scenario drives it: writing to users, and reading what came of it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from nats.aio.msg import Msg

from bench.harness import BenchError
from bench.harness.deployment import Layout, deploy
from bench.harness.trials import Trial
from reveil import Client, OutboundMessage, connect
from reveil.broker.queues.outbox import decode
from reveil.testing import MessagesServer
from reveil.testing.messages.server import Script

_LANES = 50
_PULL = 1_000


@dataclass(frozen=True)
class Stage:
    trial: Trial
    client: Client

    async def write(self, users: Iterable[str], text: str, source: str | None = None) -> None:
        """Publish a message for each user, as fast as they are stored."""
        left = iter(users)

        async def lane() -> None:
            for user in left:
                await self.client.publish(user, {"kind": "message", "text": text, "source": source})

        await asyncio.gather(*(lane() for _ in range(_LANES)))

    async def out(self) -> int:
        """How many messages and ended runs the default channel has had."""
        broker = self.client.broker
        return await broker.nats.last_sequence(broker.subjects.outbox_stream)

    async def until_out(self, count: int) -> None:
        await self.trial.processes.until("the outbox", self.out, count)

    async def replies(self, users: Iterable[str], text: str, after: int = 0) -> dict[str, float]:
        """When each user's reply was stored, by the wall clock. Each must have had just this one.

        `after` is what `out` gave before they were written to.
        """
        broker, times = self.client.broker, {}
        stream, counts = broker.subjects.outbox_stream, Counter[str]()
        config = {"ack_policy": "none", "deliver_policy": "by_start_sequence"}
        request = {"stream_name": stream, "config": config | {"opt_start_seq": after + 1}}
        reader = await broker.nats.api(f"CONSUMER.CREATE.{stream}", request)
        async for message in self.pull(stream, reader["name"], reader["num_pending"]):
            if isinstance(item := decode(message.data), OutboundMessage):
                if item.text != text:
                    raise BenchError(f"a run went wrong: {item}")
                counts[item.user] += 1
                times[item.user] = message.metadata.timestamp.timestamp()
        for user in (users := list(users)):
            if counts[user] != 1:
                raise BenchError(f"{user} had {counts[user]} replies, and not one")
        return {user: times[user] for user in users}

    async def pull(self, stream: str, consumer: str, count: int) -> AsyncIterator[Msg]:
        """The next messages of a consumer."""
        jetstream = self.client.broker.nats.client.jetstream()
        reader = await jetstream.pull_subscribe_bind(consumer, stream)
        while count:
            for message in await reader.fetch(min(count, _PULL), timeout=30):
                count -= 1
                yield message
        await reader.unsubscribe()


@asynccontextmanager
async def staged(
    trial: Trial, agent_file: Path, layout: Layout, env: Mapping[str, str] = {}
) -> AsyncIterator[Stage]:
    """Deploy an agent, and connect to it."""
    async with (
        deploy(trial.processes, agent_file, layout, env) as settings,
        connect(settings=settings) as client,
    ):
        yield Stage(trial, client)


@asynccontextmanager
async def scripted(script: Script) -> AsyncIterator[dict[str, str]]:
    """Serve the Messages API from this process, and yield the variables that lead the SDK to it."""
    async with MessagesServer(script, thinking=False, record=False) as model:
        yield {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}
