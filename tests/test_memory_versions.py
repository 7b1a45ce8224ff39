import asyncio
from datetime import timedelta

import pytest
from commands import HOSTILE
from notes import NOTES, create, stored, use
from support import keys_of, make_agent, until

from reveil import ConflictError, InvalidInputError, Limits, NotFoundError
from reveil.broker.memories import memory, memory_upkeep
from reveil.broker.memories.memory_upkeep import tidy

LARGE = "a line of notes\n" * 1000


async def begin(bed, roles=("agent", "timer", "dispatcher"), **options):
    client = await bed.start(make_agent(**options), roles)
    await client.send("ada", "hello")
    return client.memory


async def without_upkeep(bed):
    return await begin(bed, ("agent", "dispatcher"))


async def objects(bed):
    """How many objects the kept stream and the archive hold."""
    broker = bed.client.broker
    streams = broker.subjects.kept_stream, broker.subjects.archive_stream
    return [(await broker.nats.state(s))["messages"] for s in streams]


async def test_each_version_has_its_writer_and_any_can_be_restored(bed, model):
    files = await begin(bed)
    await use(bed, model, create())
    await files.append(NOTES, "likes figs", user="ada", by="user")
    await files.delete(NOTES, user="ada")
    gone, appended, first = (await files.versions(NOTES, user="ada")).items
    await bed.settle()
    assert (first.by, first.run) == ("run", (await bed.runs())[-1].id)
    assert (appended.by, gone.by, gone.deleted) == ("user", "operator", True)
    assert (await files.get(NOTES, user="ada", revision=first.revision)).text == "likes tea\n"
    for version, listed in ((first, [first]), (appended, [appended]), (gone, [])):
        assert [*(await files.page(user="ada", at=version.at)).items] == listed
    with pytest.raises(InvalidInputError, match="deletion"):
        await files.restore(NOTES, gone.revision, user="ada")
    await files.restore(NOTES, appended.revision, user="ada")
    assert await stored(bed) == {NOTES: "likes tea\nlikes figs\n"}


async def test_write_needs_the_latest_revision_and_keeps_to_the_agents_limits(bed):
    files = await begin(bed, limits=Limits(memory_bytes=50))
    first = await files.write(NOTES, "one", user="ada")
    await files.write(NOTES, "two", user="ada", revision=first.revision)
    for revision in (None, first.revision):
        with pytest.raises(ConflictError):
            await files.write(NOTES, "three", user="ada", revision=revision)
    with pytest.raises(ConflictError):
        await files.delete(NOTES, user="ada", revision=first.revision)
    for path, text in (("/etc/x", ""), (f"{NOTES}/x", ""), (NOTES, "x" * 50), (NOTES, "\udcff")):
        with pytest.raises(InvalidInputError):
            await files.append(path, text, user="ada")
    assert await stored(bed) == {NOTES: "two"}

    writes = (files.write(f"/memories/{n}", "x" * 40, user="ada") for n in range(5))
    await asyncio.gather(*writes, return_exceptions=True)
    assert len(await stored(bed)) == 2


async def test_appends_land_once_beside_the_upkeep_though_each_script_runs_twice(bed, monkeypatch):
    files = await begin(bed)
    redis = type(bed.client.broker.redis)
    once = redis.transact

    async def twice(self, change):
        if ":turn:" not in str(change.writes[0][1]):
            await once(self, change)
        return await once(self, change)

    monkeypatch.setattr(redis, "transact", twice)
    await files.write(NOTES, LARGE, user="ada")
    await asyncio.gather(*(files.append(NOTES, str(n), user="ada") for n in range(10)))
    await tidy(bed.client.broker, keys_of(bed))
    assert sorted((await stored(bed))[NOTES].removeprefix(LARGE).split()) == [*"0123456789"]
    for version in (await files.versions(user="ada")).items:
        assert len((await files.get(NOTES, user="ada", revision=version.revision)).text) > 15_000


async def test_redis_keeps_little_and_a_sleeping_users_old_versions_expire(bed):
    files = await begin(bed)
    broker, keys = bed.client.broker, keys_of(bed)
    await files.write("/memories/large.md", LARGE, user="ada")
    for n in range(30):
        await files.append(NOTES, f"line {n}", user="ada")
        await files.write(f"/memories/{n}.md", "x" * 3000, user="ada")

    async def is_small():
        texts = await broker.redis.call("HVALS", keys.files)
        earlier = await broker.redis.records(keys.versions, memory.File)
        moved = len(earlier) == 19 and all(file.ref for file in earlier.values())
        return moved and sum(map(len, texts)) <= memory_upkeep.RESIDENT_BYTES

    await until(is_small)
    assert sum(map(len, (await stored(bed)).values())) > 100_000
    oldest = (await files.versions(NOTES, user="ada")).items[-1]
    assert (await files.get(NOTES, user="ada", revision=oldest.revision)).text.endswith("line 10\n")
    with pytest.raises(NotFoundError, match="no longer kept"):
        await files.page(user="ada", at=oldest.at - timedelta(milliseconds=1))

    for path in await stored(bed):
        await files.delete(path, user="ada")
    await bed.advance(days=31)

    async def is_gone():
        left = keys.files, keys.versions, keys.index, keys.shard.due(memory.QUEUE)
        return not await broker.redis.call("EXISTS", *left) and (await objects(bed))[0] == 0

    await until(is_gone)


async def test_upload_that_a_write_overtakes_is_removed_and_the_write_stays(bed, monkeypatch):
    files, broker = await without_upkeep(bed), bed.client.broker
    await files.write(NOTES, LARGE, user="ada")
    put = broker.objects.put

    async def overtaken(*arguments, **options):
        await files.append(NOTES, "likes figs", user="ada")
        return await put(*arguments, **options)

    monkeypatch.setattr(broker.objects, "put", overtaken)
    await tidy(broker, keys_of(bed))
    assert await objects(bed) == [0, 0]
    assert await stored(bed) == {NOTES: LARGE + "likes figs\n"}
    assert await broker.redis.call("ZSCORE", keys_of(bed).shard.due(memory.QUEUE), "ada")


async def test_entry_that_was_read_before_a_move_or_a_write_still_gives_its_own_text(bed):
    files, broker, keys = await without_upkeep(bed), bed.client.broker, keys_of(bed)
    await files.write(NOTES, LARGE, user="ada")
    entry = (await memory.index(broker.redis, keys))[NOTES]
    await tidy(broker, keys)
    assert await objects(bed) == [1, 0]
    assert await memory.read(broker, keys, NOTES, entry) == LARGE
    await files.append(NOTES, "more", user="ada")
    assert await memory.read(broker, keys, NOTES, entry) == LARGE


async def test_commands(bed, reveil):
    await begin(bed)
    first = await reveil(f"memory write {NOTES} -u ada -o json", HOSTILE)
    assert first["revision"] in await reveil(f"memory write {NOTES} x -u ada", fails=True)
    await reveil(f"memory append {NOTES} -u ada", "- likes figs")
    assert "likes figs" in await reveil(f"memory show {NOTES} -u ada")
    assert f"{NOTES}:3" in await reveil("memory search FIG -u ada")
    assert len((await reveil("memory search forged -u ada")).splitlines()) == 1
    assert len((await reveil("memory versions -u ada")).splitlines()) == 3
    await reveil(f"memory restore {NOTES} {first['revision']} -u ada")
    assert await stored(bed) == {NOTES: HOSTILE}
    session = (await reveil("memory search hello -u ada -o json"))["hits"][0]["session"]
    assert "re: hello" in await reveil(f"memory show {session} -u ada")
    assert "no such dream" in await reveil("memory undo -u ada", fails=True)
