"""Search over a user's notes and conversations."""

from datetime import datetime

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.memories import conversations, search
from reveil.operations.pages import Paging, moment
from reveil.operations.users import known


class Hit(Struct, frozen=True):
    """A short passage, and where it is: at `line` of the file `path`, or else in `session`."""

    text: str
    at: datetime
    who: str
    path: str
    line: int
    session: str
    tainted: bool


class Found(Struct, frozen=True):
    """The best hits first, and how much was read. Unless `whole`, the oldest was left out."""

    hits: tuple[Hit, ...]
    files: int
    sessions: int
    whole: bool


class Utterance(Struct, frozen=True):
    """A message of the user's or of the agent's."""

    at: datetime
    who: str
    text: str


class Searching:
    """The part of `client.memory` that finds things."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def search(self, query: str, *, user: str, limit: int = 10) -> Found:
        """Look for words in a user's files and conversations, in any language and case."""
        keys = await known(self._broker, user)
        found = await search.search(self._broker, keys, query, Paging(None, limit).limit)
        hits = (Hit(m.text, moment(m.at), *m[2:]) for m in found.matches)
        return Found(tuple(hits), found.files, found.sessions, found.whole)

    async def conversation(self, session: str, *, user: str) -> tuple[Utterance, ...]:
        """The messages of a session that a hit points to."""
        found = await conversations.find(self._broker, await known(self._broker, user), session)
        return tuple(Utterance(moment(line.at), line.who, line.text) for _, line in found.said)
