"""One consumer that tells a process whose messages the outbox stream stores.

However many feeds wait on it, none of them polls, and none scans the stream for its next message.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from nats.aio.msg import Msg

from reveil.broker.broker import Broker

_SECOND = 1_000_000_000


class Tail:
    """Calls `hear(user, sequence)` for each message after `position`, in order and with no gap."""

    def __init__(self, broker: Broker, position: int, hear: Callable[[str, int], None]) -> None:
        self.position = position
        self._broker = broker
        self._hear = hear
        self._root = len(broker.subjects.root) + 1
        self._count = 0
        self._alive = False
        self._broken = asyncio.Event()

    async def follow(self) -> None:
        """Returns when a delivery was lost or the consumer is gone. Call it again to go on."""
        nats, settings = self._broker.nats, self._broker.settings
        stream, inbox = self._broker.subjects.outbox_stream, nats.client.new_inbox()
        # No filter: with one, NATS 2.9 counts the backlog again for each delivery.
        config = {
            "deliver_subject": inbox,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.position + 1,
            "ack_policy": "none",
            "headers_only": True,
            "idle_heartbeat": round(settings.beat_seconds * _SECOND),
            "inactive_threshold": round(settings.takeover_seconds * _SECOND),
            "mem_storage": True,
            "num_replicas": 1,
        }
        self._count, self._alive = 0, True
        self._broken.clear()
        async with nats.hearing(inbox, self._receive):
            await nats.api(f"CONSUMER.CREATE.{stream}", {"stream_name": stream, "config": config})
            while self._alive and not self._broken.is_set():
                self._alive = False
                with suppress(TimeoutError):
                    async with asyncio.timeout(2.5 * settings.beat_seconds):
                        await self._broken.wait()

    def _receive(self, message: Msg) -> None:
        self._alive = True
        if not message.reply:  # a heartbeat, which says how many were delivered
            if (message.headers or {}).get("Nats-Last-Consumer") != str(self._count):
                self._broken.set()
            return
        sequence = message.metadata.sequence
        if sequence.consumer != self._count + 1:
            self._broken.set()
            return
        self._count, self.position = sequence.consumer, sequence.stream
        self._hear(message.subject[self._root :].partition(".")[2], sequence.stream)
