"""The proxy role: the one place where credentials are read, and added to requests."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import structlog
from aiohttp import web

from reveil.actors.proxy.oauth import Provider
from reveil.actors.proxy.server import Proxy
from reveil.actors.proxy.upstream import open_session
from reveil.actors.proxy.vault import Vault, from_environment
from reveil.broker.broker import Broker
from reveil.broker.secrets import credentials
from reveil.broker.secrets.credentials import Kind, Published
from reveil.broker.secrets.sealing import Keyring
from reveil.config.agent import Agent
from reveil.config.credentials import OAuth, Stored
from reveil.config.errors import ConfigError
from reveil.config.settings import Settings

log = structlog.get_logger()

_KINDS: dict[type, Kind] = {Stored: "stored", OAuth: "oauth"}


@asynccontextmanager
async def proxy_role(agent: Agent, broker: Broker) -> AsyncIterator[None]:
    """Serve the agent's services. On leaving, requests under way finish."""
    async with AsyncExitStack() as stack:
        await _start(agent, broker, stack)
        yield


async def _start(agent: Agent, broker: Broker, stack: AsyncExitStack) -> None:
    settings = broker.settings
    keyring = Keyring(settings.proxy_keys)
    sessions, providers = {}, {}
    for service in agent.services:
        sessions[service] = await stack.enter_async_context(open_session(service, service.url))
        if isinstance(oauth := service.credential, OAuth):
            secret = from_environment(oauth.client_secret) if oauth.client_secret else ""
            session = await stack.enter_async_context(open_session(service, oauth.token_url))
            providers[service.name] = Provider(service, oauth, secret, session, keyring)
            stack.push_async_callback(providers[service.name].finish)
    if providers and not settings.proxy_public_url and settings.proxy_host in ("0.0.0.0", "::"):
        raise ConfigError(  # or each user would be sent a link to their own loopback
            "set REVEIL_PROXY_PUBLIC_URL to where users' browsers reach this proxy's /connect/"
        )
    public_url = (settings.proxy_public_url or settings.own_proxy_url).rstrip("/")
    vault = Vault(agent, broker, keyring, providers, public_url)
    await _listen(Proxy(broker, vault, sessions), settings, stack)
    kinds = {s.name: kind for s in agent.services if (kind := _KINDS.get(type(s.credential)))}
    await credentials.publish(broker, Published(keyring.public_key, public_url, kinds))
    log.info("proxy.listening", url=settings.own_proxy_url, key=keyring.id)


async def _listen(proxy: Proxy, settings: Settings, stack: AsyncExitStack) -> None:
    server = web.Server(
        proxy.handle,
        access_log=None,
        # aiohttp's words about a malformed request quote it, with its token.
        logger=logging.Logger("reveil.proxy", logging.CRITICAL),
        auto_decompress=False,
        handler_cancellation=True,
    )
    runner = web.ServerRunner(server, shutdown_timeout=settings.stop_seconds)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    try:
        await web.TCPSite(runner, settings.proxy_host, settings.proxy_port, backlog=4096).start()
    except OSError as error:
        raise ConfigError(
            f"the proxy cannot listen on {settings.proxy_host}:{settings.proxy_port} "
            f"({error.strerror}); change REVEIL_PROXY_PORT or REVEIL_PROXY_HOST"
        ) from None
