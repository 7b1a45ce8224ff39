"""The command line, as real processes."""

import asyncio
import json
import os
import pty
import signal
import socket
import stat
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
from processes import Reveil, finished
from support import Gate, claimed, in_turn, make_agent, outcomes, texts, until, write

from reveil import ConfigError
from reveil.loader import load_agent
from reveil.local import find_local, free_port
from reveil.testing import ApiError, call, last_text, reply, say, tool_use

# Its model is a function, since importing the SDK would double the time of each start.
AGENT = '''
import asyncio, pathlib, threading
from reveil import Agent
from reveil.testing.function_model import FunctionModel
from reveil.testing.replies import call, last_text, say

def script(request):
    words = last_text(request).splitlines()[-1]
    if words.startswith("hang"):
        return call(words)
    return say(f"{len(request['messages'])}: {words}")

agent = Agent(name="helper", model=FunctionModel(script), instructions="Be of help.")

@agent.tool(tier="read")
def hang() -> None:
    """Never return."""
    pathlib.Path("hung").touch()
    threading.Event().wait()

@agent.tool(tier="read")
async def hang_in_executor() -> None:
    """Never return."""
    await asyncio.to_thread(hang)
'''
ON_CLAUDE = """
from reveil import Agent
agent = Agent(name="helper", model="claude-sonnet-5-6", instructions="Be of help.")
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "on_claude.py").write_text(ON_CLAUDE)
    return tmp_path


def assert_one_line(process, words):
    assert (process.status, process.out, process.err.count("\n")) == (1, "", 1), process.err
    assert process.err.startswith("reveil: ") and words in process.err


async def servers_of(up):
    await up.logged("reveil.ready")
    servers = psutil.Process(up.pid).children()
    assert sorted(server.name() for server in servers) == ["nats-server", "redis-server"]
    return servers


def running(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


async def test_up_runs_private_servers_that_other_commands_find(project):
    (below := project / "below").mkdir()
    async with Reveil("up", "agent.py", cwd=project) as up:
        servers = await servers_of(up)
        sent, env, second = await asyncio.gather(
            finished("send", "ada", "a private word", cwd=below),
            finished("env", cwd=below),
            finished("up", "agent.py", cwd=project),
        )
        urls = find_local(project)
        await up.logged("run.ended")
        await up.printed(
            f"http://127.0.0.1:{(await up.logged('gateway.listening'))['port']}/console"
        )
        assert await up.stop(signal.SIGINT) == 0

    assert (sent.status, sent.out) == (0, "1: a private word\n")
    assert env.out == (
        f"export REVEIL_NATS_URL={urls.nats_url}\nexport REVEIL_REDIS_URL={urls.redis_url}\n"
        f"export REVEIL_TOKEN={json.loads((project / '.reveil/token.json').read_text())}\n"
    )
    assert_one_line(second, "another process already runs the local servers")
    assert not running(servers)
    assert stat.S_IMODE((project / ".reveil").stat().st_mode) == 0o700
    assert (project / ".reveil" / ".gitignore").read_text() == "*\n"
    events = [json.loads(line)["event"] for line in up.err.splitlines()]
    assert {"reveil.ready", "run.ended", "reveil.stopping"} <= set(events)
    for secret in (
        "private word",
        *(urlsplit(u).password for u in (urls.nats_url, urls.redis_url)),
    ):
        assert secret not in up.err + up.out


async def test_up_recovers_from_its_own_kill_and_from_a_taken_port(project):
    async def count(words):
        return (await finished("send", "ada", words, cwd=project)).out

    async with Reveil("up", "agent.py", cwd=project) as killed:
        orphans = await servers_of(killed)
        try:
            assert await count("one") == "1: one\n"
            await killed.stop(signal.SIGKILL)
            assert running(orphans) == orphans
            async with Reveil("up", "agent.py", cwd=project) as up:
                servers = await servers_of(up)
                assert not running(orphans)
                port = urlsplit(find_local(project).nats_url).port
                assert await up.stop(signal.SIGTERM) == 0
                assert not running(servers)
        finally:
            for orphan in running(orphans):
                orphan.kill()

    with socket.create_server(("127.0.0.1", port)):
        async with Reveil("up", "agent.py", cwd=project) as up:
            await up.logged("reveil.ready")
            assert await count("two") == "3: two\n"  # after the first message and its reply


async def test_a_signal_while_the_servers_start_leaves_none_running(project):
    slow = project / "bin" / "nats-server"
    slow.parent.mkdir()
    slow.write_text('#!/bin/sh\n[ "$1" = --version ] && echo v2.10.0 || exec sleep 100\n')
    slow.chmod(0o755)
    env = {"PATH": f"{slow.parent}{os.pathsep}{os.environ['PATH']}"}
    async with Reveil("up", "agent.py", cwd=project, env=env) as up:
        await until((project / ".reveil" / "redis.json").exists, 60)
        children = psutil.Process(up.pid).children()
        await up.stop()
    left = running(children)
    for child in left:
        child.kill()
    assert (len(children), left) == (2, [])


@pytest.mark.parametrize("tool", ["hang", "hang_in_executor"])
async def test_up_exits_though_a_tool_hangs_in_a_thread(project, tool):
    async with Reveil("up", "agent.py", cwd=project, env={"REVEIL_STOP_SECONDS": 0}) as up:
        servers = await servers_of(up)
        async with Reveil("send", "ada", tool, cwd=project):
            await until((project / "hung").exists, 60)
        assert await up.stop() == 0
    assert not running(servers)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["up", "missing.py"], "there is no Python file missing.py"),
        (["up", "on_claude.py"], "set ANTHROPIC_API_KEY"),
        (["run", "agent.py", "--role", "cook"], 'there is no role "cook"'),
        (["send", "ada", "Hello"], "no servers found; start `reveil up FILE`"),
        (["env"], "no local servers found"),
    ],
)
async def test_what_is_missing_gets_one_line_and_nothing_is_started(project, arguments, words):
    env = {"ANTHROPIC_API_KEY": None, "ANTHROPIC_AUTH_TOKEN": None, "HOME": project}
    assert_one_line(await finished(*arguments, cwd=project, env=env), words)
    assert not (project / ".reveil").exists()


async def test_a_server_that_is_not_installed_gets_one_line(project):
    code = "import reveil.cli, reveil.local.binaries as b; b.SYSTEM_FOLDERS = (); reveil.cli.main()"
    up = await finished(
        "up", "agent.py", cwd=project, env={"PATH": project}, program=[sys.executable, "-c", code]
    )
    assert_one_line(up, "sudo apt install nats-server")


async def test_a_server_that_is_down_gets_one_line_without_its_password(bed):
    env = bed.environ | {"REVEIL_NATS_URL": f"nats://me:hush@127.0.0.1:{free_port()}"}
    sent = await finished("send", "ada", "Hello", env=env)
    assert_one_line(sent, "check REVEIL_NATS_URL")
    assert "hush" not in sent.err


async def test_run_takes_only_the_roles_that_are_named(bed, project):
    arguments = ["agent:agent", "--role", "agent", "--role", "timer"]
    async with Reveil("run", *arguments, cwd=project, env=bed.environ) as worker:
        assert (await worker.logged("reveil.ready"))["roles"] == "agent,timer"
        await bed.start(make_agent(), roles=())
        await write(bed, "ada", "Hello")
        await worker.logged("run.ended")
        assert await bed.messages() == []
        await bed.start(make_agent(), roles=["dispatcher"])
        assert await texts(bed) == ["1: Hello"]


async def test_logs_on_a_terminal_are_for_people(bed, project):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "reveil", "run", "agent.py"]
    with (
        open(ours, errors="replace") as terminal,  # noqa: PTH123
        subprocess.Popen(command, cwd=project, env=os.environ | bed.environ, stderr=theirs) as run,
    ):
        os.close(theirs)
        try:
            line = terminal.readline()
        finally:
            run.terminate()
    assert "reveil.ready" in line and "{" not in line


def test_an_agent_is_chosen_from_a_file_by_variable_or_by_name(project, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    file = project / "two.py"
    file.write_text(ON_CLAUDE + ON_CLAUDE.replace("agent =", "other =").replace("helper", "cook"))

    assert load_agent(f"{file}:other").name == "cook"
    assert load_agent(str(file), "helper").name == "helper"
    for target, name, words in [
        (str(file), None, "defines several agents; choose from"),
        (str(file), "nobody", 'has no agent "nobody"'),
        ("json", None, "defines no agent"),
        ("no_such_module:agent", None, "there is no file or module"),
        ("", None, "name the agent's Python file"),
    ]:
        with pytest.raises(ConfigError, match=words):
            load_agent(target, name)


async def test_send_chooses_among_agents_by_option_or_variable(bed, model):
    model.script = lambda request: say("Soup" if "Cook." in str(request["system"]) else "Help")
    await bed.start(make_agent())
    await bed.start(make_agent(name="cook", instructions="Cook."))
    named = bed.environ | {"REVEIL_AGENT": "cook"}

    neither, variable, both = await asyncio.gather(
        finished("send", "ada", "Hello", env=bed.environ),
        finished("send", "ada", "Hello", env=named),
        finished("send", "ada", "Hello", "--agent", "helper", env=named),
    )

    assert_one_line(neither, "there are several agents (cook, helper)")
    assert (variable.out, both.out) == ("Soup\n", "Help\n")


async def test_send_reads_standard_input_and_prints_no_escape_sequence(bed):
    await bed.start(make_agent())
    sent = await finished("send", "ada", "-", input="é\x1b[2J", env=bed.environ)
    assert (sent.status, sent.out) == (0, "re: é\ufffd[2J\n")


async def test_send_exits_with_1_when_the_run_fails(bed, model):
    model.script = in_turn(ApiError(400))
    await bed.start(make_agent())
    sent = await finished("send", "ada", "Hello", env=bed.environ)
    assert sent.status == 1 and sent.out.startswith("Something went wrong")


async def test_with_no_worker_the_message_is_kept_and_the_wait_ends(bed):
    await bed.start(make_agent(), roles=())
    for process in await asyncio.gather(
        finished("send", "ada", "one", "--timeout", "0.1", env=bed.environ),
        finished("chat", "bob", "--timeout", "0.1", input="two\n", env=bed.environ),
    ):
        assert_one_line(process, "The message is stored")
    await bed.start(make_agent())
    assert (await texts(bed), await texts(bed, "bob")) == (["re: one"], ["re: two"])


@pytest.fixture
async def paid(bed):
    """Starts an agent that can pay, and lists whom it has paid."""
    agent, payees = make_agent(), []

    @agent.tool(tier="irreversible")
    def pay(to: str) -> None:
        """Pay someone."""
        payees.append(to)

    await bed.start(agent)
    return payees


def shown(chat):
    return [line.split('"')[3] for line in chat.out.splitlines() if line.startswith('  "to"')]


async def test_chat_puts_requests_one_at_a_time_and_takes_answers(bed, model, paid):
    model.script = in_turn(
        reply(tool_use("pay", to="bob"), tool_use("pay", to="eve")),
        say("One."),
        call("ask_user", question="Why not?"),
        lambda request: say(last_text(request).splitlines()[-1]),
    )
    chat = await finished("chat", "ada", input="Pay\n\ny\nNo.\nToo dear\n", env=bed.environ)

    assert (chat.status, chat.err) == (0, "")
    assert sorted(shown(chat)) == ["bob", "eve"]
    assert paid == shown(chat)[:1]
    assert chat.out.endswith("helper: Why not?\nhelper: Too dear\n")


async def test_chat_shows_an_earlier_request_and_forgets_a_withdrawn_one(bed, model, paid):
    def swap(_):
        id = asked.requests[0].request.partition("-")[0]
        return reply(tool_use("withdraw_request", request=id), tool_use("pay", to="eve"))

    model.script = in_turn(call("pay", to="bob"), swap, say("Changed."), say("Paid."), say("Yes?"))
    asked = await bed.client.send("ada", "Pay")
    chat = await finished("chat", "ada", input="Eve, I mean\ny\ny\n", env=bed.environ)

    assert (shown(chat), paid) == (["bob", "eve"], ["eve"])
    assert chat.out.endswith("helper: Paid.\nhelper: Yes?\n")


async def test_cancel_in_a_chat_on_a_terminal_stops_the_run(bed, model, paid):
    gate = Gate()
    model.script = in_turn(lambda _: gate.hold(call("pay", to="bob")), say("Hello."))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "reveil", "chat", "ada"]
    async with Reveil(
        *command, program=["sh", "-c", f'exec "$@" < {os.ttyname(theirs)}', "sh"], env=bed.environ
    ) as chat:
        os.write(ours, b"Pay\n")
        await gate.reached.wait()
        os.write(ours, b"/cancel\n")

        async def is_stored():
            return (await bed.client.broker.progress()).delivered == 2

        await until(is_stored)
        await claimed(bed)
        gate.open.set()
        assert await outcomes(bed) == ["cancelled"]
        os.write(ours, b"y\n")
        await chat.printed("helper: Hello.")
        os.write(ours, b"\x04")
        assert await chat.ended() == 0
    os.close(ours)
    os.close(theirs)
    assert (shown(chat), paid) == ([], [])
