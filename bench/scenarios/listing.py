"""listing: a page of 50 of each listing, among 1,000 users and among 1,000,000."""

import asyncio
from collections import defaultdict
from functools import partial
from typing import Any

import msgspec

from bench.harness.deployment import deploy
from bench.harness.growth import milliseconds
from bench.harness.stage import Stage
from bench.harness.trials import Figures, System, Trial
from bench.sleepers import AGENT_FILE
from bench.sleepers.agent import agent
from bench.sleepers.population import until_log_is_rewritten
from reveil import Client, RunEnded, connect
from reveil.broker.change import Change, Command, dump
from reveil.broker.queues import timers
from reveil.broker.state import requests
from reveil.config.names import Address, new_id
from reveil.config.records import DeadLetter, Request, Timer

_KINDS = "users", "runs", "timers", "requests", "dead_letters"
_DUE = 4_000_000_000_000


async def measure(trial: Trial, users: int) -> Figures:
    figures = {}
    async with (
        deploy(trial.processes, AGENT_FILE, ()) as settings,
        connect(agent, settings) as client,
    ):
        await _fill(client, count := max(1_000, trial.scaled(users)))
        await until_log_is_rewritten(Stage(trial, client))
        for kind in _KINDS:
            page = getattr(client, kind).page
            second = partial(page, after=(await page()).next)
            figures[f"{kind}, first page"] = await milliseconds(page, 31)
            figures[f"{kind}, second page"] = await milliseconds(second, 31)
        middle = f"user{count // 10 * 5}"
        views = {  # what else the console asks for
            "totals": client.agent.get,
            "figures": client.figures.get,
            "users by prefix": partial(client.users.page, prefix="user7", limit=8),
            "a user's day": partial(client.runs.day, "user5"),
            "a user's messages": partial(client.messages.page, user=middle),
            "a user's runs": partial(client.runs.page, user=middle),
        }
        for label, view in views.items():
            figures[label] = await milliseconds(view, 31)
        await client.agent.suspend()
        figures["resuming the agent"] = await milliseconds(client.agent.resume, 1)
    return figures


async def _fill(client: Client, count: int) -> None:
    """Store what workers would have, without running them."""
    broker = client.broker
    now = await broker.now()
    for start in range(0, count, 5_000):
        writes: dict[int, list[Command]] = defaultdict(list)
        for number in range(start, min(count, start + 5_000)):
            user = f"user{number}"
            keys = broker.keys.of(Address(user))
            own = writes[keys.shard.number]
            own.append(("ZADD", keys.shard.users, 0, user))
            own += timers.arm(keys, "s:brief", Timer(_DUE, "0 8 * * *", "UTC")).writes
            if number % 10 == 0:
                own += requests.add(keys, Request("r1", "", "", "", "pay", {}, "", _DUE + 1)).writes
                own.append(
                    ("HSET", keys.dead, "1", dump(DeadLetter("1", "in", user, "", 1, "", b"")))
                )
                own.append(("ZADD", keys.shard.dead, 1, f"{user} 1"))
            if number % 5 == 0:
                await broker.nats.tell(broker.subjects.runs(user), _announcement(user, now))
        await asyncio.gather(*(broker.transact(Change(own)) for own in writes.values()))
        await broker.nats.last_sequence(broker.subjects.outbox_stream)


def _announcement(user: str, now: int) -> bytes:
    """An ended run."""
    id = new_id(now)
    fields: dict[str, Any] = dict.fromkeys(["model", "version", "session"], "")
    fields |= dict.fromkeys(["steps", "input_tokens", "cached_tokens", "output_tokens"], 0)
    run = RunEnded(
        id=id, user=user, run=id, outcome="silence", usd=0, seconds=0, began=now, **fields
    )
    return msgspec.json.encode(run)


SYSTEMS = (
    System("thousand", partial(measure, users=1_000)),
    System("million", partial(measure, users=1_000_000)),
)
TWO_SIZES = True
ROUNDS = 1
