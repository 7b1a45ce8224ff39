"""sleepers: what a user costs asleep and with an open session, and what idle roles cost."""

from collections.abc import Iterable
from functools import partial

import msgspec

from bench.harness import BenchError
from bench.harness.deployment import deploy, start_gateway
from bench.harness.trials import Figures, System, Trial
from bench.sleepers import AGENT_FILE, gauges
from bench.sleepers.population import HOUR, move_to_noon
from bench.wake.workload import QUESTION
from reveil import connect
from reveil.broker import clock
from reveil.broker.broker import Broker
from reveil.broker.queues import timers
from reveil.config.names import Address
from reveil.local import LocalServers

_ROLES = ("agent", "timer", "dispatcher", "gateway")
_WEEK_OF_EVENTS = 7 * 20
# With no id, it leaves no dedup record. Those are measured apart.
_MESSAGE = {"kind": "message", "text": QUESTION}


async def asleep(trial: Trial, users: int = 20_000, idle_seconds: float = 20) -> Figures:
    """Each user has one run of model, tool, model, send. Then their sessions close."""
    processes = trial.processes
    layout = [(role,) for role in _ROLES[:-1]]
    async with (
        deploy(processes, AGENT_FILE, layout) as settings,
        connect(settings=settings) as client,
    ):
        await start_gateway(processes, AGENT_FILE, settings)
        started = processes.pids("servers") + processes.pids("worker")
        pids = dict(zip(("NATS", "Redis", *_ROLES), started, strict=True))
        empty_nats = gauges.resident_bytes(pids["NATS"])
        figures = {f"MB at start, {r}": gauges.resident_bytes(pids[r]) / 1e6 for r in _ROLES}
        figures |= await _wake_and_sleep(trial, client.broker, users)
        for name, percent in (await gauges.core_percents(pids, idle_seconds)).items():
            figures[f"idle % of a core, {name}"] = percent
        figures["NATS MB after the load"] = gauges.resident_bytes(pids["NATS"]) / 1e6
        figures |= await _dedup_records(trial, client.broker)
    # A restart drops the caches, which follow the load and not the number of users.
    with LocalServers(processes.folder / "servers", redis=False) as local:
        assert local.nats
        grown = gauges.resident_bytes(local.nats.pid) - empty_nats
    return figures | {"NATS memory bytes a user, restarted": grown / users}


async def _wake_and_sleep(trial: Trial, broker: Broker, users: int) -> Figures:
    names, noon = broker.subjects, await move_to_noon(broker)
    empty = await gauges.redis_bytes(broker)

    await _publish(broker, ((user, _MESSAGE) for user in range(users)))
    outbox = await _filled(trial, broker, names.outbox_stream, 2 * users)  # a reply and a run
    events = await _filled(trial, broker, names.inbox_stream, users)
    awake = await gauges.redis_bytes(broker)

    await clock.set_time(broker, noon + 2 * HOUR)
    archive = await _filled(trial, broker, names.archive_stream, users)
    closings = await _filled(trial, broker, names.inbox_stream, 2 * users) - events
    sleeping = await gauges.redis_bytes(broker)
    kinds = await gauges.bytes_by_kind(broker)
    if kinds["journal"] or not kinds["timers"]:
        raise BenchError("the users are not asleep with a schedule")

    totals = {
        "Redis bytes a sleeping user": sleeping - empty,
        **{f"- in `{kind}` keys": size for kind, size in kinds.most_common(5)},
        "Redis bytes an open session": awake - sleeping,
        "NATS disk bytes an event": events,
        "NATS disk bytes a run": outbox,
        "NATS disk bytes a closed session": archive + closings,
    }
    return {label: total / users for label, total in totals.items()}


async def _dedup_records(trial: Trial, broker: Broker) -> Figures:
    """One user's, for each of two settings. A `cancel` leaves its record and causes no run."""
    figures = {}
    for user, entries in enumerate((128, 512)):  # Redis's default, and that of compose.yaml
        await broker.redis.call("CONFIG", "SET", "zset-max-listpack-entries", entries)
        await _publish(
            broker, ((user, {"kind": "cancel", "id": id}) for id in range(_WEEK_OF_EVENTS))
        )
        seen = broker.keys.of(_address(user)).seen
        records = partial(broker.redis.call, "ZCARD", seen)
        await trial.processes.until("dedup records", records, _WEEK_OF_EVENTS)
        label = f"Redis bytes a week of ids, listpack {entries}"
        figures[label] = await gauges.key_bytes(broker, seen)
    return figures


async def _filled(trial: Trial, broker: Broker, stream: str, messages: int) -> int:
    """Wait until a stream has this many messages and all is quiet. Returns its bytes."""

    async def count() -> int:
        return (await gauges.stream_state(broker, stream))["messages"]

    await trial.processes.until(stream, count, messages)
    await clock.until_quiet(broker, [timers.QUEUE])
    return (await gauges.stream_state(broker, stream))["bytes"]


async def _publish(broker: Broker, events: Iterable[tuple[int, object]]) -> None:
    for user, event in events:
        await broker.nats.publish(broker.subjects.inbox(_address(user)), msgspec.json.encode(event))


def _address(user: int) -> Address:
    return Address(f"u{user:07}@example.com", "")


SYSTEMS = (System("reveil", asleep),)
