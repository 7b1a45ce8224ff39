"""URLs as the proxy judges them. One that two servers could read in two ways is refused."""

import re
import unicodedata
from operator import add
from typing import NamedTuple
from urllib.parse import unquote

from reveil.config.errors import InvalidInputError

_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])"
    r"(?::(?P<port>[1-9][0-9]{0,4}))?(?P<path>/[^?#]*)?(?:\?(?P<query>[^#]*))?",
    re.IGNORECASE | re.ASCII,
)
INNER_SLASH = "\0"
"""Stands for %2F in a plain path. Some servers read it as text, and some as a slash."""

_SLASHES = re.compile("(/|%2[fF])")
_PORTS = {"http": 80, "https": 443}
_NOT_IN_SEGMENT = re.compile(r"[/\\;\x00-\x1f\x7f]|%(u|25|2e|2f|5c|3b|00)|^[. ]+$", re.IGNORECASE)


class Url(NamedTuple):
    """An absolute URL. `path` and `query` are as they were written, and are sent on so."""

    scheme: str
    host: str
    port: int
    path: str
    query: str

    @property
    def origin(self) -> str:
        """The scheme, host and port."""
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{self.host}{port}"

    @property
    def upgraded(self) -> "Url":
        """The same over HTTPS."""
        port = 443 if (self.scheme, self.port) == ("http", 80) else self.port
        return self._replace(scheme="https", port=port)


def parse_url(text: str) -> Url:
    """Refuses userinfo, fragments, spaces and all that is not ASCII."""
    found = _URL.fullmatch(text)
    if not found or not re.fullmatch("[!-~]+", text) or int(found["port"] or 0) > 65_535:
        raise InvalidInputError(
            "the URL must be http(s)://host[:port]/path[?query] in ASCII, with no user name"
        )
    scheme = found["scheme"].lower()
    port = int(found["port"] or _PORTS[scheme])
    return Url(scheme, found["host"].lower(), port, found["path"] or "/", found["query"] or "")


def plain_path(path: str) -> str:
    """A path decoded, if no server could take it for one above it. See `INNER_SLASH`."""
    parts = _SLASHES.split(path)
    try:
        segments = [unquote(segment, errors="strict") for segment in parts[::2]]
    except UnicodeDecodeError:
        raise InvalidInputError("the path is not UTF-8") from None
    if "" in segments[1:-1] or any(
        _NOT_IN_SEGMENT.search(unicodedata.normalize("NFKC", segment)) for segment in segments
    ):
        raise InvalidInputError(
            "the path has a dot segment, an empty one, a semicolon, a backslash, a control "
            "character, or an escape that is encoded twice"
        )
    slashes = ["/" if slash == "/" else INNER_SLASH for slash in parts[1::2]]
    return "".join(map(add, segments, [*slashes, ""]))
