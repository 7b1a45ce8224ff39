"""The commands that run roles, and the one that says where their servers are."""

import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from reveil.cli.linking import invite_owners
from reveil.cli.terminal import show
from reveil.config.errors import ConfigError

if TYPE_CHECKING:
    from reveil.config.agent import Agent
    from reveil.config.settings import Settings


def up(
    file: str,
    /,
    *,
    agent: str | None = None,
    once: Annotated[bool, Parameter(negative=())] = False,
    fire: Annotated[list[str] | None, Parameter(negative=())] = None,
) -> None:
    """Run every role in one process, with local NATS and Redis unless their URLs are set.

    Args:
        file: The agent's Python file, manifest or module[:name].
        agent: The agent's name, if the file defines several.
        once: Work off what is due, print what was sent, and exit: with 1 if a run failed or work
            is left waiting. For cron and CI.
        fire: With --once, run this schedule now, whatever its time; repeat it for several.
    """
    from reveil.cli.process import prepare, serve_until_stopped, work_and_exit
    from reveil.local.gateway import with_local_gateway
    from reveil.local.proxy import with_local_keys
    from reveil.runtime import ALL_ROLES

    if fire and not once:
        raise ConfigError("--fire needs --once; for an agent that runs, see `reveil trigger`")
    definition, given = prepare(file, agent)
    with _servers_for(definition, given) as found:
        settings = with_local_keys(found, definition)
        if once:
            from reveil.cli.once import work_off

            work_and_exit(lambda: work_off(definition, settings, fire or ()))
        serve_until_stopped(definition, ALL_ROLES, with_local_gateway(settings), _welcome)


def run(
    file: str,
    /,
    *,
    role: Annotated[list[str] | None, Parameter(negative=())] = None,
    agent: str | None = None,
) -> None:
    """Run roles against servers that are already running.

    Args:
        file: The agent's Python file, manifest or module[:name].
        role: agent, timer, dispatcher, gateway or proxy; repeatable. By default the first three.
        agent: The agent's name, if the file defines several.
    """
    from reveil.cli.process import prepare, serve_until_stopped
    from reveil.runtime import DEFAULT_ROLES

    definition, settings = prepare(file, agent)
    roles = [name for names in role or DEFAULT_ROLES for name in names.split(",")]
    serve_until_stopped(definition, roles, settings)


def env() -> None:
    """Print the local servers' URLs and the operator's token: eval "$(reveil env)"."""
    from reveil.local import find_local
    from reveil.local.gateway import find_token

    if not (local := find_local()):
        raise ConfigError("no local servers found; start `reveil up FILE` in this folder")
    for name, url in {
        "REVEIL_NATS_URL": local.nats_url,
        "REVEIL_REDIS_URL": local.redis_url,
        "REVEIL_TOKEN": find_token(),
    }.items():
        if url:
            print(f"export {name}={shlex.quote(url)}")


async def _welcome(agent: "Agent", settings: "Settings") -> None:
    from reveil.console.pages import PATH

    token = "REVEIL_TOKEN" if os.environ.get("REVEIL_TOKEN") else "the token from `reveil env`"
    show(f"The console is at {settings.own_gateway_url}{PATH}; sign in with {token}")
    await invite_owners(agent, settings)


@contextmanager
def _servers_for(agent: "Agent", settings: "Settings") -> Iterator["Settings"]:
    """The settings, with a local server for each URL that they lack."""
    from reveil.local import LocalServers

    if settings.nats_url and settings.redis_url:
        yield settings
        return
    _check_key(agent)
    # Dying of one of these while the servers start would leave them running.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    with LocalServers(nats=not settings.nats_url, redis=not settings.redis_url) as local:
        servers = {"nats_url": local.nats, "redis_url": local.redis}
        urls = {name: server.url for name, server in servers.items() if server}
        yield settings.model_copy(update=urls)


def _check_key(agent: "Agent") -> None:
    """Fail for a missing key before any server or folder is made. The SDK knows where to look."""
    import asyncio

    from reveil.connectors.claude import Claude

    async def open_client(model: str) -> None:
        async with Claude(model):
            pass

    if isinstance(agent.model, str) and not os.environ.get("ANTHROPIC_API_KEY"):
        asyncio.run(open_client(agent.model))


COMMANDS = (up, run, env)
