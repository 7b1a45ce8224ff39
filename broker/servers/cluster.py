"""Redis Cluster: which node has which slot, and moving calls when that changes.

redis-py's own cluster client retries a failed pipeline out of order, and cannot WAIT.
"""

import asyncio
import random
from collections.abc import Callable

from redis import exceptions
from redis.asyncio import Redis as RedisClient
from redis.crc import key_slot

from reveil.broker.servers.pipeline import Call, Pipeline

Node = tuple[str, int]


class Slots:
    """The cluster's map, as some node last gave it."""

    def __init__(self, seed: Node, client_of: Callable[[Node], RedisClient]) -> None:
        self._seed = seed
        self._client_of = client_of
        self._ranges: list[tuple[range, Node]] = []
        self._asking = asyncio.Lock()
        self.nodes = {seed}
        """Primaries and replicas."""

    def primary(self, slot: int) -> Node:
        """The node that serves a slot. For a slot that none serves, one that will say so."""
        return next((node for slots, node in self._ranges if slot in slots), self._seed)

    def key_on_each_primary(self) -> list[str]:
        """Names that lead a command with no key of its own to each primary."""
        wanted = {node for _, node in self._ranges}
        found: dict[Node, str] = {}
        number = 0
        while len(found) < len(wanted):
            number += 1
            if (node := self.primary(slot_of(str(number)))) in wanted:
                found.setdefault(node, str(number))
        return list(found.values()) or [""]

    async def refresh(self) -> None:
        """Ask a node at random, since any one of them may be cut off and out of date."""
        async with self._asking:
            for node in random.sample(nodes := [*self.nodes | {self._seed}], len(nodes)):
                try:
                    async with asyncio.timeout(1), self._client_of(node) as client:
                        await self.ask(client, node)
                except (exceptions.RedisError, OSError):
                    continue
                return

    async def ask(self, client: RedisClient, asked: Node) -> None:
        """Take one node's word."""
        reply = await client.execute_command("CLUSTER", "SLOTS")  # type: ignore[no-untyped-call]
        if not reply:  # a node that has just joined knows nothing yet
            return
        self._ranges, self.nodes = [], set()
        for first, last, *members in reply:
            # No host means the one that was asked.
            nodes = [((host or b"").decode() or asked[0], port) for host, port, *_ in members]
            self._ranges.append((range(first, last + 1), nodes[0]))
            self.nodes.update(nodes)


class Router:
    """A pipeline for each primary, so that a node that is down holds up only its own slots."""

    def __init__(self, slots: Slots, pipeline_to: Callable[[Node, "Router"], Pipeline]) -> None:
        self._slots = slots
        self._pipeline_to = pipeline_to
        self._pipelines: dict[Node, Pipeline] = {}
        self._routes: dict[int, Pipeline] = {}

    def add(self, call: Call) -> None:
        """Queue a call on the pipeline of its key's slot."""
        self._route(slot_of(call[3])).add(call)

    async def reroute(self, pipeline: Pipeline) -> None:
        """Move the slots that a pipeline's node has lost, each with its waiting calls.

        No one else moves them, or a new call could pass one that is still waiting there.
        """
        await self._slots.refresh()
        self._routes = {slot: to for slot, to in self._routes.items() if to is not pipeline}
        calls, pipeline.calls = pipeline.calls, []
        for call in calls:
            if not call[2].done():
                self._route(slot_of(call[3])).add(call)

    async def close(self) -> None:
        """Drop what is unsent, and disconnect."""
        await asyncio.gather(*(pipeline.close() for pipeline in self._pipelines.values()))

    def _route(self, slot: int) -> Pipeline:
        if slot not in self._routes:
            node = self._slots.primary(slot)
            if node not in self._pipelines:
                self._pipelines[node] = self._pipeline_to(node, self)
            self._routes[slot] = self._pipelines[node]
        return self._routes[slot]


def slot_of(key: str) -> int:
    """A key's slot."""
    return key_slot(key.encode())
