"""Records as tables, descriptions and JSON. No text is ever read as markup."""

import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Self

import msgspec
from msgspec import Struct
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from reveil.cli.terminal import plain, show, show_json
from reveil.config.money import NANOS
from reveil.config.outbound import Outbound, OutboundRequest, RunEnded
from reveil.operations.journals import Step
from reveil.operations.pages import Report, moment
from reveil.operations.runs import RunDetail

_GAP = "   "
_NARROWEST = 24
_WIDEST = 200
_TIMES = ("at", "began", "until")


class Listing:
    """Prints pages as they come, as one table or one JSON list."""

    def __init__(self, plural: str, columns: list[str], json: bool) -> None:
        self._plural = plural
        self._columns = columns
        self._json = json
        self._widths: list[int] | None = None
        self.count = 0
        self.next: str | None = None

    def __enter__(self) -> Self:
        return self

    def add(self, items: Sequence[Struct]) -> None:
        """Print a page."""
        if not items:
            return
        if self._json:
            opening = "," if self.count else "["
            show_json(opening + _json(items)[1:-2], end="")
        else:
            self._widths = _rows(items, self._columns, self._widths)
        self.count += len(items)

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:  # a list that is closed would pass for a whole one
            return
        if self._json:
            print("\n]" if self.count else "[]", flush=True)
        elif not self.count:
            remark(f"No {self._plural.replace('-', ' ')} found.")
        if self.next:
            remark(f"There are more: add --all, or --after {self.next}")


def table(items: Sequence[Struct], columns: list[str]) -> None:
    """A row for each item, under a heading."""
    _rows(items, columns, None)


def as_json(value: object, indent: int = 2) -> None:
    """One JSON value; with an indent below 0, on one line."""
    show_json(_json(value, indent))


def record(item: Struct) -> None:
    """A field to a line. Long text and lists of records follow their names, indented."""
    fields = msgspec.structs.asdict(item)
    width = max(map(len, fields)) + 2
    for name, value in fields.items():
        label = f"{name.replace('_', ' ').capitalize()}:"
        if isinstance(value, tuple) and value and isinstance(value[0], Struct):
            show(label)
            _rows(value, list(value[0].__struct_fields__), None, "  ")
        elif isinstance(value, str) and "\n" in value:
            show(f"{label}\n{textwrap.indent(value.rstrip(), '  ')}")
        else:
            show(f"{label:{width}}{_cell(name, value)}")


def run(detail: RunDetail) -> None:
    """A run's figures, and then its steps."""
    if detail.ended:
        record(detail.ended)
    else:
        show(f"Run {detail.id} of {detail.user} is not yet announced as ended.")
    show("\nJournal:" if detail.steps else "\nIts journal is no longer kept.")
    for number, step in enumerate(detail.steps, 1):
        figures, texts = _step(step)
        show(f"{number:3} {step.kind:10} {figures}".rstrip())
        for text in texts:
            show(textwrap.indent(text, " " * 15))


def outbound(item: Outbound) -> None:
    """One line for something that left."""
    if isinstance(item, RunEnded):
        words = f"{item.id} {item.outcome} ${item.usd:.4f} {item.cause}"
    elif isinstance(item, OutboundRequest):
        words = f"{item.request.partition('-')[0]} {item.tool} {_json(item.input, -1)}"
    else:
        words = item.text
    show(f"{item.__struct_config__.tag:7}  {item.user}  {_cell('', words)}")


def remark(words: str) -> None:
    """A word to the person, kept out of what a pipe receives."""
    print(plain(words), file=sys.stderr, flush=True)


@contextmanager
def progress(doing: str, *, beside_output: bool = False) -> Iterator[Report]:
    """A running count on a terminal. Output that goes to the terminal is its own progress."""
    with Progress(
        SpinnerColumn(),
        TextColumn(f"{doing} {{task.completed:,}}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty() or (beside_output and sys.stdout.isatty()),
    ) as display:
        task = display.add_task(doing, total=None)
        yield lambda count: display.update(task, completed=count)


def _rows(
    items: Sequence[Struct], columns: list[str], widths: list[int] | None, indent: str = ""
) -> list[int]:
    """The first page sets the widths. Only the last column is cut, so that ids stay whole."""
    rows = [[_cell(name, getattr(item, name)) for name in columns] for item in items]
    if widths is None:
        rows.insert(0, [name.upper().replace("_", "-") for name in columns])
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)][:-1]
    lines = []
    for *cells, last in rows:
        padded = (c + " " * (w - cell_len(c)) + _GAP for c, w in zip(cells, widths, strict=True))
        start = indent + "".join(padded)
        room = _WIDEST
        if sys.stdout.isatty():
            room = max(_NARROWEST, shutil.get_terminal_size().columns - cell_len(start))
        lines.append(
            start + (set_cell_size(last, room - 1) + "…" if cell_len(last) > room else last)
        )
    show("\n".join(lines))
    return widths


def _cell(name: str, value: object) -> str:
    """A value on one line, so that no text can pose as a further row."""
    if name in _TIMES and isinstance(value, int):
        value = moment(value)
    match value:
        case bool():
            text = "yes" if value else "no"
        case datetime():
            text = f"{value:%Y-%m-%dT%H:%M:%SZ}"
        case float() if name.endswith("_share"):
            text = f"{value:.0%}"
        case float():
            text = f"{value:.4f}" if name.startswith("usd") else f"{value:.1f}"
        case tuple():
            text = ", ".join(map(str, value))
        case dict() | list():
            text = _json(value, -1)
        case _:
            text = "" if value is None else str(value)
    return plain(" ".join(text.replace("\t", " ").splitlines())) or "-"


def _step(step: Step) -> tuple[str, list[str]]:
    """An entry's figures and its texts, by its fields alone, so that any kind can be shown."""
    fields = dict(step.fields)
    content, items = fields.pop("content", []), fields.pop("items", None)
    # What a run took says more than its wording for the model, which holds the whole briefing.
    blocks = items or content
    texts = [*map(_block, blocks if isinstance(blocks, list) else [blocks])]
    if "text" in fields:
        texts.append(str(fields.pop("text")))
    if isinstance(fields.get("nanos"), int):
        fields["usd"] = fields.pop("nanos") / NANOS
    fields.pop("run", None)
    return " ".join(f"{name}={_cell(name, value)}" for name, value in fields.items()), texts


def _block(block: Any) -> str:
    match block:
        case str():
            return block
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "thinking", "thinking": text}:
            return f"(thinking) {text}"
        case {"type": "tool_use", "name": name, "input": input}:
            return f"{name} {_json(input, -1)}"
        case {"type": "tool_result", "content": content}:
            return "\n".join(map(_block, content if isinstance(content, list) else [content]))
        case {"type": "arrived", "event": event}:
            return _json(event, -1)
    return _json(block, -1)


def _json(value: object, indent: int = 2) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
