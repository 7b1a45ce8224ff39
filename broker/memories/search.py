"""Search over a user's notes and conversations. No index is stored: each search reads them."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from reveil.broker.broker import Broker
from reveil.broker.keys import UserKeys
from reveil.broker.memories import conversations, memory, ranking
from reveil.broker.memories.conversations import Conversation
from reveil.config.errors import InvalidInputError
from reveil.config.records import File

_MOST_IN_QUERY = 1_000
_MOST_NOTE_BYTES = 5_000_000
_MOST_PASSAGES = 50_000


class Match(NamedTuple):
    """A passage and where it is: a line of the file `path`, or a message in `session`."""

    text: str
    at: int
    who: str
    path: str = ""
    line: int = 0
    session: str = ""
    tainted: bool = False


class Results(NamedTuple):
    """The best matches, and how much was read. Unless `whole`, the oldest was left out."""

    matches: list[Match]
    files: int
    sessions: int
    whole: bool


async def search(
    broker: Broker, keys: UserKeys, query: str, limit: int, *, skip: str = ""
) -> Results:
    """Look through the files, and the sessions other than `skip`."""
    if len(query) > _MOST_IN_QUERY or not (terms := ranking.terms(query)):
        raise InvalidInputError(f"a query is some words, of at most {_MOST_IN_QUERY} characters")
    index, recent = await asyncio.gather(
        memory.index(broker.redis, keys), conversations.recent(broker, keys)
    )
    files, room = {}, _MOST_NOTE_BYTES
    for path in sorted(index, key=lambda path: index[path].revision, reverse=True):
        if index[path].size <= room:
            files[path] = index[path]
            room -= index[path].size
    texts = await memory.read_all(broker, keys, files)
    others = [each for each in recent.conversations if each.session != skip]
    results = await asyncio.to_thread(_best, terms, files, texts, others, limit)
    whole = recent.whole and (results.files, results.sessions) == (len(index), len(others))
    return results._replace(whole=whole and results.whole)


def _best(
    terms: list[str],
    files: dict[str, File],
    texts: dict[str, str],
    recent: list[Conversation],
    limit: int,
) -> Results:
    notes, read_files, all_notes = _bounded(
        _in_file(path, files[path], text) for path, text in texts.items()
    )
    said, read_sessions, all_said = _bounded(map(_in_conversation, recent))
    found, titled, last = [*notes, *said], [], ""
    for match in found:  # a file's name counts once, or all its lines would match
        titled.append((match.path.removeprefix(memory.ROOT) * (match.path != last), match.text))
        last = match.path
    best = [found[place] for place in ranking.rank(terms, titled, limit)]
    return Results(best, read_files, read_sessions, all_notes and all_said)


def _bounded(sources: Iterable[Iterator[Match]]) -> tuple[list[Match], int, bool]:
    """The first passages, the number of sources that were read through, and whether all were."""
    found: list[Match] = []
    count = 0
    for source in sources:
        found += islice(source, _MOST_PASSAGES + 1 - len(found))
        if len(found) > _MOST_PASSAGES:
            return found, count, False
        count += 1
    return found, count, True


def _in_file(path: str, file: File, text: str) -> Iterator[Match]:
    at = memory.written_at(file)
    for number, line in enumerate(text.split("\n"), 1):
        for passage in ranking.passages(line):
            yield Match(passage, at, file.by, path, number, tainted=file.tainted)


def _in_conversation(conversation: Conversation) -> Iterator[Match]:
    for _, line in reversed(conversation.said):
        for passage in ranking.passages(line.text):
            yield Match(passage, line.at, line.who, session=conversation.session)
