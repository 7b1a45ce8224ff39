"""MCP servers as tools: the protocol's reference servers, and one that misbehaves."""

import asyncio
import json
import os
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest
from aiohttp import web
from PIL import Image
from support import codes, in_turn, make_agent, until

from reveil import ConfigError
from reveil.connectors.mcp import MCP
from reveil.testing import call, last_text, reply, result_text, say, tool_results, tool_use

PEERS = Path(__file__).parent / "peers"
REFERENCE = PEERS / "node_modules" / "@modelcontextprotocol"
EVERYTHING = REFERENCE / "server-everything" / "dist" / "index.js"
FILESYSTEM = REFERENCE / "server-filesystem" / "dist" / "index.js"


@pytest.fixture
def port():
    """A port on which nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def calls(tmp_path):
    return tmp_path / "calls"


@pytest.fixture
def awkward(calls):
    return ["node", PEERS / "awkward_mcp.cjs", calls]


@pytest.fixture
def use(bed, model):
    """Has the model make these calls in one turn, and gives their results."""

    async def use(*blocks, user="ada"):
        model.script = in_turn(reply(*blocks), say("Done."))
        await bed.client.send(user, "Go")
        results = {each["tool_use_id"]: each for each in tool_results(model.requests[-1])}
        return [results[block["id"]] for block in blocks]

    return use


@asynccontextmanager
async def everything_over_http(port):
    command = ["node", "-r", PEERS / "on_loopback.cjs", EVERYTHING, "streamableHttp"]
    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    process = await asyncio.create_subprocess_exec(
        *command, env=env, stderr=asyncio.subprocess.PIPE
    )
    try:
        while b"listening" not in (line := await process.stderr.readline()):
            assert line, "the reference server did not start; run `scripts/setup --tests`"
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        process.kill()
        await process.wait()


def reads(*names):
    return {"allow": names, "tiers": dict.fromkeys(names, "read")}


def offered(model):
    return {tool["name"]: tool for tool in model.requests[-1]["tools"]}


async def test_each_kind_of_result_reaches_the_model_and_no_secret_the_server(bed, model, use):
    blocks = [
        tool_use("get-sum", a=2, b=3),
        tool_use("get-structured-content", location="Chicago"),
        tool_use("get-resource-reference", resourceType="Blob"),
        tool_use("get-resource-links", count=1),
        tool_use("get-env"),
    ]
    tiers = {block["name"]: "read" for block in blocks}
    server = MCP(["node", EVERYTHING], tiers=tiers, env={"PASSED": "yes"})
    await bed.start(make_agent(toolsets=[server]))

    total, structured, resource, link, env = (result_text(r) for r in await use(*blocks))

    assert "is 5" in total
    assert "temperature" in json.loads(structured)
    assert "This is a base64 blob" in resource
    assert '"uri":"demo://resource/' in link
    assert json.loads(env)["PASSED"] == "yes"
    assert "ANTHROPIC_API_KEY" in os.environ.keys() - json.loads(env).keys()


async def test_a_tool_with_no_tier_waits_for_approval_whatever_its_hints(bed, model, use, tmp_path):
    allow = ["write_file", "read_media_file", "list_directory"]
    command = ["node", FILESYSTEM, tmp_path]
    server = MCP(command, allow=allow, tiers={"read_media_file": "read"}, prefix="fs_")
    await bed.start(make_agent(toolsets=[server]))
    note = tmp_path / "note.txt"
    Image.new("RGB", (4, 4)).save(tmp_path / "dot.png")

    image, missing, wrong = await use(
        tool_use("fs_read_media_file", path=str(tmp_path / "dot.png")),
        tool_use("fs_read_media_file", path=str(note)),
        tool_use("fs_write_file", path=7, content=""),
    )
    assert image["content"][1]["source"]["media_type"] == "image/png"
    assert missing["is_error"] and "ENOENT" in missing["content"]
    assert "Invalid arguments" in wrong["content"] and "$.path" in wrong["content"]
    assert [name for name in offered(model) if "_file" in name or "_dir" in name] == [
        f"fs_{name}" for name in sorted(allow)
    ]

    model.script = in_turn(
        call("fs_list_directory", path=str(tmp_path)),
        call("fs_write_file", path=str(note), content="figs"),
        say("Written."),
    )
    await bed.client.send("ada", "List")
    await bed.client.send("ada", "Write")
    listing, writing = await bed.requests()
    assert (listing.tool, note.exists()) == ("fs_list_directory", False)
    await bed.client.answer("ada", writing.request, approved=True)
    assert note.read_text() == "figs"


async def test_an_http_server_that_restarts_between_calls_loses_none(bed, use, port):
    server = MCP(f"http://127.0.0.1:{port}/mcp", tiers={"echo": "write"})
    for word in ("first", "second"):
        async with everything_over_http(port):
            if word == "first":
                await bed.start(make_agent(toolsets=[server]))
            [result] = await use(tool_use("echo", message=word))
            assert result_text(result) == f"Echo: {word}"

    [result] = await use(tool_use("echo", message="third"))
    assert "cannot be reached" in result_text(result)
    assert "outcome_unknown" not in await codes(bed)


async def test_users_who_share_a_connection_get_their_own_results(bed, model, port):
    def script(request):
        text = last_text(request).splitlines()[-1]
        return say(text) if tool_results(request) else call("echo", message=text)

    model.script, users = script, [f"user{n}" for n in range(20)]
    async with everything_over_http(port) as url:
        client = await bed.start(make_agent(toolsets=[MCP(url, **reads("echo"))]))
        replies = await asyncio.gather(*(client.send(user, user) for user in users))
        await bed.stop()
    assert [each.text for each in replies] == [f"Echo: {user}" for user in users]


async def test_each_user_has_their_headers_and_a_gateways_504_is_an_unknown_outcome(bed, use, port):
    seen = []

    async def serve(http):
        request = await http.json()
        if request["method"] == "tools/call":
            seen.append((http.headers["x-app"], http.headers["authorization"]))
            return web.Response(status=504)
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "serverInfo": {"name": "pay", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
        }
        if result := results.get(request["method"]):
            return web.json_response({"jsonrpc": "2.0", "id": request["id"], "result": result})
        return web.Response(status=202)

    app = web.Application()
    app.router.add_post("/", serve)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    server = MCP(
        f"http://127.0.0.1:{port}/",
        tiers={"pay": "write"},
        headers={"x-app": "shop", "Authorization": "for the listing"},
        per_user=lambda ctx: {"authorization": ctx.user},
    )
    await bed.start(make_agent(toolsets=[server]))
    for user in ("ada", "bob"):
        [result] = await use(tool_use("pay"), user=user)
        assert "outcome is unknown" in result_text(result)
    await runner.cleanup()
    assert seen == [("shop", "ada"), ("shop", "bob")]


@pytest.mark.parametrize("fault", ["die", "hang"])
async def test_a_write_that_is_cut_off_is_not_sent_again(bed, use, awkward, calls, fault):
    tiers = {fault: "write", "whoami": "write"}
    await bed.start(make_agent(toolsets=[MCP(awkward, tiers=tiers, seconds=2, connect_seconds=4)]))

    [cut] = await use(tool_use(fault))
    [after] = await use(tool_use("whoami"))

    assert "outcome is unknown" in cut["content"]
    assert "outcome_unknown" in await codes(bed)
    assert result_text(after).startswith("whoami")
    assert calls.read_text().split() == [fault, "whoami"]
    await bed.stop()
    assert not [child for child in psutil.Process().children() if child.name() == "node"]


async def test_a_read_that_is_cut_off_is_a_plain_error(bed, use, awkward):
    await bed.start(make_agent(toolsets=[MCP(awkward, **reads("die"))]))
    [cut] = await use(tool_use("die"))
    assert cut["is_error"] and "Connection closed" in cut["content"]
    assert await codes(bed) == [None]


async def test_paged_tools_with_odd_names_and_schemas_are_all_usable(bed, model, use, awkward):
    names = ["files.read", "files/read", "x" * 100, "either", "pair", "odata", "structured"]
    await bed.start(make_agent(toolsets=[MCP(awkward, **reads(*names))]))

    neither, one, structured = await use(
        tool_use("either"), tool_use("either", id=1), tool_use("structured")
    )
    assert "Invalid arguments" in neither["content"]
    assert (one.get("is_error"), result_text(structured)) == (None, '{"n":1}')
    tools = offered(model)
    for name, keyword in {"either": "oneOf", "pair": "items", "odata": "$filter"}.items():
        assert tools[name]["input_schema"] == {"type": "object"}
        assert keyword in tools[name]["description"]
    renamed = [name for name in tools if name.startswith(("files_", "xxx"))]
    results = await use(*map(tool_use, renamed))
    assert [result_text(result).split()[0] for result in results] == names[:3]
    assert max(map(len, renamed)) == 64


async def test_each_user_has_a_process_and_their_number_is_bounded(bed, use, awkward):
    tokens = {"ada": "a1", "bob": "b1", "eve": "e1"}

    async def token(ctx):
        return {"TOKEN": tokens[ctx.user]}

    async def whoami(user):
        [result] = await use(tool_use("whoami"), user=user)
        _, seen, pid = result_text(result).split()
        assert seen == tokens[user]
        return int(pid)

    server = MCP(awkward, **reads("whoami"), per_user=token, max_connections=2)
    await bed.start(make_agent(toolsets=[server]))
    ada, bob, ada_again, eve = [await whoami(user) for user in ("ada", "bob", "ada", "eve")]
    assert ada == ada_again and len({ada, bob, eve}) == 3
    await until(lambda: not psutil.pid_exists(bob))
    tokens["ada"] = "a2"
    await whoami("ada")
    await until(lambda: not psutil.pid_exists(ada))


async def test_a_server_that_cannot_be_used_stops_the_start_with_the_cause(port, awkward):
    silent = ["node", "-e", "process.stdin.resume()"]
    for server, words in {
        MCP(f"http://me:secret@127.0.0.1:{port}/secret"): f':{port}" cannot be reached',
        MCP(["no-such-program", "secret"]): "No such file",
        MCP(["node", "-e", ""]): "Connection closed",
        MCP(silent, connect_seconds=0.3): "did not answer in time",
        MCP(awkward, allow=["whoaim"]): 'no tool "whoaim"; there are: die,',
        MCP(awkward, allow=["die"], tiers={"hang": "read"}): 'no tool "hang"',
    }.items():
        with pytest.raises(ConfigError, match=words) as raised:
            async with server.open():
                pass
        assert "secret" not in str(raised.value)


def test_a_wrong_definition_is_refused(monkeypatch):
    with pytest.raises(ConfigError, match="or a list"):
        MCP("npx some-server")
    with pytest.raises(ConfigError, match="a command takes env="):
        MCP(["node"], headers={"a": "b"})
    with pytest.raises(ConfigError, match='give "echo" the tier'):
        MCP(["node"], tiers={"echo": "safe"})
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=r"reveil\[mcp\]"):
        MCP(["node"])
