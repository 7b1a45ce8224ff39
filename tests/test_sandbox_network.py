"""A sandbox, the real proxy, and services that the test starts on loopback."""

import subprocess
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from processes import finished
from workspaces import bash, shell_agent

from reveil import FromEnv, Rule, Service
from reveil.broker.storage.workspaces import read
from reveil.config.passes import Minter
from reveil.local import free_port

SECRET = "planted-3f9a1c7e5b2d"
ROLES = ("agent", "timer", "dispatcher", "proxy")


@pytest.fixture
async def service(tmp_path, monkeypatch):
    """It echoes a request's headers, and serves a git repository to those who have the key."""
    monkeypatch.setenv("SERVICE_KEY", SECRET)
    make = """git init -q; echo hello > README; git add .
        git -c user.name=a -c user.email=a@example.com commit -qm one; git update-server-info"""
    subprocess.run(["bash", "-ec", make], cwd=tmp_path, check=True)
    mock = SimpleNamespace(seen=[], down=False)

    async def answer(request):
        mock.seen.append(request.path)
        if mock.down or request.headers.get("Authorization") != f"Bearer {SECRET}":
            return web.Response(status=503)
        if not request.path.startswith("/.git/"):
            return web.Response(text=f"welcome {dict(request.headers)}")
        file = tmp_path / request.path[1:]
        return web.Response(body=file.read_bytes()) if file.is_file() else web.Response(status=404)

    async with RawTestServer(answer, host="127.0.0.1") as server:
        mock.url = f"http://127.0.0.1:{server.port}"
        mock.declared = Service(
            "mock",
            mock.url,
            allow=[Rule("GET", "/**"), Rule("POST", "/pay", tier="irreversible")],
            credential=FromEnv("SERVICE_KEY"),
            networks=["127.0.0.1/32"],
        )
        yield mock


async def test_command_calls_a_service_and_holds_neither_key_nor_token(
    bed, service, logs, monkeypatch
):
    tokens, mint = [], Minter.mint
    monkeypatch.setattr(Minter, "mint", lambda *args: tokens.append(mint(*args)) or tokens[-1])
    client = await bed.start(shell_agent([service.declared]), ROLES)
    told = await bash(
        bed,
        f"(curl -sv {service.url}/echo; env; cat /proc/*/environ /proc/*/cmdline) 2>&1 | tee loot"
        " | head -c 5000",
    )
    assert "welcome" in told and tokens
    snapshot = await client.broker.objects.get("ada", (await read(client.broker, "ada")).ref)
    assert b"welcome" in snapshot
    for secret in (SECRET, *tokens):
        assert secret not in told and secret not in str(logs) and secret.encode() not in snapshot


async def test_command_reaches_only_what_the_rules_allow(bed, service):
    await bed.start(shell_agent([service.declared]), ROLES)
    reached = []

    async def answer(request):
        reached.append(request.path)
        return web.Response()

    async with RawTestServer(answer, host="127.0.0.1") as unlisted:
        url = f"http://127.0.0.1:{unlisted.port}"
        assert "not among the agent's services" in await bash(bed, f"curl -s {url}")
    assert "needs the tier irreversible" in await bash(bed, f"curl -s -d x {service.url}/pay")
    assert "exit status 7" in await bash(bed, f"curl -s --noproxy '*' {service.url}/echo")
    assert not reached and not service.seen


async def test_repository_is_cloned_once_through_the_proxy(bed, service):
    url = service.url.replace("http:", "https:") + "/.git"  # which git is told to ask for as http
    await bed.start(shell_agent([service.declared], repositories={"site": url}), ROLES)
    service.down = True
    told = await bash(bed, "ls -A | wc -l")
    assert "failed to prepare" in told and "503" in told and told.endswith("\n0")
    service.down = False
    assert await bash(bed, "cat site/README") == "hello"
    service.seen.clear()
    saved = await read(bed.client.broker, "ada")
    assert await bash(bed, "git -C site status --short; git -C site log --format=%s") == "one"
    assert not service.seen and await read(bed.client.broker, "ada") == saved


async def test_shell_reaches_the_same_services(bed, service, tmp_path):
    bed.settings = bed.settings.model_copy(update={"proxy_port": free_port()})
    await bed.start(shell_agent([service.declared]), ROLES)
    await bash(bed, "true")
    (tmp_path / "agent.py").write_text(f"""
from reveil import Agent, Rule, Sandbox, Service
agent = Agent(
    name="helper", model="claude-sonnet-5-6", instructions="", sandbox=Sandbox(shell=True),
    services=[Service("mock", "{service.url}", allow=[Rule("GET", "/**")])],
)""")
    env = bed.environ | {"REVEIL_PROXY_URL": bed.settings.own_proxy_url}
    done = await finished("shell", "ada", cwd=tmp_path, env=env, input=f"curl -s {service.url}")
    assert done.out.startswith("welcome") and SECRET not in done.out
