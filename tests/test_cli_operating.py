"""The operator's commands."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest
from commands import HOSTILE
from support import in_turn, make_agent, publish_raw, texts, write

from reveil import Schedule
from reveil.cli import looking
from reveil.testing import ApiError, call, say

COMMAND = [sys.executable, "-m", "reveil"]


async def test_each_kind_is_listed_and_described_and_text_stays_text(bed, model, reveil):
    agent = make_agent(schedules=[Schedule("0 8 1 1 *", "Greet.", name="new-year")])
    model.script = in_turn(
        call("memory", command="create", path="/memories/a.md", file_text=HOSTILE),
        call("set_timer", note=HOSTILE, in_seconds=60, key="tea"),
        call("ask_user", question=HOSTILE),
    )
    client = await bed.start(agent)
    await client.send("ada", HOSTILE)
    await publish_raw(bed, "inbox.ada", HOSTILE.encode())
    await bed.settle()

    for kind in ("agent", "user", "run", "timer", "request", "memory", "dead-letter"):
        plural = kind if kind == "memory" else f"{kind}s"
        listed = await reveil(f"get {plural} --user ada -o json")
        assert len((await reveil(f"get {kind} -u ada")).splitlines()) == len(listed) + 1
        id = listed[0]["id"]
        assert id in await reveil(f"get {kind} {id} -u ada")
        assert id in await reveil(f"describe {kind} {id} -u ada")
        assert await reveil(f"describe {plural} nothing -u ada", fails=True)

    (run,) = await reveil("get runs --user ada -o json")
    assert (run["outcome"], run["usd"] > 0) == ("request", True)
    assert (await reveil("get users -o json"))[0]["usd_today"] == run["usd"]
    steps = await reveil(f"describe run {run['id']}")
    assert "set_timer {" in steps and "[bold red]x[/]" in steps
    assert (await reveil("describe memory /memories/a.md -u ada -o json"))["text"] == HOSTILE
    assert await reveil("get outbox -o json") == []

    await reveil("delete memory /memories/a.md -u ada")
    await reveil("delete timer tea -u ada")
    await reveil("delete dead-letters --all")
    assert [timer["id"] for timer in await reveil("get timers -o json")] == ["new-year"]
    assert await reveil("get memory -u ada") == await reveil("get dead-letters") == ""


async def test_commands_change_what_they_say(bed, model, reveil):
    client = await bed.start(make_agent(schedules=[Schedule("0 8 1 1 *", "Greet.", name="greet")]))
    ask = lambda _: call("ask_user", question="Tea?")  # noqa: E731
    model.script = in_turn(ask, ask, say("None, then."), say("Fixed."), say("Hello."))
    await client.send("ada", "hi")
    for verb in ("approve --text green", "deny"):
        (request,) = await reveil("get requests -o json")
        await reveil(f"{verb} {request['id']} -u ada")
        await bed.settle()
    assert "may be decided" in await reveil(f"approve {request['id']} -u ada", fails=True)

    await publish_raw(bed, "inbox.ada", b"{")
    await bed.settle()
    assert "1 dead letter kept" in await reveil("retry dead-letters --all", fails=True)
    (letter,) = await reveil("get dead-letters -o json")
    await reveil("suspend user ada")
    await reveil("suspend agent")
    await reveil(f"retry dead-letter {letter['id']} -u ada --body", '{"kind":"message","text":"x"}')
    await reveil("resume user ada")
    assert "still waits" in reveil.err
    assert await texts(bed) == ["None, then."]
    await reveil("resume agent helper")
    await bed.settle()
    await reveil("trigger greet --all")
    assert await texts(bed) == ["None, then.", "Fixed.", "Hello."]


async def test_pages_and_several_agents(bed, reveil, monkeypatch):
    await bed.start(make_agent())
    await bed.start(make_agent(name="other"), roles=())
    for user in "abc":
        await write(bed, user, "hi")
    await bed.settle()

    assert [agent["id"] for agent in await reveil("get agents -o json")] == ["helper", "other"]
    assert "--agent" in await reveil("get users", fails=True)
    first = await reveil("get users --agent helper --limit 2 -o json")
    rest = await reveil("get users --agent helper -o json --after", reveil.err.split()[-1])
    assert [user["id"] for user in first + rest] == ["a", "b", "c"]
    monkeypatch.setattr(looking, "MAX_LIMIT", 1)
    assert await reveil("get users --agent helper --all -o json") == first + rest


@pytest.mark.parametrize(
    "line",
    [
        "get memory",
        "get runs --user nobody",
        "get users --limit 0",
        "describe run",
        "describe timer tea",
        "suspend user",
        "suspend agent helper --agent other",
        "trigger brief",
        "delete timers --all",
        "retry dead-letter 1 --all",
        "approve r1 -u ada --input [1]",
    ],
)
async def test_a_mistake_gets_one_line(bed, reveil, line):
    await bed.start(make_agent(), roles=())
    error = await reveil(line, fails=True)
    assert error.startswith("reveil: ") and "\n" not in error


async def test_watch_prints_a_line_for_each_item_until_interrupted(bed):
    client = await bed.start(make_agent())
    watch = await asyncio.create_subprocess_exec(
        *[*COMMAND, "watch", "-u", "ada"],
        env=os.environ | bed.environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    try:
        assert b"Watching" in await watch.stderr.readline()
        for user in ("bob", "ada"):
            await client.send(user, "\x1b[2Jhi")
        lines = [(await watch.stdout.readline()).decode().split() for _ in range(2)]
    finally:
        watch.send_signal(signal.SIGINT)
        await watch.communicate()
    assert lines[0] == ["message", "ada", "re:", "\ufffd[2Jhi"]
    assert (lines[1][:2], watch.returncode) == (["run", "ada"], 0)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "reveil", "get", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "dead-letters" in done.stdout and "reveil.cli.operating" in imported
    assert not imported & {"anthropic", "nats", "redis", "pydantic", "faststream", "structlog"}


async def test_failed_runs_are_listed_past_pages_that_have_none(bed, model, reveil, monkeypatch):
    monkeypatch.setattr("reveil.operations.pages._MOST_PASSED", 1)
    model.script = in_turn(ApiError(400), say("Fine."), say("Fine."))
    client = await bed.start(make_agent())
    for user in ("ada", "bob", "cy"):
        await client.send(user, "Hello")
    assert [run["user"] for run in await reveil("get runs --failed -o json")] == ["ada"]
    assert "narrows a listing of runs" in await reveil("get users --failed", fails=True)
