"""Ranking passages by a query, with SQLite's FTS5. It blocks, so call it in a thread."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing

import msgspec

_MOST_TERMS = 32
_LEAST_PREFIX = 4
_PASSAGE = re.compile(r"\S.{0,239}(?=\s|$)|\S{1,240}", re.DOTALL)
# Thai, Lao, Burmese, Khmer, kana, Han and Hangul, where spaces do not part the words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(f"([{_UNSPACED}]+)")
# Accents of Latin, Greek and Cyrillic, and the optional vowels of Hebrew and Arabic.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u0652]")
_TABLE = """CREATE VIRTUAL TABLE passages USING fts5(
    title, body, content='', tokenize="porter unicode61 categories 'L* N* M*'")"""
# One statement, since a thread that takes the GIL back for each row would hold up the event loop.
_FILL = """INSERT INTO passages(rowid, title, body)
    SELECT key, json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)"""
_BEST = """SELECT rowid FROM passages WHERE passages MATCH ?
    ORDER BY bm25(passages), rowid LIMIT ?"""


def passages(text: str) -> Iterator[str]:
    """A text in pieces that are short enough to show."""
    return (match[0].rstrip() for match in _PASSAGE.finditer(text))


def terms(query: str) -> list[str]:
    """What to look for. Each is quoted, so that no word of a query is read as an operator."""
    plain = "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in _fold(query))
    found = []
    for word in _RUN.sub(r" \1 ", plain).split():
        if _RUN.match(word):
            found += [f'"{" ".join(word[i : i + 2])}"' for i in range(max(1, len(word) - 1))]
        else:
            found.append(f'"{word}"' + "*" * (len(word) >= _LEAST_PREFIX))
    return [*dict.fromkeys(found)][:_MOST_TERMS]


def rank(wanted: list[str], titled: Sequence[tuple[str, str]], limit: int) -> list[int]:
    """The places of the best passages, each given after its title. Of equals, the first wins."""
    rows = msgspec.json.encode([(_indexed(title), _indexed(body)) for title, body in titled])
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(_TABLE)
        database.execute(_FILL, [rows.decode()])
        return [place for (place,) in database.execute(_BEST, [" OR ".join(wanted), limit])]


def _indexed(text: str) -> str:
    text = text.replace("\0", " ")  # SQLite's JSON ends a string there
    return text if text.isascii() else _RUN.sub(lambda run: f" {' '.join(run[0])} ", _fold(text))


def _fold(text: str) -> str:
    parts = unicodedata.normalize("NFKD", text).casefold().replace("\u0131", "i")
    return unicodedata.normalize("NFC", _ACCENTS.sub("", parts))
