"""The object store, on JetStream and on a real S3 server."""

import random
import sys
from contextlib import asynccontextmanager

import pytest
from clusters import Address
from seaweed import SECRET, s3_url, seaweed
from support import in_turn, make_agent, texts, until, whole, write

from reveil import ConfigError, InvalidInputError, UnavailableError, connect
from reveil.backup import back_up, restore
from reveil.broker.broker import Broker, connect_servers
from reveil.doctor import diagnose
from reveil.testing import Testbed, call, say, throwaway_servers


@pytest.fixture(scope="module")
def s3_port(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
async def s3_bed(reveil_servers, model, s3_port):
    async with Testbed(reveil_servers, object_store_url=s3_url(s3_port)) as bed:
        yield bed


@pytest.fixture(params=["streams", "s3"])
async def objects(request, reveil_servers, s3_port):
    url = s3_url(s3_port) if request.param == "s3" else None
    async with Testbed(reveil_servers, object_store_url=url) as bed:
        yield (await bed.start(make_agent(), roles=())).broker.objects


@asynccontextmanager
async def objects_with(bed, url):
    async with connect_servers(bed.settings.model_copy(update={"object_store_url": url}), 0) as s:
        yield Broker.of(s, "helper").objects


async def test_reference_that_the_model_made_up_finds_nothing(objects):
    ref = await objects.put("ada", b"text")
    for made_up in ("", ".", f"../{ref}", f"{ref}/", f"{ref}\n", ref + "0" * 5000, "archive-"):
        assert await objects.get("ada", made_up) is None
        await objects.delete("ada", made_up)
    assert await objects.get("ada", ref) == b"text"


async def test_erase_removes_one_users_objects(objects, monkeypatch):
    monkeypatch.setattr("reveil.broker.storage.bucket._PAGE", 2)
    users = ["ada", "ada.b", "ada/b", "adam"]
    stored = [(u, await objects.put(u, b"x", keep=n < 3)) for u in users for n in range(6)]
    await objects.erase("ada")
    with pytest.raises(InvalidInputError):
        await objects.erase(">")
    assert [user for user, ref in stored if await objects.get(user, ref) is None] == ["ada"] * 6


async def test_objects_that_are_not_kept_expire(reveil_servers, s3_port):
    settings = {"object_store_url": s3_url(s3_port), "retention_seconds": 1}
    async with Testbed(reveil_servers, **settings) as bed:
        objects = (await bed.start(make_agent(), roles=())).broker.objects
        kept, passing = [await objects.put("ada", b"x", keep=keep) for keep in (True, False)]
        await objects.expire(await bed.client.broker.now() - 3_600_000)
        assert await objects.get("ada", passing)
        await bed.start(make_agent(), roles=["timer"])

        async def is_gone():
            return await objects.get("ada", passing) is None

        await until(is_gone)
        assert await objects.get("ada", kept)


async def test_outage_postpones_a_run_and_loses_no_result(reveil_servers, model, s3_port, logs):
    agent, calls = make_agent(), []

    @agent.tool(tier="write")
    async def export() -> str:
        """Export."""
        calls.append(1)
        return "x" * 100_000 + "the end"

    def read_on(request):
        ref = whole(request).partition('read_more(ref="')[2].partition('"')[0]
        return call("read_more", ref=ref, offset=99_990)

    model.script = in_turn(call("export"), read_on, lambda r: say(str("the end" in whole(r))))
    async with (
        Address(None) as address,
        Testbed(reveil_servers, object_store_url=s3_url(address.port)) as bed,
    ):
        await bed.start(agent)
        await write(bed, "ada", "Export it")
        await until(lambda: any(event.get("server") == "the object store" for event in logs))
        address.point(s3_port)
        assert await texts(bed) == ["True"] and calls == [1]
    assert SECRET not in str(logs)


async def test_refusal_is_never_taken_for_a_missing_object(bed, s3_port):
    urls = {
        "SignatureDoesNotMatch": s3_url(s3_port, secret="hunter2"),
        "NoSuchBucket": s3_url(s3_port, bucket="absent"),
    }
    for cause, url in urls.items():
        async with objects_with(bed, url) as objects:
            with pytest.raises(UnavailableError, match=f"{cause}$"):
                await objects.get("ada", f"kept-{'0' * 21}")


async def test_objects_from_before_the_bucket_stay_within_reach(bed, s3_port):
    ref = await (await bed.start(make_agent(), roles=())).broker.objects.put("ada", b"old")
    async with objects_with(bed, s3_url(s3_port)) as objects:
        assert await objects.get("ada", ref) == b"old"
        await objects.erase("ada")
        assert await objects.get("ada", ref) is None


async def test_process_without_the_bucket_may_publish_and_no_more(s3_bed, s3_port):
    await s3_bed.start(make_agent())
    settings = s3_bed.settings.model_copy(update={"object_store_url": None})
    async with connect("helper", settings) as client:
        assert (await client.send("ada", "Hello")).text == "re: Hello"
        with pytest.raises(ConfigError, match="keeps its objects in s3://objects/some/prefix;"):
            await client.broker.objects.erase("ada")
    for url in (None, s3_url(s3_port, bucket="another")):
        s3_bed.settings = settings.model_copy(update={"object_store_url": url})
        with pytest.raises(ConfigError, match="keeps its objects in"):
            await s3_bed.start(make_agent())


async def test_missing_extra_says_how_to_install_it(s3_bed, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(ConfigError, match=r"pip install .reveil\[s3\]"):
        await s3_bed.start(make_agent())


async def test_doctor_tries_the_bucket(s3_bed):
    findings = await diagnose(s3_bed.settings, model=False)
    assert [each.level for each in findings if each.check == "object store"] == ["ok"]
    assert SECRET not in str(findings)


async def test_backup_carries_objects_to_another_bucket(s3_bed, s3_port, tmp_path):
    objects = (await s3_bed.start(make_agent(), roles=())).broker.objects
    ref = await objects.put("ada", b"kept", keep=True)
    assert (await back_up(tmp_path / "file", settings=s3_bed.settings)).objects == 1
    with throwaway_servers() as servers:
        async with Testbed(servers, namespace=s3_bed.settings.namespace) as bed:
            with pytest.raises(ConfigError, match="set REVEIL_OBJECT_STORE_URL"):
                await restore(tmp_path / "file", bed.settings)
            url = s3_url(s3_port).replace("some/prefix", "elsewhere")
            await restore(
                tmp_path / "file", bed.settings.model_copy(update={"object_store_url": url})
            )
            async with objects_with(bed, url) as restored:
                assert await restored.get("ada", ref) == b"kept"


@pytest.mark.parametrize("keep", [False, True])
async def test_object_comes_back_whole_to_its_user_alone(objects, keep):
    for size in (0, 1, 3_000_000):
        data = random.Random(size).randbytes(size)
        ref = await objects.put("ada/é", data, keep=keep)
        await objects.delete("ada", ref)
        assert await objects.get("ada/é", ref) == data
        if size:
            assert await objects.get("ada", ref) is None
            for _ in range(2):
                await objects.delete("ada/é", ref)
            assert await objects.get("ada/é", ref) is None
