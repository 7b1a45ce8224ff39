"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import gc
import os
import signal
import sys

from cyclopts import App

from reveil.cli import (
    chaos,
    credentials,
    evaluating,
    linking,
    maintaining,
    memory,
    operating,
    privacy,
    replaying,
    rollout,
    serving,
    shell,
    starting,
    talking,
    top,
)
from reveil.cli.terminal import plain
from reveil.config.errors import ReveilError


def _version() -> str:
    from importlib.metadata import version

    return version("reveil")


def main() -> None:
    """Run a command. A known failure prints one line and exits with 1."""
    # Imports leave next to no garbage, and looking for it would take a fifth of their time.
    gc.set_threshold(200_000)
    app = App(
        name="reveil",
        help="Always-on agents: one durable Claude agent for each of your users.",
        help_format="plaintext",  # loading the Markdown renderer would be a third of the time
        version=_version,
    )
    daily = (starting, serving, talking, linking, operating, top, privacy, maintaining, shell)
    for module in (*daily, replaying, evaluating, rollout, chaos):
        for command in module.COMMANDS:
            app.command(command)
    app.command(memory.group())
    app.command(credentials.group())
    app.register_install_completion_command()
    try:
        app(sys.argv[1:])
    except ReveilError as error:
        sys.exit(plain(f"reveil: {error}"))
    except BrokenPipeError:
        # Or Python would fail again as it flushes on exit, as under `reveil get users | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
