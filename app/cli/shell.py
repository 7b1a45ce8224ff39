"""The command that opens a user's workspace."""

import sys

from reveil.config.errors import ConfigError


def shell(user: str, file: str = "agent.py", /, *, agent: str | None = None) -> None:
    """Open a user's workspace in the sandbox, and save it on exit. Piped input is run as a script.

    Args:
        user: The user's id.
        file: The agent's Python file, manifest or module[:name]. It needs Sandbox(shell=True).
        agent: The agent's name, if the file defines several.
    """
    import asyncio

    from reveil.cli.process import prepare
    from reveil.cli.workspace import open_workspace
    from reveil.logs import configure_logs

    definition, settings = prepare(file, agent)
    if not (definition.sandbox and definition.sandbox.shell):
        raise ConfigError(
            f'agent "{definition.name}" allows no shell; give it sandbox=Sandbox(shell=True)'
        )
    configure_logs("error")
    sys.exit(asyncio.run(open_workspace(definition, definition.sandbox, user, settings)))


COMMANDS = (shell,)
