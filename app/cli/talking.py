"""The commands that talk to an agent as one of its users."""

import sys
from typing import Annotated

from cyclopts import Parameter


def send(
    user: str,
    text: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    agent: str | None = None,
    thread: str = "",
    timeout: float = 330,
) -> None:
    """Send a user's message, and print the reply. Exits with 1 if the run fails.

    Args:
        user: The user's id.
        text: The message, or - to read it from standard input.
        agent: The agent's name; by default REVEIL_AGENT, or the only one there is.
        thread: One of the user's threads.
        timeout: Seconds to wait for the reply.
    """
    from reveil.cli.connecting import run_with_client
    from reveil.cli.conversation import send_and_print

    words = sys.stdin.buffer.read().decode(errors="replace") if text == "-" else text
    if not run_with_client(
        agent, lambda client: send_and_print(client, user, words, thread, timeout)
    ):
        sys.exit(1)


def chat(user: str, /, *, agent: str | None = None, thread: str = "", timeout: float = 330) -> None:
    """Chat as a user, and answer the agent's requests. /cancel stops a run, and Ctrl-D leaves.

    Args:
        user: The user's id.
        agent: The agent's name; by default REVEIL_AGENT, or the only one there is.
        thread: One of the user's threads.
        timeout: Seconds to wait for the reply to each line, when the lines come from a pipe.
    """
    from reveil.cli.connecting import run_with_client
    from reveil.cli.conversation import Chat

    run_with_client(agent, lambda client: Chat(client, user, thread).hold(timeout))


COMMANDS = (send, chat)
