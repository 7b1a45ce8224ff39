"""Money spent or reserved, in nanodollars, by period: a day is "2027-03-01", a month "2027-03"."""

import asyncio
from datetime import date, timedelta

from reveil.broker.broker import Broker
from reveil.broker.change import Change, at_most
from reveil.broker.inboxes.inbox import Inbox

_KEEP_MS = 400 * 86_400_000
_HOLD_MS = 86_400_000
_CALL = "call:"


def spent(inbox: Inbox, period: str) -> int:
    """What the user has spent in one of their days or months."""
    return int(inbox.fields.get(f"d:{period}", 0))


def reserve(inbox: Inbox, day: str, nanos: int, caps: dict[str, int], until: int) -> None:
    """Set money aside, unless another thread has meanwhile left too little under a period's cap."""
    key = inbox.keys.state
    if f"d:{day}" not in inbox.fields:
        # Yesterday stays, or moving between time zones would reset the cap.
        yesterday = str(date.fromisoformat(day) - timedelta(days=1))
        periods = [field[2:] for field in inbox.fields if field.startswith("d:")]
        if old := [f"d:{period}" for period in periods if period < yesterday[: len(period)]]:
            inbox.stage(Change([("HDEL", key, *old)]))
    for period, cap in caps.items():
        inbox.stage(at_most(key, f"d:{period}", cap - nanos))
    inbox.stage(Change([("HSET", key, _CALL + inbox.keys.address.thread, until)]))
    _charge(inbox, day, nanos)


def release(inbox: Inbox, day: str, reserved: int, cost: int) -> None:
    """Replace what was reserved for a call by what it cost."""
    inbox.stage(Change([("HDEL", inbox.keys.state, _CALL + inbox.keys.address.thread)]))
    _charge(inbox, day, cost - reserved)


def others_hold_some(inbox: Inbox) -> bool:
    """Whether what the user has spent includes the worst case of another thread's call."""
    own, now = _CALL + inbox.keys.address.thread, inbox.now()
    calls = (until for f, until in inbox.fields.items() if f.startswith(_CALL) and f != own)
    return any(int(until) > now for until in calls)


def _charge(inbox: Inbox, day: str, nanos: int) -> None:
    key, fields = inbox.keys.state, inbox.fields
    of_day, of_month = f"d:{day}", f"d:{day[:7]}"
    fields[of_day] = str(int(fields.get(of_day, 0)) + nanos)
    fields[of_month] = str(int(fields.get(of_month, 0)) + nanos)
    inbox.stage(Change((("HINCRBY", key, of_day, nanos), ("HINCRBY", key, of_month, nanos))))


def count(inbox: Inbox, nanos: int) -> None:
    """Add an ended run's cost to the agent's day in UTC."""
    day = str(date(1970, 1, 1) + timedelta(days=inbox.now() // 86_400_000))
    key = inbox.keys.shard.spend(day[:7])
    inbox.stage(Change((("HINCRBY", key, day, nanos), ("PEXPIRE", key, _KEEP_MS))))


async def agent_spend(broker: Broker, month: str) -> dict[str, int]:
    """What the agent's ended runs cost on each day of a month."""
    days: dict[str, int] = {}
    shards = (broker.redis.records(shard.spend(month), int) for shard in broker.keys.shards)
    for found in await asyncio.gather(*shards):
        for day, nanos in found.items():
            days[day] = days.get(day, 0) + nanos
    return dict(sorted(days.items()))


async def hold(broker: Broker, call: str, nanos: int, caps: dict[str, int], until: int) -> bool:
    """Set money aside under the caps of the agent as a whole, if they have room."""
    key, holds = broker.keys.hold(call), broker.keys.holds
    change = Change([("SET", key, nanos, "PX", _HOLD_MS), ("ZADD", holds, until, call)])
    change += Change([("ZREMRANGEBYSCORE", holds, 0, until - _HOLD_MS)])  # what crashes left
    for period, cap in caps.items():
        fund = broker.keys.fund(period)
        change += Change([("INCRBY", fund, nanos), ("PEXPIRE", fund, _KEEP_MS)])
        change += Change(guards=[(cap - nanos, "GET", fund)])
    # The guard on the hold makes a retry change nothing, and then its first try is what counts.
    once = Change(guards=[("", "GET", key)])
    return await broker.transact(change + once) or bool(await broker.redis.call("EXISTS", key))


async def spent_period(broker: Broker, nanos: int, caps: dict[str, int], now: int) -> str | None:
    """The longest period that has no room for a sum, unless calls under way may yet make some."""
    under_way, *funds = await asyncio.gather(
        broker.redis.call("ZCOUNT", broker.keys.holds, now, "+inf"),
        *(broker.redis.call("GET", broker.keys.fund(period)) for period in caps),
    )
    full = [p for p, used in zip(caps, funds, strict=True) if int(used or 0) + nanos > caps[p]]
    return None if under_way else min(full, default=None)


async def settle(broker: Broker, call: str, held: int, cost: int, periods: list[str]) -> None:
    """Replace what was set aside for a call by what it cost, once."""
    key = broker.keys.hold(call)
    writes = [("INCRBY", broker.keys.fund(period), cost - held) for period in periods]
    ended = [("DEL", key), ("ZREM", broker.keys.holds, call)]
    await broker.transact(Change([*ended, *writes], guards=[(str(held), "GET", key)]))
