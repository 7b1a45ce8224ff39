import pytest
from notes import NOTES, create, stored, use
from support import make_agent, whole, write

from reveil import Limits
from reveil.testing import call, last_text, say, tool_results


async def test_each_command_in_turn(bed, model):
    await bed.start(make_agent())
    results = await use(
        bed,
        model,
        create(),
        {"command": "insert", "path": NOTES, "insert_line": 0, "insert_text": "# Ada\n"},
        {"command": "str_replace", "path": NOTES, "old_str": "tea", "new_str": "thé"},
        {"command": "view", "path": NOTES, "view_range": [2, 2]},
        create("/memories/a/x.md", ""),
        create("/memories/a/y.md", "y"),
        {"command": "rename", "old_path": "/memories/a", "new_path": "/memories/b/"},
        {"command": "delete", "path": "/memories/b/x.md"},
        {"command": "view", "path": "/memories"},
    )
    assert not any(result.get("is_error") for result in results)
    assert "2\tlikes thé" in results[3]["content"]
    assert "# Ada" not in results[3]["content"]
    assert "1\t/memories/b/y.md" in results[-1]["content"]
    assert await stored(bed) == {"/memories/b/y.md": "y", NOTES: "# Ada\nlikes thé\n"}


@pytest.mark.parametrize(
    "command",
    [
        *(create(path) for path in ["/etc/passwd", "/memories/../bob/x", "notes", "/memoriesX/a"]),
        *(create(path) for path in ["/memories", f"{NOTES}/x", "/memories/a\nb"]),
        create("/memories/big.md", "x" * 2000),
        {"command": "view", "path": "/memories/none.md"},
        {"command": "view", "path": NOTES, "view_range": [9, 12]},
        {"command": "delete", "path": "/memories"},
        {"command": "str_replace", "path": NOTES, "old_str": "e", "new_str": ""},
        {"command": "str_replace", "path": NOTES, "old_str": "", "new_str": "x"},
        {"command": "insert", "path": NOTES, "insert_line": 7, "insert_text": "x"},
        {"command": "rename", "old_path": NOTES, "new_path": NOTES},
        {"command": "rename", "old_path": NOTES, "new_path": "/tmp/x"},
        {"command": "append", "path": NOTES},
    ],
)
async def test_bad_command_is_an_error_and_changes_nothing(bed, model, command):
    await bed.start(make_agent(limits=Limits(memory_bytes=1000)))
    assert (await use(bed, model, create(), command))[1]["is_error"]
    assert await stored(bed) == {NOTES: "likes tea\n"}


async def test_memory_is_the_users_own(bed, model):
    await bed.start(make_agent())
    await use(bed, model, create(text="ada's secret"))
    await use(bed, model, {"command": "view", "path": NOTES}, user="bob")
    assert "secret" not in whole(model.requests[-1])
    assert await stored(bed, "bob") == {}


async def test_each_wake_has_the_index_and_the_standing_instructions(bed, model):
    await bed.start(make_agent())
    await bed.client.send("ada", "hello")
    files = (
        create(text="Likes\nthe detail"),
        create("/memories/instructions.md", "Answer in Welsh."),
    )
    await use(bed, model, *files, thread="other")
    model.script = lambda request: say("ok")
    for warm in (True, False):
        await bed.client.send("ada", "hello again")
        told = last_text(model.requests[-1])
        assert (len(model.requests[-1]["messages"]) > 1) == warm
        assert "Answer in Welsh." in told
        assert "notes.md" in told
        assert "Likes" in told
        assert "the detail" not in told
        await bed.advance(hours=1)


async def test_write_of_an_old_copy_is_a_conflict_and_the_other_line_survives(bed, model):
    await bed.start(make_agent())
    await use(bed, model, create(), {"command": "view", "path": NOTES})
    await bed.client.memory.append(NOTES, "likes figs", user="ada", by="user")

    [result] = await use(bed, model, create(text="likes tea\nlikes jam\n"))
    assert result["is_error"]
    assert "likes figs" in result["content"]
    assert await stored(bed) == {NOTES: "likes tea\nlikes figs\n"}
    await use(bed, model, create(text="merged"))
    assert await stored(bed) == {NOTES: "merged"}


async def test_edits_from_many_threads_at_once_all_survive(bed, model):
    agent = make_agent()
    await bed.start(agent)
    await use(bed, model, create(text=""))
    await bed.stop()
    for n in range(20):
        await write(bed, "ada", str(n), f"t{n}")

    def script(request):
        line = last_text(request).splitlines()[-1]
        insert = call("memory", command="insert", path=NOTES, insert_line=0, insert_text=line)
        return say("ok") if tool_results(request) else insert

    model.script = script
    await bed.start(agent)
    await bed.settle()
    assert sorted(map(int, (await stored(bed))[NOTES].split())) == list(range(20))


async def test_rename_that_fails_half_way_moves_nothing(bed, model):
    await bed.start(make_agent())
    files = create("/memories/a/x"), create("/memories/a/" + "y" * 180)
    rename = {"command": "rename", "old_path": "/memories/a", "new_path": "/memories/" + "b" * 50}
    assert (await use(bed, model, *files, rename))[2]["is_error"]
    assert list(await stored(bed)) == [file["path"] for file in files]


async def test_briefing_shows_the_progress_of_tasks_and_does_not_grow(bed, model):
    client = await bed.start(make_agent())
    await client.send("ada", "hello")
    sizes = []
    for age in (1, 2, 3):
        for n in range(age * 100, age * 100 + 25):
            await client.memory.write(f"/memories/{n}.md", "A note\nwith detail", user="ada")
        for n in range(age * 100, age * 100 + 6):
            steps = f"Goal {n}\n" + "a step\n" * 900 + f"now at {n}"
            await client.memory.write(f"/memories/tasks/{n}.md", steps, user="ada")
        await client.send("ada", "hello", thread=f"t{age}")
        told = whole(model.requests[-1])
        assert f"Goal {n}" in told and f"now at {n}" in told
        sizes.append(len(told))
    assert max(sizes) < min(sizes) + 10 < 8_000
