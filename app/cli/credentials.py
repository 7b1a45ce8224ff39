"""`reveil credentials`."""

import sys
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from reveil.cli.options import AgentName, Output
from reveil.config.errors import InvalidInputError

if TYPE_CHECKING:
    from reveil.client import Client

Whose = Annotated[str, Parameter(alias="-u", help="Whose credential.")]


def set_(
    service: str,
    /,
    *stray: Annotated[str, Parameter(show=False)],
    user: Whose,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Store a user's secret, from standard input or a prompt."""
    from getpass import getpass

    from reveil.cli.acting import Done, perform

    if stray:
        raise InvalidInputError("others can see arguments; give the secret on standard input")
    typed = getpass() if sys.stdin.isatty() else sys.stdin.buffer.read().decode(errors="replace")

    async def store(client: "Client") -> Done:
        info = await client.credentials.set(service, typed.strip(), user=user)
        return Done(f"credential {service} stored for {user}", info)

    perform(agent, output, store)


def list_(*, user: Whose, output: Output = "table", agent: AgentName = None) -> None:
    """List a user's credentials, without their secrets."""
    from reveil.cli.acting import Done, perform

    async def look(client: "Client") -> Done:
        found = await client.credentials.list(user=user)
        lines = [f"{each.id:<20} key {each.key}  {each.updated:%Y-%m-%d %H:%MZ}" for each in found]
        return Done("\n".join(lines) or f"{user} has no credentials", found)

    perform(agent, output, look)


def delete(
    service: str, /, *, user: Whose, output: Output = "table", agent: AgentName = None
) -> None:
    """Forget a user's credential."""
    from reveil.cli.acting import Done, perform

    async def forget(client: "Client") -> Done:
        info = await client.credentials.delete(service, user=user)
        return Done(f"credential {service} deleted for {user}", info)

    perform(agent, output, forget)


def link(service: str, /, *, user: Whose, agent: AgentName = None) -> None:
    """Print a link by which a user connects an OAuth service."""
    from reveil.cli.connecting import run_with_client

    print(run_with_client(agent, lambda client: client.credentials.link(service, user=user)))


def new_key() -> None:
    """Print a new key for REVEIL_PROXY_KEYS."""
    from reveil.broker.secrets import sealing

    print(sealing.new_key())


def reencrypt(*, output: Output = "table", agent: AgentName = None) -> None:
    """Seal every credential with the first key of REVEIL_PROXY_KEYS."""
    from reveil.cli.acting import Done, perform
    from reveil.local.proxy import local_keys

    async def work(client: "Client") -> Done:
        tally = await client.credentials.reencrypt(
            client.broker.settings.proxy_keys or local_keys()
        )
        left = ", ".join(tally.unreadable[:10])
        shortfall = left and f"{len(tally.unreadable)} open with none of these keys: {left}"
        return Done(f"{tally.done} re-encrypted", tally, shortfall)

    perform(agent, output, work)


def group() -> App:
    """The commands under their one name."""
    app = App(name="credentials", help="Store users' secrets for the proxy, and rotate its keys.")
    for command in (set_, list_, delete, link, new_key, reencrypt):
        app.command(command)
    return app
