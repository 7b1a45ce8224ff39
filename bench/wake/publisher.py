"""The harness's end of a publisher. As a program, the publisher for Reveil or for Restate."""

import asyncio
import os
import sys
from collections.abc import Sequence

import aiohttp
import msgspec
import nats
import uvloop

from bench.harness import BenchError
from bench.harness.processes import Processes
from bench.wake.lanes import Batch, Publish, serve
from bench.wake.workload import event_of


class Publisher:
    """A process of the group "publisher". A peer with a client library gives its own command."""

    def __init__(
        self, processes: Processes, system: str, url: str, command: Sequence[object] = ()
    ) -> None:
        command = command or (sys.executable, "-m", __name__, system)
        self._child = processes.start("publisher", *command, env={"URL": url}, piped=True)

    async def publish(self, batch: Batch) -> dict[int, float]:
        """Publish a batch, and return when the publishing of each event began."""
        orders, answers = self._child.process.stdin, self._child.process.stdout
        assert orders and answers
        orders.write(msgspec.json.encode(batch) + b"\n")
        orders.flush()
        if not (line := await asyncio.to_thread(answers.readline)):
            raise BenchError("the publisher ended early")
        return msgspec.json.decode(line, type=dict[int, float])


def _body(id: str) -> bytes:
    return msgspec.json.encode(event_of(id))


async def _to_reveil(url: str) -> Publish:
    stream = (await nats.connect(url)).jetstream(timeout=30)

    async def publish(user: str, id: str) -> None:
        # No Nats-Msg-Id: NATS would drop the duplicates, and Reveil's own check would go untried.
        await stream.publish(f"reveil.wake.inbox.{user}", _body(id))

    return publish


async def _to_restate(url: str) -> Publish:
    session = aiohttp.ClientSession(url, raise_for_status=True)

    async def publish(user: str, id: str) -> None:
        headers = {"content-type": "application/json", "idempotency-key": id}
        async with session.post(
            f"/Agent/{user}/wake/send", data=_body(id), headers=headers
        ) as sent:
            await sent.read()

    return publish


async def _serve(system: str, url: str) -> None:
    await serve(await {"reveil": _to_reveil, "restate": _to_restate}[system](url))


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1], os.environ["URL"]))
