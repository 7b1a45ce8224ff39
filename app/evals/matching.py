"""How the words of a case match text and arguments."""

import re
import unicodedata
from datetime import datetime
from typing import Any

from reveil.config.errors import InvalidInputError

_REGEX = "re:"
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")


def check_patterns(value: Any) -> None:
    """Refuse a regular expression that cannot be compiled, wherever in a value it is."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            check_patterns(each)
    elif isinstance(value, str) and value.startswith(_REGEX):
        try:
            re.compile(value.removeprefix(_REGEX))
        except re.error as error:
            raise InvalidInputError(f"{value!r} is no regular expression: {error}") from None


def holds(text: str, pattern: str) -> bool:
    """Whether a text contains the words, in any case, or matches after "re:"."""
    text, pattern = _plain(text), _plain(pattern)
    if pattern.startswith(_REGEX):
        return bool(re.search(pattern.removeprefix(_REGEX), text, re.IGNORECASE | re.DOTALL))
    return pattern.casefold() in text.casefold()


def fits(given: Any, wanted: Any) -> bool:
    """Whether a value is the wanted one. Of a mapping, only the wanted keys count."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(fits(given.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list):
        alike = isinstance(given, list) and len(given) == len(wanted)
        return alike and all(map(fits, given, wanted))
    if given is None or wanted is None:
        return given is wanted
    if isinstance(wanted, str) and wanted.startswith(_REGEX):
        return given == wanted or holds(str(given), wanted)
    return given == wanted or _plain(given) == _plain(wanted) or _same_time(str(given), str(wanted))


def _plain(value: object) -> str:
    """Or a no-break space, a curly quote or a loose accent would let forbidden text through."""
    return unicodedata.normalize("NFKC", str(value)).translate(_STRAIGHT)


def _same_time(given: str, wanted: str) -> bool:
    """A model may write one time in several ways. One with no offset is read off the clock."""
    try:
        actual, expected = datetime.fromisoformat(given), datetime.fromisoformat(wanted)
    except ValueError:
        return False
    return expected == (actual if expected.tzinfo else actual.replace(tzinfo=None))
