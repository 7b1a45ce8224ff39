"""Searching notes and past conversations."""

from reveil.actors.agent.acting.results import Result
from reveil.actors.agent.prompt import briefing, framing
from reveil.actors.agent.wake import Wake
from reveil.broker.memories import conversations, search
from reveil.config.errors import NotFoundError, ToolError
from reveil.config.journal import Compacted

_MOST_MATCHES = 10


async def search_memory(wake: Wake, query: str = "", session: str = "") -> Result:
    """Search notes and past conversations by words, or read one session."""
    if session:
        return Result(await framing.bounded(wake, await _read(wake, session)), tainted=True)
    # The model has this session before it, and would find the very question first.
    skip = "" if any(wake.session.latest(Compacted)) else wake.session.opened.session
    found = await search.search(wake.broker, wake.keys, query, _MOST_MATCHES, skip=skip)
    lines = [f"{_pointer(wake, match)}: {framing.data(match.text)}" for match in found.matches]
    reach = f"Searched {found.files} files and {found.sessions} sessions"
    bound = "." if found.whole else ", the latest only: a search reads no more."
    # What the agent once said may repeat what it had read.
    tainted = any(
        match.tainted or (not match.path and match.who != "user") for match in found.matches
    )
    return Result("\n".join([*(lines or ["Nothing matches."]), reach + bound]), tainted=tainted)


async def _read(wake: Wake, session: str) -> str:
    try:
        conversation = await conversations.find(wake.broker, wake.keys, session)
    except NotFoundError as error:
        raise ToolError(str(error)) from None
    lines = [briefing.quoted(wake, line) for _, line in conversation.said]
    return "\n".join(lines) or "Nothing was said in that session."


def _pointer(wake: Wake, match: search.Match) -> str:
    if match.path:
        return f"{match.path}:{match.line}"
    return f"session {match.session} {briefing.local_time(wake, match.at)} {match.who}"
