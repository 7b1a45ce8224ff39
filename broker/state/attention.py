"""What is stored about unprompted messages: a user's allowance, and what waits for a digest."""

import asyncio

import msgspec
from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump
from reveil.broker.inboxes.inbox import Inbox

_FIELD = "attention"


class Allowance(Struct, frozen=True, array_like=True):
    """One user's.

    Attributes:
        day: The day on which `used` and `urgent` were counted.
        welcomed: They have answered or liked something on that day.
        unjudged: The latest messages that they have neither answered nor rated, with the time
            and the version that sent each.
    """

    daily: int
    day: str = ""
    used: int = 0
    urgent: int = 0
    welcomed: bool = False
    unjudged: tuple[tuple[str, int, str], ...] = ()


def get(inbox: Inbox) -> Allowance | None:
    """The user's allowance, if anything has been sent unprompted."""
    stored = inbox.fields.get(_FIELD)
    return msgspec.json.decode(stored, type=Allowance) if stored else None


def put(inbox: Inbox, allowance: Allowance) -> None:
    """Store it, unless another thread has used some of it meanwhile."""
    inbox.swap_field(_FIELD, dump(allowance))


def hold(inbox: Inbox, text: str) -> None:
    """Keep a message for the user's next digest."""
    inbox.stage(Change([("RPUSH", inbox.keys.digest, text)]))


async def release(inbox: Inbox, most: int) -> tuple[list[str], bool]:
    """Take the oldest held messages. Also says whether more are left."""
    held = await inbox.broker.redis.call("LRANGE", inbox.keys.digest, 0, most)
    texts = [text.decode() for text in held[:most]]
    inbox.stage(Change([("LTRIM", inbox.keys.digest, len(texts), -1)]))
    return texts, len(held) > most


def no_more(inbox: Inbox, released: list[str]) -> Change:
    """Requires that no other thread has held a message since these were read."""
    return Change(guards=[(len(released), "LLEN", inbox.keys.digest)])


def count(inbox: Inbox, what: str, number: int = 1) -> None:
    """Add to the agent's count of "unprompted" messages, or of those found "useful"."""
    inbox.stage(Change([("HINCRBY", inbox.keys.shard.counts, what, number)]))


async def useful_share(broker: Broker) -> float | None:
    """The share of all unprompted messages that were answered or rated useful."""
    shards = await asyncio.gather(
        *(broker.redis.records(s.counts, int) for s in broker.keys.shards)
    )
    sent = sum(counts.get("unprompted", 0) for counts in shards)
    return sum(counts.get("useful", 0) for counts in shards) / sent if sent else None
