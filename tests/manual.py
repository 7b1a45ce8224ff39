"""Reading the manual: its pages, tables and samples."""

import re
from pathlib import Path
from unittest.mock import patch

from cyclopts import App

from reveil.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/**/README.md")),
]


def name_of(page):
    return str(page.relative_to(ROOT))


def text(page, heading=""):
    """A page of docs/, or what it has under one heading."""
    whole = (ROOT / "docs" / page).read_text()
    return whole.split(f"# {heading}\n")[1].split("\n## ")[0] if heading else whole


def rows(text):
    """The cells of each row whose first cell is code."""
    return [[c.strip() for c in row.split("|")] for row in re.findall(r"(?m)^\| (`.*)\|$", text)]


def code(text):
    """What stands in backticks."""
    return set(re.findall(r"`([^`\n]+)`", text))


def samples(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def command_line():
    """The program that `reveil` would run."""
    with patch.object(App, "__call__", autospec=True) as run, patch("gc.set_threshold"):
        main()
    return run.call_args.args[0]
