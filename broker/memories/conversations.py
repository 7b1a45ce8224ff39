"""What a user and their agent have said to each other, read back from the sessions."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from reveil.broker.broker import Broker
from reveil.broker.keys import UserKeys
from reveil.broker.watching import views
from reveil.config.errors import NotFoundError
from reveil.config.events import Message
from reveil.config.journal import Ended, Entry, Heard, Line, Opened, Sent, decode_journal
from reveil.config.names import JOB_THREAD, Address
from reveil.config.records import Arrived

MOST_SESSIONS = 1_000
_MOST_THREADS = 50
_MOST_BYTES = 32_000_000
_MOST_SECONDS = 5


class Said(NamedTuple):
    """A message, and when it entered its session, which can be long after it was sent."""

    entered: int
    line: Line


class Conversation(NamedTuple):
    """One session's messages. `active` is when it last took or sent something."""

    session: str
    thread: str
    active: int
    said: list[Said]


class Recent(NamedTuple):
    """Conversations, the latest first. Unless `whole`, a bound left older ones unread."""

    conversations: list[Conversation]
    whole: bool


def said(entries: Sequence[Entry]) -> list[Said]:
    """A session's messages, but for those of a run that crashed: they could end the next too."""
    crashed = {e.run for e in entries if isinstance(e, Ended) and e.outcome == "crashed"}
    found = []
    for entry in entries:
        if isinstance(entry, Sent):
            found.append(Said(entry.at, Line(entry.at, "agent", entry.text)))
        elif isinstance(entry, Heard) and entry.run not in crashed:
            found += [
                Said(entry.at, Line(item.at, "user", item.event.text))
                for item in entry.items
                if isinstance(item, Arrived) and isinstance(item.event, Message)
            ]
    return found


async def inboxes(broker: Broker, keys: UserKeys) -> tuple[list[UserKeys], bool]:
    """The user's main inbox and latest threads, with no jobs, and whether those are all."""
    names = [name for name in await views.threads(broker, keys) if not name.startswith(JOB_THREAD)]
    main, *threads = [broker.keys.of(Address(keys.user, name)) for name in names]
    if len(threads) > _MOST_THREADS:
        members = [thread.member for thread in threads]
        scores = await broker.redis.call("ZMSCORE", keys.shard.threads, *members)
        latest = dict(zip(members, scores, strict=True))
        threads.sort(key=lambda thread: -float(latest[thread.member] or 0))
    return [main, *threads[:_MOST_THREADS]], len(threads) <= _MOST_THREADS


async def recent(broker: Broker, keys: UserKeys, *, since: int = 0, until: str = "") -> Recent:
    """Read back through all threads together: to a time, to the session `until`, or to a bound."""
    deadline, room = time.monotonic() + _MOST_SECONDS, _MOST_BYTES
    heads: list[tuple[Conversation, str, AsyncIterator[tuple[Opened, bytes]]]] = []

    async def step(thread: str, sessions: AsyncIterator[tuple[Opened, bytes]]) -> None:
        nonlocal room
        if found := await anext(sessions, None):
            opened, journal = found
            room -= len(journal)
            entries = decode_journal(journal)
            active = max((e.at for e in entries if isinstance(e, Heard | Sent)), default=0)
            if active > since:
                conversation = Conversation(opened.session, thread, active, said(entries))
                heads.append((conversation, thread, sessions))

    each, whole = await inboxes(broker, keys)
    await asyncio.gather(*(step(k.address.thread, views.sessions(broker, k)) for k in each))
    read: list[Conversation] = []
    while heads and len(read) < MOST_SESSIONS:
        heads.sort(key=lambda head: head[0].active)
        conversation, thread, sessions = heads.pop()
        read.append(conversation)
        if conversation.session == until or room < 0 or time.monotonic() > deadline:
            return Recent(read, False)
        await step(thread, sessions)
    return Recent(read, whole and not heads)


async def find(broker: Broker, keys: UserKeys, session: str) -> Conversation:
    """One conversation, within the reach of a search."""
    for conversation in (await recent(broker, keys, until=session)).conversations:
        if conversation.session == session:
            return conversation
    raise NotFoundError(f"no session {session[:80]!r} is kept; use an id that a search gave")
