"""Running roles in this process."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

import structlog

from reveil.actors.agent.worker import agent_role
from reveil.actors.dispatcher import dispatcher_role
from reveil.actors.tasks import background
from reveil.actors.timer.role import timer_role
from reveil.broker.broker import Broker, Servers, connect_servers
from reveil.broker.servers.fitness import refuse_unsafe
from reveil.broker.storage.bucket import BucketObjects
from reveil.broker.storage.expiry import expire_objects
from reveil.config.agent import Agent
from reveil.config.errors import ConfigError
from reveil.config.settings import GATEWAY_PORT, Settings
from reveil.discovery import with_local_servers
from reveil.health import Health
from reveil.local.proxy import with_own_proxy
from reveil.probes import listen, serve_probes
from reveil.shadow import shadowing

if TYPE_CHECKING:
    from reveil.http.gateway import Front

log = structlog.get_logger()


@asynccontextmanager
async def _agent_role(agent: Agent, broker: Broker) -> AsyncIterator[None]:
    """A worker that takes up stored versions, and runs a shadow when there is one."""
    async with agent_role(agent, broker, _revise) as shared, shadowing(shared):
        yield


def _revise(base: Agent, manifest: str) -> Agent:
    from reveil.manifests.stored import revise  # most workers never need it

    return revise(base, manifest)


# In the order of starting. They stop in reverse, so what the last steps say is still sent.
ROLES = {"dispatcher": dispatcher_role, "timer": timer_role, "agent": _agent_role}
DEFAULT_ROLES = ("agent", "timer", "dispatcher")
ALL_ROLES = (*ROLES, "gateway", "proxy")


@asynccontextmanager
async def serve(
    agent: Agent, roles: Iterable[str] = DEFAULT_ROLES, settings: Settings | None = None
) -> AsyncIterator[None]:
    """Run an agent's roles while the block lasts. On leaving, steps under way finish first.

    Args:
        agent: The definition.
        roles: Any of "agent", "timer", "dispatcher", "gateway" and "proxy".
        settings: By default from the environment.
    """
    wanted = set(roles)
    for role in wanted.difference(ALL_ROLES):
        raise ConfigError(f'there is no role "{role}"; choose from {", ".join(sorted(ALL_ROLES))}')
    async with AsyncExitStack() as stack:
        settings = with_own_proxy(with_local_servers(settings or Settings()), agent, wanted)
        health = Health()
        front = await _listen(stack, settings, health, gateway="gateway" in wanted)
        await stack.enter_async_context(run_roles(agent, wanted, settings, health, front))
        yield


@asynccontextmanager
async def run_roles(
    agent: Agent, wanted: set[str], settings: Settings, health: Health, front: "Front | None"
) -> AsyncIterator[None]:
    """What `serve` does besides listening."""
    async with AsyncExitStack() as stack:
        health.servers = await stack.enter_async_context(connect_servers(settings, patience=None))
        health.broker = broker = await _prepare(health.servers, agent)
        if "timer" in wanted and isinstance(objects := broker.objects, BucketObjects):
            await stack.enter_async_context(background(lambda: expire_objects(broker, objects)))
        if "proxy" in wanted and agent.services:  # first, so that it outlasts the tools' calls
            from reveil.actors.proxy.role import proxy_role

            await stack.enter_async_context(proxy_role(agent, broker))
        for name, role_of in ROLES.items():
            if name in wanted:
                await stack.enter_async_context(role_of(agent, broker))
        if front:
            await stack.enter_async_context(front.open(agent, broker))
        log.info("reveil.ready", agent=agent.name, roles=",".join(sorted(wanted)))
        health.phase = "serving"
        try:
            yield
        finally:
            health.phase = "stopping"


async def _listen(
    stack: AsyncExitStack, settings: Settings, health: Health, *, gateway: bool
) -> "Front | None":
    """Start the HTTP server, if the process has one. It answers probes while all else starts."""
    if gateway:
        settings.require_token()
    if not (port := settings.http_port or (gateway and GATEWAY_PORT)):
        return None
    listener = stack.enter_context(listen(settings.http_host, port))
    if not gateway:
        await stack.enter_async_context(serve_probes(health, listener))
        return None
    # Only now, so that other processes pay neither the time nor the memory.
    from reveil.actors.gateway.server import serve_http
    from reveil.http.gateway import Front

    await stack.enter_async_context(serve_http(front := Front(health), listener))
    log.info("gateway.listening", host=settings.http_host, port=port)
    return front


async def _prepare(servers: Servers, agent: Agent) -> Broker:
    await refuse_unsafe(servers.redis, servers.settings)
    if servers.bucket:
        await servers.bucket.adopt(servers.redis)
    broker = Broker.of(servers, agent.name)
    await broker.set_up()
    return broker
