"""The commands that link users to their identities at Slack and Telegram."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from reveil.cli.terminal import show

if TYPE_CHECKING:
    from reveil.config.agent import Agent
    from reveil.config.settings import Settings

_INVITATION_MINUTES = 60


def link(
    user: str,
    /,
    *,
    minutes: float = 15,
    list: Annotated[bool, Parameter(negative=())] = False,
    agent: str | None = None,
) -> None:
    """Print a one-time code. Whoever sends it to the agent in a private chat becomes that user.

    Args:
        user: The user's id.
        minutes: How long the code lasts.
        list: Print the user's links instead: the source, the identity and the address.
        agent: The agent's name; by default REVEIL_AGENT, or the only one there is.
    """
    from reveil.cli.connecting import run_with_client

    if list:
        for each in run_with_client(agent, lambda client: client.links.of(user)):
            show(f"{each.source}\t{each.identity}\t{each.address}")
    else:
        show(run_with_client(agent, lambda client: client.links.code(user, minutes=minutes)))


def unlink(user: str, source: str, /, *, agent: str | None = None) -> None:
    """Remove a user's link, so that they are neither heard nor reached there.

    Args:
        user: The user's id.
        source: The channel's name, such as telegram.
        agent: The agent's name; by default REVEIL_AGENT, or the only one there is.
    """
    from reveil.cli.connecting import run_with_client

    run_with_client(agent, lambda client: client.links.remove(user, source))
    show(f"{user} is no longer linked at {source}")


async def invite_owners(agent: "Agent", settings: "Settings") -> None:
    """Print how each channel's owner can link, unless they have."""
    import asyncio

    from reveil.client import connect
    from reveil.config.errors import PostponeError
    from reveil.connectors.chat.chat import Chat

    for chat in agent.channels:
        if not (isinstance(chat, Chat) and chat.owner):
            continue
        async with connect(agent, settings) as client:
            if chat.name in {each.source for each in await client.links.of(chat.owner)}:
                continue
            code = await client.links.code(chat.owner, minutes=_INVITATION_MINUTES)
        try:
            async with asyncio.timeout(5):
                how = await chat.invitation(code)
        except TimeoutError:
            how = f"send {code} to the bot"
        except PostponeError as error:
            how = f"send {code} to the bot, once this is mended: {error}"
        show(f'To be "{chat.owner}" on {chat.name}, within the hour, {how}')


COMMANDS = (link, unlink)
