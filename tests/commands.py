"""The command line, run in a thread of this process, which saves its imports."""

import asyncio
import json
import sys

import pytest

from reveil.cli import connecting, looking, main

HOSTILE = "[bold red]x[/] \x1b[2J\x9b0m \u202egnp\nada   forged row"


@pytest.fixture
def reveil(bed, monkeypatch, capsys):
    """Runs a command, checks its exit code, and gives its output, or its error if it failed."""
    for name, value in bed.environ.items():
        monkeypatch.setenv(name, value)
    for module in (connecting, looking):
        monkeypatch.setattr(module, "configure_logs", lambda level: None)

    def exit_code():
        try:
            main()
        except SystemExit as exit:
            return exit.code or 0
        return 0

    async def run(line, *more, fails=False):
        monkeypatch.setattr(sys, "argv", ["reveil", *line.split(), *more])
        code = await asyncio.to_thread(exit_code)
        out, run.err = capsys.readouterr()
        assert bool(code) == fails, (code, out, run.err)
        if fails:
            return code
        assert not {"\x1b", "\x9b", "\u202e"} & set(out)
        return json.loads(out) if "-o json" in line else out

    return run
