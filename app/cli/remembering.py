"""What the memory commands do."""

import sys
from collections.abc import Awaitable, Callable
from functools import partial

from reveil.cli import printing, terminal
from reveil.cli.connecting import run_with_client
from reveil.client import Client
from reveil.operations.memory import FileInfo, Memory
from reveil.operations.pages import every

_VERSION_COLUMNS = ["id", "revision", "at", "by", "run", "deleted", "size", "summary"]


def given(text: str) -> str:
    """An argument, or standard input. Bytes that are not UTF-8 stay, for the write to refuse."""
    return sys.stdin.buffer.read().decode(errors="surrogateescape") if text == "-" else text


def show(agent: str | None, output: str, id: str, user: str, revision: str | None) -> None:
    """Print a file or a conversation."""
    if id.isalnum() and revision is None:
        said = run_with_client(agent, lambda client: client.memory.conversation(id, user=user))
        if output == "json":
            return printing.as_json(said)
        for message in said:
            printing.record(message)
        return None
    file = run_with_client(agent, lambda c: c.memory.get(id, user=user, revision=revision))
    if output == "json":
        return printing.as_json(file)
    terminal.show(file.text.removesuffix("\n"))
    return printing.remark(f"Revision {file.revision}{', a deletion' * file.deleted}.")


def search(agent: str | None, output: str, query: str, user: str, limit: int) -> None:
    """Print the hits, and how far the search reached."""
    found = run_with_client(agent, lambda c: c.memory.search(query, user=user, limit=limit))
    if output == "json":
        return printing.as_json(found)
    for hit in found.hits:
        where = f"{hit.path}:{hit.line}" if hit.path else f"session {hit.session}"
        terminal.show(f"{where}  {hit.at:%Y-%m-%dT%H:%MZ}  {hit.who}: {' '.join(hit.text.split())}")
    reach = "" if found.whole else "; older ones were not read"
    counts = f"Hits: {len(found.hits)}. Searched {found.files} files and {found.sessions} sessions"
    return printing.remark(f"{counts}{reach}.")


def versions(agent: str | None, output: str, path: str | None, user: str) -> None:
    """Print every version that is kept."""

    async def read(client: Client) -> None:
        pages = partial(client.memory.versions, path, user=user)
        listing.add([version async for version in every(pages)])

    with printing.Listing("versions", _VERSION_COLUMNS, output == "json") as listing:
        run_with_client(agent, read)


def change(
    agent: str | None,
    output: str,
    work: Callable[[Memory], Awaitable[FileInfo | tuple[FileInfo, ...]]],
) -> None:
    """Make a change, and print the versions that it wrote."""
    written = run_with_client(agent, lambda client: work(client.memory))
    if output == "json":
        printing.as_json(written)
    else:
        printing.table(written if isinstance(written, tuple) else [written], _VERSION_COLUMNS)
