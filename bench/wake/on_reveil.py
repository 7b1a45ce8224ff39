"""The workload on Reveil."""

import sys
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

import nats
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig

from bench.harness import BenchError
from bench.harness.deployment import TWO_WORKERS, Layout, deploy
from bench.harness.trials import Figures, Trial
from bench.wake import phases
from bench.wake.publisher import Publisher
from bench.wake.workload import ANSWER, USERS, Send
from reveil.broker.queues.outbox import decode
from reveil.broker.subjects import Subjects
from reveil.config.outbound import Outbound, OutboundMessage, RunEnded
from reveil.local.ports import HOST, free_port

_AGENT = Path(__file__).with_name("agent.py")


async def measure(
    trial: Trial, layout: Layout = TWO_WORKERS, env: Mapping[str, str] = {}, users: int = USERS
) -> Figures:
    """With the model as a function in each worker."""
    async with deploy(trial.processes, _AGENT, layout, env) as settings:
        assert settings.nats_url
        publisher = Publisher(trial.processes, "reveil", settings.nats_url)
        async with await nats.connect(settings.nats_url) as connection:
            stream = Subjects(settings.namespace, "wake").outbox_stream
            outbox = _Outbox(connection.jetstream(timeout=30), stream)
            return await phases.measure(trial, publisher, outbox, users)


async def measure_through_sdk(trial: Trial) -> Figures:
    """With the Anthropic SDK, streaming over HTTP from a scripted server in its own process."""
    port = free_port()
    server = trial.processes.start("model server", sys.executable, "-m", "bench.wake.model", port)
    await trial.processes.until_logged(server, "listening")
    env = {"ANTHROPIC_BASE_URL": f"http://{HOST}:{port}", "ANTHROPIC_API_KEY": "scripted"}
    return await measure(trial, env=env)


class _Outbox:
    """The default channel's stream, where each run leaves its message and its announcement."""

    def __init__(self, jetstream: JetStreamContext, stream: str) -> None:
        self._jetstream = jetstream
        self._stream = stream

    async def count(self) -> int:
        return await self._length() // 2

    async def read(self) -> list[Send]:
        sends = []
        async for item, at in self._items():
            match item:
                case OutboundMessage(events=[event]) if item.text == ANSWER:
                    sends.append(Send(int(event), item.user, at))
                case RunEnded(outcome="message", steps=2, tools=["look_up"]) if item.usd:
                    pass
                case _:
                    raise BenchError(f"a run was not model, tool, model, send: {item}")
        return sends

    async def _length(self) -> int:
        return (await self._jetstream.stream_info(self._stream)).state.messages

    async def _items(self) -> AsyncIterator[tuple[Outbound, float]]:
        config = ConsumerConfig(durable_name="bench", ack_policy=AckPolicy.NONE)
        await self._jetstream.add_consumer(self._stream, config)
        reader = await self._jetstream.pull_subscribe_bind("bench", self._stream)
        left = await self._length()
        while left:
            for message in await reader.fetch(min(left, 1_000), timeout=30):
                left -= 1
                yield decode(message.data), message.metadata.timestamp.timestamp()
