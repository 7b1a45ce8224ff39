"""Reading a journal as plain JSON, so that entries of a newer worker are shown, not refused."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

_decode = msgspec.json.Decoder(dict[str, Any]).decode_lines


class Step(Struct, frozen=True):
    """An entry of the journal: its kind, such as "heard" or "replied", and all that it holds."""

    kind: str
    fields: dict[str, Any]


def runs_in(journal: bytes) -> Iterator[tuple[Step, ...]]:
    """Each run's entries, from the one that began it to its end, or as far as it has come."""
    steps: list[Step] = []
    for entry in _decode(journal):
        kind = entry.pop("e")
        if steps or kind == "heard":
            steps.append(Step(kind, entry))
        if steps and kind == "ended":
            yield tuple(steps)
            steps = []
    if steps:
        yield tuple(steps)


def steps_of(journal: bytes, run: str) -> tuple[Step, ...]:
    """One run's entries."""
    return next((steps for steps in runs_in(journal) if steps[0].fields["run"] == run), ())


def open_run(journal: bytes) -> str | None:
    """The id of the run that has begun and not ended."""
    marks = [entry for entry in _decode(journal) if entry["e"] in ("heard", "ended")]
    return marks[-1]["run"] if marks and marks[-1]["e"] == "heard" else None
