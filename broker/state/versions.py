"""Stored versions, and asking the workers that run now whether they can load one."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import msgspec
from msgspec import Struct
from nats import errors
from nats.aio.msg import Msg

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump
from reveil.config.schedule import Declaration

ENROL_SECONDS = 3600

_MOST_WORKERS = 5000


class Applied(Struct, frozen=True):
    """A stored version. `digest` is that of its manifest's content."""

    id: str
    at: int
    digest: str
    file: str


class Question(Struct, frozen=True):
    """Load a stored version and keep it ready, or only try a manifest that is not stored."""

    version: str = ""
    manifest: str = ""


class Verdict(Struct, frozen=True):
    """A worker's answer: the version's schedules, or else why it cannot load it.

    With neither, the worker has not answered.
    """

    worker: str
    declaration: Declaration | None = None
    refusal: str = ""


async def store(broker: Broker, manifest: str, digest: str, file: str) -> Applied:
    """Store a manifest as the next version, unless one has the same content."""
    keys = broker.keys
    while True:
        known = await get_all(broker)
        if same := next((each for each in known.values() if each.digest == digest), None):
            return same
        new = Applied(f"v{len(known) + 1}", await broker.now(), digest, file)
        writes = [("HSET", keys.applied, new.id, dump(new))]
        writes.append(("HSET", keys.manifests, new.id, manifest))
        if await broker.transact(Change(writes, [(len(known), "HLEN", keys.applied)])):
            return new


async def get_all(broker: Broker) -> dict[str, Applied]:
    """Every stored version, oldest first."""
    found = await broker.redis.records(broker.keys.applied, Applied)
    return dict(sorted(found.items(), key=lambda pair: int(pair[0][1:])))


async def manifest(broker: Broker, version: str) -> str:
    """A version's manifest; empty if there is no such version."""
    found: bytes = await broker.redis.call("HGET", broker.keys.manifests, version) or b""
    return found.decode()


async def enrol(broker: Broker, worker: str) -> None:
    """Have a worker asked from now on. Those that stopped long ago make way."""
    key, now = broker.keys.workers, await broker.now()
    trim = ("ZREMRANGEBYRANK", key, 0, -_MOST_WORKERS - 1)
    await broker.transact(Change([("ZADD", key, now, worker), trim]))


@asynccontextmanager
async def answering(
    broker: Broker, worker: str, judge: Callable[[Question], Awaitable[Verdict]]
) -> AsyncIterator[None]:
    """Answer the questions that are put to a worker."""

    async def answer(message: Msg) -> None:
        verdict = await judge(msgspec.json.decode(message.data, type=Question))
        await broker.nats.tell(message.reply, msgspec.json.encode(verdict))

    subscription = await broker.nats.client.subscribe(_subject(broker, worker), cb=answer)
    try:
        await enrol(broker, worker)
        yield
    finally:
        with suppress(errors.Error):
            await subscription.unsubscribe()


async def ask(broker: Broker, question: Question, seconds: float) -> list[Verdict]:
    """The verdict of each worker that runs. NATS says at once which ones do not."""
    body = msgspec.json.encode(question)

    async def ask_one(worker: str) -> Verdict | None:
        try:
            reply = await broker.nats.client.request(_subject(broker, worker), body, seconds)
        except errors.NoRespondersError:
            return None
        except TimeoutError:
            return Verdict(worker)
        return msgspec.json.decode(reply.data, type=Verdict)

    workers = await broker.redis.call("ZRANGE", broker.keys.workers, 0, -1)
    verdicts = await asyncio.gather(*(ask_one(worker.decode()) for worker in workers))
    return [verdict for verdict in verdicts if verdict]


def _subject(broker: Broker, worker: str) -> str:
    return broker.subjects.bell(f"load.{worker}")
