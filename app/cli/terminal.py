"""Text for a terminal."""

import re

# The model's text is not trusted, and an escape sequence could redraw what is being approved.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Text that a terminal shows and does not obey."""
    return _CONTROL.sub("\ufffd", text)


def counted(number: int, noun: str) -> str:
    """Such as "1 run" or "1,200 runs"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def show(text: str) -> None:
    """Print text that is not trusted."""
    print(plain(text), flush=True)


def show_json(text: str, end: str = "\n") -> None:
    """Print JSON that is not trusted. Its value stays as it is."""
    print(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text), end=end, flush=True)
