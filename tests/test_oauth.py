"""Connecting and refreshing a grant, against a provider that rotates its refresh tokens."""

import asyncio
from contextlib import AsyncExitStack
from hashlib import sha256
from types import SimpleNamespace
from urllib.parse import parse_qsl

import httpx2
import pytest
from aiohttp import web
from mocks.service import ANYTHING, Mock, proxied
from processes import Reveil
from support import Gate, make_agent, until
from yarl import URL

from reveil import ConfigError, FromEnv, OAuth, ProxyError, UnavailableError, serve
from reveil.actors.agent.acting.egress import open_egress
from reveil.broker.secrets.credentials import Slot
from reveil.config.passes import to_text
from reveil.local.ports import free_port

AGENT = """
from reveil import Agent, FromEnv, OAuth, Rule, Service
shop = Service("shop", {!r}, credential={!r}, allow={!r}, networks=["127.0.0.1"])
agent = Agent(name="helper", model="claude-sonnet-5-6", instructions="Help.", services=[shop])
"""


class Provider(Mock):
    """A refresh token that is used twice revokes the grant, as at real providers."""

    def __init__(self):
        super().__init__()
        self.routes = {"/authorize": self._authorize, "/token": self._token, "/me": self._me}
        self.codes, self.issued, self.access, self.refresh = {}, 0, None, None
        self.lasts, self.gate, self.down = 3600, None, False

    @property
    def oauth(self):
        urls = {"authorize_url": f"{self.url}/authorize", "token_url": f"{self.url}/token"}
        return OAuth(**urls, client_id="app", client_secret=FromEnv("APP_SECRET"), scopes=["a"])

    def count(self, path):
        return sum(seen.target == path for seen in self.seen)

    def _authorize(self, request):
        query, code = request.query, f"code-{len(self.seen)}"
        assert (query["code_challenge_method"], query["scope"]) == ("S256", "a")
        self.codes[code] = query["code_challenge"], query["redirect_uri"]
        back = URL(query["redirect_uri"]).with_query(code=code, state=query["state"])
        return web.Response(status=302, headers={"Location": str(back)})

    async def _token(self, request):
        form = dict(parse_qsl(self.seen[-1].body.decode()))
        if self.down or form["client_secret"] != "the-apps-secret":
            return web.Response(status=503, text=str(form))
        if form["grant_type"] == "authorization_code":
            challenge = to_text(sha256(form["code_verifier"].encode()).digest())
            valid = self.codes.pop(form["code"], None) == (challenge, form["redirect_uri"])
        else:
            valid = form["refresh_token"] == self.refresh
        self.access = self.refresh = None
        if not valid:
            return web.json_response({"error": "invalid_grant"}, status=400)
        if self.gate:
            await self.gate.hold()
        self.issued += 1
        self.access, self.refresh = f"access-token-{self.issued}", f"refresh-token-{self.issued}"
        tokens = {"access_token": self.access, "refresh_token": self.refresh}
        return web.json_response(tokens | {"expires_in": self.lasts})

    def _me(self, request):
        valid = request.headers["Authorization"] == f"Bearer {self.access}"
        return web.Response(status=200 if valid else 401, text=f"{self.access} {self.refresh}")


@pytest.fixture
async def it(bed, monkeypatch):
    monkeypatch.setenv("APP_SECRET", "the-apps-secret")
    async with (
        Provider() as provider,
        proxied(bed, provider.service(credential=provider.oauth)) as access,
        httpx2.AsyncClient() as browser,
    ):

        async def connect(link=None):
            link = link or await bed.client.credentials.link("shop", user="ada")
            assert "is connected" in (await browser.post(link, follow_redirects=True)).text

        def me(access=access):
            return access("ada").http.get(f"{provider.url}/me")

        yield SimpleNamespace(provider=provider, browser=browser, connect=connect, me=me)


async def test_a_link_connects_once_and_only_in_the_browser_that_began(bed, it):
    link, browser = await bed.client.credentials.link("shop", user="<ada"), it.browser
    for scanned in (
        browser.get(link),
        browser.post(link, headers={"Sec-Fetch-Site": "cross-site"}),
    ):
        assert "only if you are &lt;ada" in (await scanned).text
    back = (await browser.get((await browser.post(link)).headers["Location"])).headers["Location"]
    async with httpx2.AsyncClient() as stranger:
        assert (await stranger.get(back)).status_code == 400
    assert (await browser.get(back + "0")).status_code == 400
    it.provider.down = True
    failed = await browser.get(back)
    assert failed.status_code == 502 and "the-apps-secret" not in failed.text
    it.provider.down = False
    assert (await browser.get(back)).status_code == 400
    assert it.provider.count("/token") == 1
    await it.connect(link)
    assert (await browser.post(link)).status_code == 404
    assert [each.id for each in await bed.client.credentials.list(user="<ada")] == ["shop"]


async def test_a_revoked_grant_asks_once_and_an_outage_does_not(bed, it):
    await it.connect()
    it.provider.access, it.provider.down = None, True
    with pytest.raises(ProxyError, match="answered 503"):
        await it.me()
    it.provider.down = False
    assert (await it.me()).text == f"{'*' * 14} {'*' * 15}"
    it.provider.access = it.provider.refresh = None
    errors = await asyncio.gather(*(it.me() for _ in range(5)), return_exceptions=True)
    assert {error.code for error in errors} == {"not_connected"}
    await bed.settle()
    [asked] = await bed.messages()
    assert asked.data["link"] in asked.text and asked.data["link"] not in str(errors)
    await it.connect(asked.data["link"])
    assert (await it.me()).status_code == 200


@pytest.mark.parametrize(
    ("error", "status"), [("bad_verification_code", 400), ("bad_client_secret", 502)]
)
async def test_errors_that_github_and_slack_give_with_200_are_known(bed, it, logs, error, status):
    it.provider.routes["/token"] = lambda _: web.json_response({"error": error})
    link = await bed.client.credentials.link("shop", user="ada")
    assert (await it.browser.post(link, follow_redirects=True)).status_code == status
    assert status == 400 or f"{error}; check the OAuth settings" in str(logs)


async def test_a_deployed_proxy_must_be_told_where_browsers_reach_it(bed, it):
    agent = make_agent(services=[it.provider.service(credential=it.provider.oauth)])
    settings = bed.settings.model_copy(update={"proxy_host": "0.0.0.0"})
    with pytest.raises(ConfigError, match="REVEIL_PROXY_PUBLIC_URL"):
        async with serve(agent, ["proxy"], settings):
            pass


async def test_a_refresh_outlives_its_caller(it):
    it.provider.lasts = 0
    await it.connect()
    it.provider.lasts, it.provider.gate = 3600, Gate()
    caller = asyncio.ensure_future(it.me())
    await it.provider.gate.reached.wait()
    caller.cancel()
    await asyncio.wait([caller])
    await it.browser.get(it.provider.url)  # a round trip, in which the proxy sees the caller go
    it.provider.gate.open.set()
    assert (await it.me()).status_code == 200


async def test_a_refreshed_grant_that_redis_refuses_at_first_is_not_lost(it, monkeypatch):
    await it.connect()
    write = Slot.write

    async def full(*_, **__):
        monkeypatch.setattr(Slot, "write", write)
        raise UnavailableError("Redis refused a call: OOM")

    monkeypatch.setattr(Slot, "write", full)
    it.provider.access = None
    assert (await it.me()).status_code == 200
    assert Slot.write is write and it.provider.issued == 2


async def test_two_proxy_processes_refresh_once(bed, it, tmp_path):
    provider, ports = it.provider, [free_port(), free_port()]
    (file := tmp_path / "agent.py").write_text(AGENT.format(provider.url, provider.oauth, ANYTHING))
    await it.connect()
    async with AsyncExitStack() as stack:
        processes, accesses = [], []
        for port in ports:
            env = bed.environ | {"REVEIL_PROXY_PORT": port}
            command = Reveil("run", file, "--role", "proxy", env=env)
            processes.append(await stack.enter_async_context(command))
            egress = open_egress(bed.client.broker, f"http://127.0.0.1:{port}")
            accesses.append((await stack.enter_async_context(egress)).outside_runs)
        for process in processes:
            await process.logged("reveil.ready")
        provider.access, provider.gate = None, Gate()
        replies = asyncio.gather(*(it.me(access) for access in accesses * 10))
        await until(lambda: provider.count("/me") == 20)
        provider.gate.open.set()
        assert {reply.status_code for reply in await replies} == {200}
    assert provider.count("/token") == 2
    assert not any("-token-" in process.err for process in processes)
