"""Secrets in a manifest: each is named as ${VARIABLE}, and one that is written out is refused."""

import os
import re
from typing import Any

from reveil.config.errors import ConfigError
from reveil.documents import WrongValueError

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SECRET_NAME = re.compile(
    r"(token|secret|passw(or)?d|credential|authorization|cookie|api.?key|[-_](key|pat))s?$", re.I
)
# A password in a URL, and a parameter or an option such as `?token=` or `--api-key=`.
_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_ASSIGNED = re.compile(r"(?<![\w-])([\w-]+)=([^&\s]+)")
_OPTION = re.compile(r"(?<!\S)(-[\w-]+) +([^\s-]\S*)")


def refuse_secrets(key: str, value: Any) -> None:
    """Refuse a key's value if, by their names, some parts of it are secrets written out."""
    if name := _written_out("", value):
        cause = f"{name} looks like a secret; keep it in a variable, and write ${{VARIABLE}}"
        raise WrongValueError(key, cause)


def expand(text: str) -> str:
    """The text with each variable's value."""

    def value_of(found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1], "")):
            raise ConfigError(f"the environment variable {found[1]} is not set")
        return value

    return _VARIABLE.sub(value_of, text)


def _written_out(name: str, value: Any) -> str:
    """The name of the first such part."""
    parts: list[tuple[str, Any]] = []
    match value:
        case dict():
            parts = [*value.items()]
        case list() | tuple():
            options = ["", *(each if str(each).startswith("-") else "" for each in value)]
            parts = [(option or name, each) for option, each in zip(options, value, strict=False)]
        case str() | int() | float() if _SECRET_NAME.search(name):
            return "" if _VARIABLE.search(str(value)) else name
        case str():
            parts = [("the URL's password", each) for each in _IN_URL.findall(value)]
            pairs = [*_ASSIGNED.findall(value), *_OPTION.findall(value)]
            parts += [pair for pair in pairs if _SECRET_NAME.search(pair[0])]
    return next(filter(None, (_written_out(*part) for part in parts)), "")
