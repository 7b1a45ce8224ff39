"""Reading the whole outbox stream, cheaply and with no gap, while NATS is killed."""

import asyncio

from nats.aio.msg import Msg

from reveil.broker.broker import Broker
from reveil.broker.queues.outbox import decode
from reveil.chaos.checker import Checker
from reveil.config.seams import NATS

_LOOK_SECONDS = 0.4


class Outflow:
    """A consumer pushes the stream here. When it falls silent or skips, a new one is made."""

    def __init__(self, broker: Broker, checker: Checker) -> None:
        self._nats = broker.nats
        self._stream = broker.subjects.outbox_stream
        self._checker = checker
        self._read_to = 0
        self._pushed = 0

    async def follow(self) -> None:
        """Hand each message to the checker, until cancelled."""
        while True:
            subject, self._pushed = self._nats.client.new_inbox(), 0
            config = {
                "deliver_subject": subject,
                "deliver_policy": "by_start_sequence",
                "opt_start_seq": self._read_to + 1,
                "ack_policy": "none",
                "mem_storage": True,
            }
            async with self._nats.hearing(subject, self._hear):
                await self._nats.api(
                    f"CONSUMER.CREATE.{self._stream}",
                    {"stream_name": self._stream, "config": config},
                )
                await self._until_stuck()

    async def _until_stuck(self) -> None:
        while True:
            last = await self._nats.last_sequence(self._stream)
            before = self._read_to
            await asyncio.sleep(_LOOK_SECONDS)
            if before == self._read_to < last:
                return

    def _hear(self, message: Msg) -> None:
        sequence, pushed = map(int, message.reply.split(".")[5:7])
        if pushed == self._pushed + 1:
            self._pushed = pushed
            if sequence > self._read_to:
                self._read_to = sequence
                self._checker.delivered(NATS, decode(message.data))
