"""Calls to one Redis node. Those of concurrent runs share a pipeline, and so one disk sync."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

from hiredis import pack_command
from redis import exceptions
from redis.asyncio import Redis as RedisClient

from reveil.broker.servers.retries import Outage
from reveil.broker.servers.scripts import Script
from reveil.config.errors import UnavailableError

Call = tuple[Any, Script | None, "asyncio.Future[Any]", str]
"""A command or a script's packed arguments, the script, the future of the reply, and the key."""

LOST = (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.InvalidResponse, OSError)
"""The node did not answer."""

_NOT_NOW = {"READONLY", "MASTERDOWN", "NOREPLICAS", "BUSY", "LOADING", "NOSCRIPT", "UNBLOCKED"}
_NOT_HERE = {"MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN"}
_MOST_IN_PIPELINE = 512
_TOUCH = Script("touch")


class _UnconfirmedError(exceptions.RedisError):
    """Not every replica has the writes yet."""


class Pipeline:
    """Sends calls in order, and again if they may have been lost.

    Args:
        client: It makes the connection and reads the replies. Its pool and its own pipelines are
            not used: they would double the cost of a round trip.
        reroute: For a node of a cluster. Called after a failure, to take away the calls that now
            belong to another node.
    """

    def __init__(
        self,
        client: RedisClient,
        timeout: float,
        patience: float | None,
        reroute: Callable[["Pipeline"], Awaitable[None]] | None = None,
    ) -> None:
        self.calls: list[Call] = []
        """The calls that have no answer yet, oldest first."""
        self._client = client
        self._connection = client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        self._timeout = timeout
        self._patience = patience
        self._reroute = reroute
        self._loaded: set[Script | None] = {None}
        self._sender: asyncio.Task[None] | None = None

    def add(self, call: Call) -> None:
        """Queue a call behind those before it."""
        self.calls.append(call)
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_all())

    async def close(self) -> None:
        """Drop what is unsent, and disconnect."""
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])
        with suppress(*LOST):
            await self._connection.disconnect()

    async def _send_all(self) -> None:
        outage = None
        try:
            while self.calls:
                batch = self.calls[:_MOST_IN_PIPELINE]
                try:
                    if error := await self._attempt(batch):
                        outage = outage or Outage("Redis", self._patience)
                        await outage.wait(error)
                        if self._reroute:
                            await self._reroute(self)
                        continue
                except Exception as fault:
                    await self._connection.disconnect(nowait=True)  # replies may be left unread
                    for _, _, future, _ in batch:
                        if not future.done():
                            future.set_exception(fault)
                del self.calls[: len(batch)]
                outage = None
        finally:
            self._sender = None

    async def _attempt(self, batch: list[Call]) -> Exception | None:
        """Send a batch once. Returns why some of it must be sent again, if any must."""
        calls = [call for call in batch if not call[2].done()]
        error: Exception | None
        try:
            async with asyncio.timeout(self._timeout):
                error = _answer(calls, await self._exchange(calls)) if calls else None
        except _UnconfirmedError as unconfirmed:
            return unconfirmed
        except (*LOST, exceptions.ResponseError) as failure:
            if not _passes(failure):
                raise _refusal(failure) from None
            error = failure
        if error:
            # The address may lead to another server by now, which knows none of the scripts.
            self._loaded = {None}
            with suppress(*LOST):
                await self._connection.disconnect(nowait=True)
        return error

    async def _exchange(self, calls: list[Call], *after: tuple[Any, ...]) -> list[Any]:
        commands = [*self._commands(calls), *((command, None, 1) for command in after)]
        for _, script, _ in commands:
            # Ahead of its use: a call that was refused for want of it would lose its turn.
            if script not in self._loaded:
                await self._load(script)
        packed = [pack_command(command) for command, _, _ in commands]
        await self._connection.send_packed_command(packed, check_health=False)
        replies: list[Any] = []
        for command, script, count in commands:
            try:
                reply = await self._client.parse_response(self._connection, command[0])
                replies += reply if script else [reply]
            except exceptions.ResponseError as refusal:
                replies += [refusal] * count
        return replies

    def _commands(self, calls: list[Call]) -> Iterator[tuple[tuple[Any, ...], Script | None, int]]:
        """Each command, its script, and the number of calls that it stands for."""
        for script, neighbours in groupby(calls, itemgetter(1)):
            if script is None:
                yield from ((call[0], None, 1) for call in neighbours)
            elif self._reroute:
                # While a slot migrates, a script would fail halfway, at the first key that has
                # left. Naming a key that never exists makes Redis refuse it until all have moved.
                for packed, _, _, key in neighbours:
                    yield ("EVALSHA", script.sha, 2, key, _absent_beside(key), packed), script, 1
            else:
                arguments, _, _, keys = zip(*neighbours, strict=True)
                yield ("EVALSHA", script.sha, len(keys), *keys, *arguments), script, len(keys)

    async def _load(self, script: Script | None) -> None:
        assert script
        await self._connection.send_command("SCRIPT", "LOAD", script.source)
        await self._connection.read_response()
        self._loaded.add(script)


class ReplicatedPipeline(Pipeline):
    """Answers a call only once every replica that is in step with the primary has its writes.

    Until then the call is sent again, so after a failover the new primary has the last word.
    """

    _replicas = 0

    async def _exchange(self, calls: list[Call], *after: tuple[Any, ...]) -> list[Any]:
        expected = self._replicas
        touch = ("EVAL", _TOUCH.source, 1, calls[-1][3], b"\x90")
        wait = ("WAIT", expected, round(self._timeout * 500))
        # In one pipeline, since a connection that was opened again would have written nothing.
        after = (*((touch, wait) if expected else ()), ("INFO", "replication"))
        replies = await super()._exchange(calls, *after)
        replies, own = replies[: len(calls)], replies[len(calls) :]
        for reply in own:
            if isinstance(reply, Exception):
                raise reply
        self._replicas = replicas_in_step(own[-1])
        if (confirmed := own[1] if expected else 0) < self._replicas:
            if self._replicas > expected:
                return await self._exchange(calls)
            raise _UnconfirmedError(f"{confirmed} of {self._replicas} replicas confirmed a write")
        return replies


def replicas_in_step(info: dict[str, Any]) -> int:
    """The replicas that a primary's INFO shows, less those still taking their first copy."""
    count = int(info.get("connected_slaves", 0))
    states = (info.get(f"slave{n}", {}).get("state", "online") for n in range(count))
    return sum(state == "online" for state in states)


def _absent_beside(key: str) -> str:
    return f"{key}\n" if "{" in key else f"{key}{{{key}}}"


def _answer(calls: list[Call], replies: list[Any]) -> Exception | None:
    error, behind = None, set()
    for (_, _, future, key), reply in zip(calls, replies, strict=True):
        # A call behind one that is sent again goes again too, so that it still has the last word.
        if future.done() or key in behind:
            continue
        if not isinstance(reply, Exception):
            future.set_result(reply)
        elif _passes(reply):
            error = reply
            behind.add(key)
        else:
            future.set_exception(_refusal(reply))
    return error


def _passes(error: Exception) -> bool:
    code = getattr(error, "status_code", None)
    return isinstance(error, LOST) or code in _NOT_NOW or code in _NOT_HERE


def _refusal(error: Exception) -> UnavailableError:
    return UnavailableError(f"Redis refused a call: {error}")
