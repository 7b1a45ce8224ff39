"""Checks of the servers and the model key, each with what to do about it."""

import os
import time
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from reveil.broker.servers import fitness
from reveil.broker.servers.nats import Nats, connect_nats
from reveil.broker.servers.pipeline import replicas_in_step
from reveil.broker.servers.redis import Redis, connect_redis
from reveil.broker.servers.streams import replicas
from reveil.broker.storage.bucket import find_bucket
from reveil.config.errors import ConfigError, ReveilError, UnavailableError
from reveil.config.settings import Settings
from reveil.discovery import with_local_servers

__all__ = ["Finding", "diagnose"]

_PATIENCE = 3
_MOST_SKEW = 2.0
_PACKED = "zset-max-listpack-entries"
_PACKED_IDS = 512

Level = Literal["ok", "warn", "fail"]
_Results = AsyncIterator[tuple[Level, str, str]]


class Finding(Struct, frozen=True):
    """One check's result. "fail" means that Reveil will not work, and "warn" that it has a cost."""

    level: Level
    check: str
    text: str


async def diagnose(settings: Settings | None = None, *, model: bool = True) -> list[Finding]:
    """Check the servers, and with `model` the Anthropic key. One failure hides no other."""
    settings = with_local_servers(settings or Settings())
    parts: dict[str, Callable[[Settings], _Results]] = {"nats": _nats, "redis": _redis}
    findings = []
    for part, examine in (parts | {"model": _model} if model else parts).items():
        try:
            async for level, check, text in examine(settings):
                findings.append(Finding(level, check, text))
        except ReveilError as error:
            findings.append(Finding("fail", part, str(error)))
    return findings


async def _nats(settings: Settings) -> _Results:
    async with connect_nats(_given(settings.nats_url, "NATS"), settings, _PATIENCE) as nats:
        version = nats.server["version"]
        release = tuple(map(int, version.split(".")[:2]))
        if release < (2, 9):
            raise ConfigError(f"NATS {version} is too old; install 2.9 or later")
        yield "ok", "nats version", version
        if not nats.server.get("jetstream"):
            raise ConfigError("NATS runs without JetStream; start it with `nats-server -js`")
        count = replicas(nats, settings)
        skew = await _try_a_stream(nats, settings.namespace, count)
        if count >= 3:
            yield "ok", "nats replicas", f"a stream can have {count} replicas"
        else:
            fix = "run a cluster of 3, with REVEIL_NATS_REPLICAS unset"
            yield "warn", "nats replicas", f"{count}, so one server's loss stops all; {fix}"
        if release < (2, 10):
            fix = "use 2.10 or later with `sync_interval: always`"
            yield "warn", "nats durability", f"a power cut can lose 60 s of events; {fix}"
        else:
            fix = "see that it has `sync_interval: always`, or a power cut can lose 2 minutes"
            yield "warn", "nats durability", f"NATS does not tell clients how it syncs; {fix}"
        yield _clock("nats clock", skew)


async def _try_a_stream(nats: Nats, namespace: str, count: int) -> float:
    """How far the server's clock is ahead. Only a stream's time of creation shows that clock."""
    name = f"{namespace}__doctor-{os.urandom(4).hex()}"
    before = time.time()
    try:
        made = await nats.api(f"STREAM.CREATE.{name}", {"name": name, "num_replicas": count})
    except UnavailableError as error:
        raise ConfigError(
            f"cannot make a stream with {count} replicas ({error}); check JetStream's limits, "
            "its cluster and REVEIL_NATS_REPLICAS"
        ) from None
    skew = _skew(datetime.fromisoformat(made["created"]).timestamp(), before)
    await nats.api(f"STREAM.DELETE.{name}")
    return skew


async def _redis(settings: Settings) -> _Results:
    async with connect_redis(_given(settings.redis_url, "REDIS"), settings, _PATIENCE) as redis:
        before = time.time()
        infos = await redis.on_each("INFO")
        if problem := _first(fitness.too_old, infos):
            raise ConfigError(problem)
        versions = ", ".join(sorted({str(info["redis_version"]) for info in infos}))
        cluster = f", a cluster of {len(infos)} primaries" * bool(infos[0].get("cluster_enabled"))
        yield "ok", "redis version", versions + cluster
        problem = _first(fitness.may_evict, infos)
        yield "fail" if problem else "ok", "redis eviction", problem or "noeviction"
        level, text = await _durability(redis, infos, settings)
        yield level, "redis durability", text
        level, text = _replication(infos)
        yield level, "redis replicas", text
        if not await _packs_event_ids(redis):
            fix = f"set `{_PACKED} {_PACKED_IDS}`"
            yield "warn", "redis memory", f"event ids take over four times what they need; {fix}"
        times = [seconds + micros / 1e6 for seconds, micros in await redis.on_each("TIME")]
        yield _clock("redis clock", max((_skew(each, before) for each in times), key=abs))
        if bucket := await find_bucket(redis, settings, _PATIENCE):
            path = f"_doctor/{os.urandom(4).hex()}"
            try:
                await bucket.put(path, b"reveil")
                await bucket.get(path)
                async for paths in bucket.pages("_doctor"):
                    await bucket.delete(paths)
                yield "ok", "object store", f"{bucket.place} takes writes, reads and deletions"
            except ReveilError as error:
                yield "fail", "object store", f"{error}; check REVEIL_OBJECT_STORE_URL and its keys"


async def _durability(
    redis: Redis, infos: list[fitness.Info], settings: Settings
) -> tuple[Level, str]:
    if problem := _first(lambda info: fitness.forgets(info, settings), infos):
        return "fail", problem
    if not all(info.get("aof_enabled") for info in infos):
        return "warn", "no append-only file; see that your service keeps writes another way"
    if any(info.get("aof_last_write_status", "ok") != "ok" for info in infos):
        return "fail", "Redis cannot write its append-only file; free its disk"
    try:
        modes = {
            each[b"appendfsync"] for each in await redis.on_each("CONFIG", "GET", "appendfsync")
        }
    except (UnavailableError, KeyError):
        return "warn", "CONFIG is blocked; see that the service has `appendfsync always`"
    if modes == {b"always"}:
        return "ok", "each write is synced"
    loss = "30 s" if b"no" in modes else "2 s"
    return "warn", f"a power cut can lose about {loss} of steps; set `appendfsync always`"


async def _packs_event_ids(redis: Redis) -> bool:
    """True too where CONFIG is blocked, which the check of durability reports."""
    try:
        found = await redis.on_each("CONFIG", "GET", _PACKED)
    except UnavailableError:
        return True
    return all(int(entries) >= _PACKED_IDS for each in found for entries in each.values())


def _replication(infos: list[fitness.Info]) -> tuple[Level, str]:
    if any(info["role"] != "master" for info in infos):
        return "fail", "this is a replica; point REVEIL_REDIS_URL at the primary"
    if not (fewest := min(map(replicas_in_step, infos))):
        return "warn", "a primary has none, so its loss stops its users; add a replica"
    if not all("min_slaves_good_slaves" in info for info in infos):
        return "warn", "a primary cut off from them takes writes; set `min-replicas-to-write 1`"
    return "ok", f"{fewest} for each primary"


async def _model(settings: Settings) -> _Results:
    import anthropic

    async with anthropic.AsyncAnthropic(max_retries=0, timeout=10) as client:
        if not (client.api_key or client.auth_token or client.credentials):
            raise ConfigError("no API key; set ANTHROPIC_API_KEY, or pass --no-model")
        try:
            await client.models.list(limit=1)  # it is not billed
        except anthropic.APIConnectionError:
            raise ConfigError("the API cannot be reached; check ANTHROPIC_BASE_URL") from None
        except anthropic.APIStatusError as error:
            if (status := error.status_code) in (401, 403):
                raise ConfigError(f"the key is refused ({status}); set ANTHROPIC_API_KEY") from None
            yield "warn", "model key", f"not checked: listing models gave {status}; try a message"
        else:
            yield "ok", "model key", "accepted"


def _given(url: str | None, server: str) -> str:
    if not url:
        raise ConfigError(f"no server found; set REVEIL_{server}_URL, or start `reveil up FILE`")
    return url


def _first(check: Callable[[fitness.Info], str | None], infos: list[fitness.Info]) -> str | None:
    return next(filter(None, map(check, infos)), None)


def _skew(theirs: float, before: float) -> float:
    """The least difference that explains a time read since `before`: a slow reply is no skew."""
    return theirs - min(max(theirs, before), time.time())


def _clock(check: str, skew: float) -> tuple[Level, str, str]:
    if abs(skew) <= _MOST_SKEW:
        return "ok", check, f"within {_MOST_SKEW:.0f} s of this machine's"
    side = "ahead of" if skew > 0 else "behind"
    return "warn", check, f"{abs(skew):.0f} s {side} this machine's; run NTP on both"
