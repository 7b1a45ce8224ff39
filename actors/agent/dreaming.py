"""Dreaming: a quiet schedule, whose gate gives a sub-agent what was said since the last dream."""

import asyncio
from datetime import timedelta
from typing import TypeGuard

from msgspec.structs import replace

from reveil.actors.agent.prompt import briefing, framing
from reveil.actors.agent.wake import Wake
from reveil.broker.change import Change
from reveil.broker.memories import conversations, memory
from reveil.broker.queues import outbox, timers
from reveil.broker.watching import views
from reveil.config.cron import local
from reveil.config.dreaming import DREAM_THREAD, DREAMING
from reveil.config.journal import Postponed
from reveil.config.money import caps, nanos
from reveil.config.outbound import RunEnded
from reveil.config.records import Fired, Task, Waiting
from reveil.config.seams import NATS

_READ_TO = "dreamed"
_PAUSE_MS = 600_000
_MOST_CHARACTERS = 60_000
_MOST_IN_LINE = 1_000


def is_occurrence(item: Waiting | None, wake: Wake) -> TypeGuard[Fired]:
    """Whether an item is the firing of the schedule that starts dreams."""
    is_named = isinstance(item, Fired) and item.key == timers.SCHEDULE + DREAMING
    return is_named and wake.agent.dreaming is not None


async def screen(wake: Wake, fired: Fired) -> Task | None:
    """The task that an occurrence becomes, if there is news and money to spare."""
    assert wake.agent.dreaming
    inbox, budget = wake.inbox, wake.budget
    if wake.thread != DREAM_THREAD:  # read here, the sessions would hold up the user's messages
        parcel = timers.Parcel(fired)
        inbox.stage(timers.post(wake.keys, DREAM_THREAD, DREAMING, parcel, inbox.now()))
        return None
    share = nanos(budget.usd_per_day * wake.agent.dreaming.share)
    money = min(share, nanos(budget.usd_per_run), await _spare(wake))
    if money <= 0:
        return None
    text, read_to = await _news(wake, int(inbox.fields.get(_READ_TO, 0)))
    ms = round(budget.seconds * 1000)
    return (
        Task(str(read_to), DREAMING, DREAM_THREAD, "", money, ms, text, tainted=True)
        if text
        else None
    )


async def gives_way(wake: Wake) -> bool:
    """Before a model call: end a dream whose user needs the money, and pause it while they work."""
    if wake.thread != DREAM_THREAD:
        return False
    if await _spare(wake) <= 0:
        wake.fail("day_budget", "what is left is kept for the user")
        return True
    if not await _user_is_served(wake):
        return False
    now = wake.inbox.now()
    wake.record(Postponed(now, now + _PAUSE_MS, "yielding"))
    return True


def finish(wake: Wake, task: Task, ended: RunEnded) -> None:
    """Announce a dream, which wakes nobody. What no model has dealt with is left for the next."""
    inbox = wake.inbox
    if ended.steps and ended.outcome not in ("model_error", "crashed"):
        inbox.fields[_READ_TO] = task.job
        inbox.stage(Change([("HSET", wake.keys.state, _READ_TO, task.job)]))
    inbox.stage(outbox.add(wake.keys, NATS, ended, inbox.now()))


async def _spare(wake: Wake) -> int:
    """What the caps leave once the user has half a day's money, or all that yesterday took."""
    user = await views.user(wake.broker, wake.keys)  # this inbox's copy lacks what others spent
    spent, today = user.spent if user else {}, local(wake.inbox.now(), wake.profile.timezone).date()
    yesterday = spent.get(str(today - timedelta(days=1)), 0)
    needed = max(nanos(wake.budget.usd_per_day) // 2, yesterday)
    left = (cap - spent.get(period, 0) for period, cap in caps(wake.budget, str(today)).items())
    return min(left) - needed


async def _user_is_served(wake: Wake) -> bool:
    """Whether a worker holds one of the user's conversations."""
    redis = wake.broker.redis
    inboxes, _ = await conversations.inboxes(wake.broker, wake.keys)
    held = await asyncio.gather(*(redis.call("HEXISTS", keys.inbox, "baton") for keys in inboxes))
    journals = [keys.journal for keys, is_held in zip(inboxes, held, strict=True) if is_held]
    return bool(journals and await redis.call("EXISTS", *journals))


async def _news(wake: Wake, since: int) -> tuple[str, int]:
    """The task's text and the time that it reaches. The agent's own messages alone are no news."""
    recent, index = await asyncio.gather(
        conversations.recent(wake.broker, wake.keys, since=since),
        memory.index(wake.broker.redis, wake.keys),
    )
    said = [
        (entered, each.session, line)
        for each in recent.conversations
        for entered, line in each.said
        if entered > since
    ]
    written = [memory.written_at(file) for file in index.values() if file.by != "dream"]
    if max(written, default=0) <= since and all(line.who != "user" for _, _, line in said):
        return "", since
    said.sort(key=lambda each: each[0])
    lines, room = [], _MOST_CHARACTERS
    for _, session, line in reversed(said):
        shown = briefing.quoted(wake, replace(line, text=briefing.clip(line.text, _MOST_IN_LINE)))
        lines.append(f"session {session} {shown}")
        if (room := room - len(lines[-1])) < 0:
            break
    cut = "" if recent.whole and len(lines) == len(said) else " Only the latest part is shown."
    history = framing.frame("data", "\n".join(reversed(lines)))
    read_to = max(since, *written, *(entered for entered, _, _ in said))
    return f"Tidy the memory files. This was said since the last time.{cut}\n{history}", read_to
