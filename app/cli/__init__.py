"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import gc
import os
import signal
import sys

from cyclopts import App, Group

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
    sections = {
        "Start": (starting, serving, talking),
        "Operate": (operating, top),
        "Users": (linking, privacy, shell),
        "Improve": (replaying, evaluating, rollout),
        "Servers": (maintaining, chaos),
    }
    groups = {title: Group.create_ordered(title) for title in sections}
    for title, modules in sections.items():
        for place, command in enumerate(each for module in modules for each in module.COMMANDS):
            app.command(command, group=groups[title], sort_key=place)
    for commands in (memory.group(), credentials.group()):
        commands.group = groups["Users"]
        app.command(commands)
    app.register_install_completion_command()
    try:
        app(sys.argv[1:])
    except ReveilError as error:
        sys.exit(plain(f"reveil: {error}"))
    except BrokenPipeError:
        # Or Python would fail again as it flushes on exit, as under `reveil get users | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
