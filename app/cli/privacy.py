"""The commands that export and erase all that is held about a person."""

from typing import TYPE_CHECKING

from reveil.cli.options import AgentName, Flag, Output
from reveil.cli.terminal import show_json
from reveil.config.errors import InvalidInputError

if TYPE_CHECKING:
    from reveil.client import Client


def export(user: str, /, *, agent: AgentName = None) -> None:
    """Print all that is held about a user, as one JSON document.

    Args:
        user: The user's id.
    """
    from reveil.cli.connecting import run_with_client

    async def write(client: "Client") -> None:
        async for piece in client.privacy.export(user):
            show_json(piece, end="")

    run_with_client(agent, write)


def erase(
    user: str, /, *, yes: Flag = False, output: Output = "table", agent: AgentName = None
) -> None:
    """Remove all that is held about a user, for good. If it is cut off, run it again.

    Args:
        user: The user's id.
        yes: Confirm it.
    """
    if not yes:
        raise InvalidInputError(f'erasing "{user}" cannot be undone; add --yes to do it')

    from msgspec.structs import asdict

    from reveil.cli.acting import Done, perform

    async def remove(client: "Client") -> Done:
        erased = await client.privacy.erase(user)
        if not any((counts := asdict(erased)).values()):
            return Done(f'agent "{client.broker.agent}" held no records of "{user}"', erased)
        removed = ", ".join(f"{what} {count}" for what, count in counts.items())
        return Done(f"user {user} erased: {removed}", erased)

    perform(agent, output, remove)


COMMANDS = (export, erase)
