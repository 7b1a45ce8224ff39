"""`reveil memory`. Files are listed by `get memory`, and removed by `delete memory`."""

from typing import Annotated

from cyclopts import App, Parameter

from reveil.cli.options import AgentName, Output

Whose = Annotated[str, Parameter(alias="-u", help="Whose memory.")]
Text = Annotated[
    str, Parameter(allow_leading_hyphen=True, help="The text, or - to read standard input.")
]


def show(
    id: str,
    /,
    *,
    user: Whose,
    revision: str | None = None,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Print a file's text, or the messages of a session that a search points to.

    Args:
        id: The file's path, or the session's id.
        revision: An earlier version of the file.
    """
    from reveil.cli import remembering

    remembering.show(agent, output, id, user, revision)


def search(
    query: str,
    /,
    *,
    user: Whose,
    limit: int = 10,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Search a user's notes and past conversations.

    Args:
        query: Words, in any language and case.
        limit: The most hits.
    """
    from reveil.cli import remembering

    remembering.search(agent, output, query, user, limit)


def versions(
    path: str | None = None, /, *, user: Whose, output: Output = "table", agent: AgentName = None
) -> None:
    """List versions, with who wrote each and when.

    Args:
        path: Only this file's.
    """
    from reveil.cli import remembering

    remembering.versions(agent, output, path, user)


def write(
    path: str,
    text: Text,
    /,
    *,
    user: Whose,
    revision: str | None = None,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Create a file, or replace the revision of it that you read.

    Args:
        path: The file, inside /memories.
        revision: Its latest revision, if it exists.
    """
    from reveil.cli.remembering import change, given

    body = given(text)
    change(agent, output, lambda memory: memory.write(path, body, user=user, revision=revision))


def append(
    path: str, text: Text, /, *, user: Whose, output: Output = "table", agent: AgentName = None
) -> None:
    """Add lines to the end of a file.

    Args:
        path: The file, which is created if need be.
    """
    from reveil.cli.remembering import change, given

    body = given(text)
    change(agent, output, lambda memory: memory.append(path, body, user=user))


def restore(
    path: str, revision: str, /, *, user: Whose, output: Output = "table", agent: AgentName = None
) -> None:
    """Bring back an earlier version of a file, also of a deleted one.

    Args:
        path: The file.
        revision: The version, as `versions` shows it.
    """
    from reveil.cli.remembering import change

    change(agent, output, lambda memory: memory.restore(path, revision, user=user))


def undo(
    dream: str | None = None, /, *, user: Whose, output: Output = "table", agent: AgentName = None
) -> None:
    """Take back all that a dream changed. Later edits stay.

    Args:
        dream: Its run's id; by default the latest dream.
    """
    from reveil.cli.remembering import change

    change(agent, output, lambda memory: memory.undo(dream, user=user))


def group() -> App:
    """The commands under their one name."""
    app = App(name="memory", help="Search, write and restore a user's memory, or undo a dream.")
    for command in (show, search, versions, write, append, restore, undo):
        app.command(command)
    return app
