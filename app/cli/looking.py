"""`get`, `describe` and `watch`."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

from reveil.cli import printing
from reveil.cli.connecting import run_with_client
from reveil.cli.kinds import Kind, one_agent
from reveil.client import Client, agents
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.logs import configure_logs
from reveil.operations.pages import MAX_LIMIT
from reveil.operations.runs import RunDetail


class Pages(NamedTuple):
    """Which part of a listing is wanted."""

    after: str | None
    limit: int
    all: bool
    failed: bool


def get(
    agent: str | None, word: str, id: str | None, user: str | None, pages: Pages, json: bool
) -> None:
    """Print a listing, or one row."""
    kind = Kind.named(word)
    if pages.failed and (kind.name != "run" or id is not None):
        raise InvalidInputError("--failed narrows a listing of runs; leave it out")
    if id is not None:
        found = _fetch(agent, kind, id, user)
        if isinstance(found, RunDetail) and not (found := found.ended):
            raise NotFoundError(f"run {id} has not ended; see `reveil describe run`")
        return printing.as_json(found) if json else printing.table([found], kind.columns)
    with printing.Listing(kind.plural, kind.columns, json) as listing:
        if {"agent": agent, "user": user}.get(kind.name) is not None:
            listing.add([_fetch(agent, kind, None, user)])
        elif kind.name == "agent":
            configure_logs("error")
            listing.add(asyncio.run(agents()))
        else:
            run_with_client(agent, lambda client: _list(client, kind, user, pages, listing))
    return None


def describe(agent: str | None, word: str, id: str | None, user: str | None, json: bool) -> None:
    """Print one thing in full."""
    found = _fetch(agent, Kind.named(word), id, user)
    if json:
        printing.as_json(found)
    elif isinstance(found, RunDetail):
        printing.run(found)
    else:
        printing.record(found)


def watch(agent: str | None, user: str | None, history: bool, json: bool) -> None:
    """Print what leaves, until Ctrl-C."""

    async def follow(client: Client) -> None:
        async with client.listen(user, history=history) as feed:
            printing.remark(f"Watching {client.broker.agent}. Ctrl-C leaves.")
            async for item in feed:
                printing.as_json(item, indent=-1) if json else printing.outbound(item)

    with suppress(KeyboardInterrupt):
        run_with_client(agent, follow)


def _fetch(agent: str | None, kind: Kind, id: str | None, user: str | None) -> Any:
    if kind.name == "agent":
        return run_with_client(one_agent(id, agent), lambda client: client.agent.get())
    if kind.name == "user" and (name := id or user):
        return run_with_client(agent, lambda client: client.users.get(name))
    if id is None:
        raise InvalidInputError(f"name the {kind.name} by its id; see `reveil get {kind.plural}`")
    if kind.name not in ("run", "version"):
        kind.identify(id, user)
    return run_with_client(agent, lambda client: kind.operations(client).get(id, user=user))


async def _list(
    client: Client, kind: Kind, user: str | None, pages: Pages, listing: printing.Listing
) -> None:
    if kind.name == "memory" and user is None:
        raise InvalidInputError("memory belongs to a user; name one with --user")
    if kind.name == "version" and user is not None:
        raise InvalidInputError("versions belong to the agent; leave --user out")
    whose = {
        name: given
        for name, given in (("user", user), ("failed", pages.failed))
        if given not in (None, False)
    }
    after, limit = pages.after, MAX_LIMIT if pages.all else pages.limit
    with printing.progress(f"Listing {kind.plural}", beside_output=True) as report:
        while True:
            page = await kind.operations(client).page(after=after, limit=limit, **whose)
            listing.add(page.items)
            report(listing.count)
            if (after := page.next) is None or (page.items and not pages.all):
                break
    listing.next = after
