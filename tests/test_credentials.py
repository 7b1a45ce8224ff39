"""Storing credentials, through each interface, and rotating the keys that seal them."""

import httpx2
import pytest
from mocks.service import SECRET, Mock, proxied
from processes import Reveil, finished
from support import in_turn, keys_of, make_agent

from reveil import ConfigError, InvalidInputError, NotFoundError, ProxyError, Stored
from reveil.broker.secrets.sealing import new_key
from reveil.local.ports import free_port
from reveil.testing import call, say

AGENT = """
from reveil import Agent, Context, Rule, Service, Stored
shop = Service("shop", "{0}", credential=Stored(), allow=[Rule("GET", "/")], networks=["127.0.0.1"])
agent = Agent(name="helper", model="claude-sonnet-5-6", instructions="Help.", services=[shop])

@agent.tool(tier="read")
async def look(ctx: Context) -> str:
    return (await ctx.http.get("{0}")).text
"""


@pytest.fixture
async def shop():
    async with Mock() as mock:
        yield mock


async def test_a_user_with_no_credential_is_asked_once(bed, shop):
    async with proxied(bed, shop.service(credential=Stored("https://app.test/keys"))) as access:
        for _ in range(3):
            with pytest.raises(ProxyError, match="has not connected shop"):
                await access("ada").http.get(shop.url)
        await bed.settle()
        [asked] = await bed.messages()
        assert asked.text == "To go on, I need you to connect shop.\nhttps://app.test/keys"
        credentials = bed.client.credentials
        await credentials.set("shop", SECRET, user="ada")
        assert (await access("ada").http.get(shop.url)).text == "ok"
        await credentials.delete("shop", user="ada")
        with pytest.raises(ProxyError):
            await access("ada").http.get(shop.url)
        with pytest.raises(NotFoundError):
            await credentials.delete("shop", user="ada")
        for service, secret in [("shop", "short"), ("shop", "two\r\nlines: 1"), ("shp", SECRET)]:
            with pytest.raises(InvalidInputError):
                await credentials.set(service, secret, user="ada")
    assert len(shop.seen) == 1


async def test_a_record_opens_only_for_its_own_user(bed, shop):
    async with proxied(bed, shop.service(credential=Stored())) as access:
        await bed.client.credentials.set("shop", SECRET, user="ada")
        redis = bed.client.broker.redis
        record = await redis.call("HGET", keys_of(bed).credentials, "shop")
        await redis.call("HSET", keys_of(bed, "eve").credentials, "shop", record)
        with pytest.raises(ProxyError, match="another user"):
            await access("eve").http.get(shop.url)


async def test_an_old_key_can_go_once_all_is_reencrypted(bed, shop):
    old, new, users = new_key(), new_key(), ["ada", "b:credentials:c"]

    def with_keys(keys):
        bed.settings = bed.settings.model_copy(update={"proxy_keys": keys})
        return proxied(bed, shop.service(credential=Stored()))

    async with with_keys(old):
        credentials = bed.client.credentials
        for user in users:
            await credentials.set("shop", f"key of {user}", user=user)
        with pytest.raises(ConfigError, match="restart them"):
            await credentials.reencrypt(f"{new},{old}")
    async with with_keys(new) as access:
        with pytest.raises(ProxyError, match="REVEIL_PROXY_KEYS lacks"):
            await access("ada").http.get(shop.url)
        assert len((await credentials.reencrypt(new)).unreadable) == 2
    async with with_keys(f"{new},{old}") as access:
        await access("ada").http.get(shop.url)
        assert [(await credentials.reencrypt(f"{new},{old}")).done for _ in range(2)] == [2, 0]
    async with with_keys(new) as access:
        for user in users:
            await access(user).http.get(shop.url)
            assert shop.seen[-1].headers["Authorization"] == f"Bearer key of {user}"


async def test_the_gateway_stores_what_it_never_gives_back(bed, shop):
    await bed.start(make_agent(services=[shop.service(credential=Stored())]), ["agent", "gateway"])
    url = f"{bed.url}/v1/users/ada/credentials"
    async with httpx2.AsyncClient() as http:
        assert (await http.put(f"{url}/shop", json={"secret": SECRET})).status_code == 401
        http.headers["Authorization"] = f"Bearer {bed.settings.token}"
        assert (await http.put(f"{url}/shop", json={"secret": SECRET})).status_code == 200
        listed = await http.get(url)
        assert [each["id"] for each in listed.json()] == ["shop"] and SECRET not in listed.text
        assert (await http.post(f"{url}/shop/link")).status_code == 400
        assert [(await http.delete(f"{url}/shop")).status_code for _ in range(2)] == [200, 404]


async def test_up_makes_its_keys_and_the_command_stores_a_secret(bed, model, shop, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT.format(shop.url))
    model.script = in_turn(call("look"), say("Done."))
    options = {"env": bed.environ | {"REVEIL_HTTP_PORT": free_port()}, "cwd": tmp_path}
    async with Reveil("up", "agent.py", **options) as up:
        await up.logged("reveil.ready")
        set_ = ("credentials", "set", "shop", "-u", "ada")
        as_argument = await finished(*set_, SECRET, **options)
        assert as_argument.status == 1 and "standard input" in as_argument.err
        assert (await finished(*set_, input=f"{SECRET}\n", **options)).status == 0
        listed = await finished("credentials", "list", "-u", "ada", **options)
        client = await bed.start(make_agent(), [])
        assert (await client.send("ada", "Look")).text == "Done."
    assert shop.seen[0].headers["Authorization"] == f"Bearer {SECRET}"
    assert listed.out.startswith("shop") and SECRET not in listed.out + as_argument.err + up.err
    assert (tmp_path / ".reveil/proxy-keys").stat().st_mode & 0o077 == 0
