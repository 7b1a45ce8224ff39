"""Many users in seconds: copies of one whose records the real roles have made."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from bench.harness import BenchError
from bench.harness.stage import Stage
from reveil.broker import clock
from reveil.broker.broker import Broker
from reveil.broker.queues import outbox, timers
from reveil.config.names import Address
from reveil.config.seams import NATS

HOUR = 3_600_000

_AT_ONCE = 20_000
# A record is a key, or a member of a sorted set.
_COPY = """
local records = cjson.decode(ARGV[2])
for user in string.gmatch(ARGV[3], '%S+') do
  for _, r in ipairs(records) do
    if r.source then
      redis.call('COPY', r.source, ARGV[1] .. r.before .. user .. r.after)
    else
      redis.call('ZADD', ARGV[1] .. r.set, r.score, r.before .. user .. r.after)
    end
  end
end
"""


def names(kind: str, count: int) -> list[str]:
    """Ids of 20 characters, if the kind is a letter."""
    return [f"{kind}{number:07}@example.com" for number in range(count)]


async def move_to_noon(broker: Broker) -> int:
    """Move the clock far from the schedule's next occurrence, and return the time."""
    now = await broker.now()
    noon = now - now % (24 * HOUR) + 36 * HOUR
    await clock.set_time(broker, noon)
    return noon


async def until_quiet(broker: Broker) -> None:
    await clock.until_quiet(broker, [timers.QUEUE, outbox.queue_name(NATS)])


async def copy_user(broker: Broker, original: str, users: Sequence[str]) -> None:
    """Give each user all that Redis holds of the original: keys, and entries in shards' sets."""
    records = msgspec.json.encode(await _records(broker, original))
    for start in range(0, len(users), _AT_ONCE):
        shards = defaultdict(list)
        for user in users[start : start + _AT_ONCE]:
            shards[broker.keys.of(Address(user)).shard.base].append(user)
        await asyncio.gather(
            *(
                broker.redis.call("EVAL", _COPY, 0, base, records, " ".join(some))
                for base, some in shards.items()
            )
        )


async def _records(broker: Broker, user: str) -> list[dict[str, str]]:
    base, records = broker.keys.of(Address(user)).shard.base, []
    for key in map(bytes.decode, await broker.redis.call("KEYS", f"{base}:*")):
        before, is_own, after = key.removeprefix(base).partition(user)
        if is_own:
            records.append({"source": key, "before": before, "after": after})
        elif await broker.redis.call("TYPE", key) == b"zset":
            for member, score in await broker.redis.call("ZRANGE", key, 0, -1, "WITHSCORES"):
                start, is_own, end = member.decode().partition(user)
                if is_own:
                    records.append(
                        {"set": before, "score": f"{score:.0f}", "before": start, "after": end}
                    )
    if not any(record.get("set", "").endswith(timers.QUEUE) for record in records):
        raise BenchError(f"{user} has no schedule to copy")
    return records


async def give_past_events(stage: Stage, users: Sequence[str]) -> None:
    """Leave an acknowledged event of each user in the inbox stream, before any worker runs."""
    broker = stage.client.broker
    subjects, body = broker.subjects, b'{"kind":"message","text":"What is next?"}'
    for start in range(0, len(users), _AT_ONCE):
        *some, last = users[start : start + _AT_ONCE]
        for user in some:
            await broker.nats.tell(subjects.inbox(Address(user)), body)
        await broker.nats.publish(subjects.inbox(Address(last)), body)
        async for message in stage.pull(subjects.inbox_stream, subjects.consumer, len(some) + 1):
            await message.ack()
    await until_quiet(broker)


async def until_log_is_rewritten(stage: Stage) -> None:
    """Redis rewrites its log after such growth, in a process whose work is not a sleeper's."""

    async def done() -> int:
        info = await stage.client.broker.redis.call("INFO", "persistence")
        return not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"])

    await asyncio.sleep(0.2)  # Redis decides on a rewrite ten times a second
    await stage.trial.processes.until("Redis to rewrite its log", done)
