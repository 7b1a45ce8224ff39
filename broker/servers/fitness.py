"""Whether a Redis keeps what it is given. It is read from INFO: managed services block CONFIG."""

from typing import Any

from reveil.broker.servers.redis import Redis
from reveil.config.errors import ConfigError
from reveil.config.settings import Settings

Info = dict[str, Any]


def too_old(info: Info) -> str | None:
    """What to do if the server cannot run Reveil's scripts."""
    version = str(info["redis_version"])
    if int(version.partition(".")[0]) < 7:
        return f"Redis {version} is too old; install 7.0 or later"
    return None


def may_evict(info: Info) -> str | None:
    """What to do if the server may drop keys to make room."""
    if (policy := info.get("maxmemory_policy")) != "noeviction":
        return f"Redis may evict users' data ({policy}); set `maxmemory-policy noeviction`"
    return None


def forgets(info: Info, settings: Settings) -> str | None:
    """What to do if a restart would lose the server's writes."""
    if not info.get("aof_enabled") and not settings.redis_without_aof:
        return (
            "Redis does not log its writes to disk, so a restart loses users' data; set "
            "`appendonly yes`, or REVEIL_REDIS_WITHOUT_AOF=true if your service keeps them "
            "another way"
        )
    return None


async def refuse_unsafe(redis: Redis, settings: Settings) -> None:
    """Raise unless every primary is fit to hold users' data."""
    for info in await redis.on_each("INFO"):
        if problem := too_old(info) or may_evict(info) or forgets(info, settings):
            raise ConfigError(problem)
