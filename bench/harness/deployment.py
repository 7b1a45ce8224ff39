"""Reveil as a user runs it: durable servers, and `reveil run` with default settings."""

import secrets
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from bench.harness.processes import Processes
from reveil.config.settings import Settings
from reveil.local import LocalServers, free_port

Layout = Sequence[Sequence[str]]
"""The roles of each process. With none named, a process holds the default ones."""

TWO_WORKERS: Layout = ((), ())
SEPARATE_ROLES: Layout = (("agent",), ("agent",), ("dispatcher",), ("timer",))


@asynccontextmanager
async def deploy(
    processes: Processes, agent_file: Path, layout: Layout, env: Mapping[str, str] = {}
) -> AsyncIterator[Settings]:
    """Start the groups "servers" and "worker", and yield the settings that reach them."""
    with LocalServers(processes.folder / "servers", durable=True) as local:
        assert local.nats and local.redis
        processes.count_in("servers", local.nats.pid)
        processes.count_in("servers", local.redis.pid)
        settings = Settings(nats_url=local.nats.url, redis_url=local.redis.url, namespace="reveil")
        await start_workers(processes, agent_file, layout, settings, env)
        yield settings


async def start_workers(
    processes: Processes,
    agent_file: Path,
    layout: Layout,
    settings: Settings,
    env: Mapping[str, str] = {},
) -> None:
    """Add to the group "worker", and wait until each process is ready."""
    assert settings.nats_url and settings.redis_url
    env = {**env, "REVEIL_NATS_URL": settings.nats_url, "REVEIL_REDIS_URL": settings.redis_url}
    run = (sys.executable, "-m", "reveil", "run", agent_file)
    workers = [
        processes.start("worker", *run, *(f"--role={role}" for role in roles), env=env)
        for roles in layout
    ]
    for worker in workers:
        await processes.until_logged(worker, "reveil.ready")


async def start_gateway(
    processes: Processes, agent_file: Path, settings: Settings
) -> dict[str, str]:
    """Apart from the other roles, which would all listen on its port. Returns its variables."""
    env = {"REVEIL_TOKEN": secrets.token_hex(32), "REVEIL_HTTP_PORT": str(free_port())}
    await start_workers(processes, agent_file, [("gateway",)], settings, env)
    return env
