"""Each user's files, from one command to the next."""

import asyncio
from datetime import timedelta

import pytest
from support import Gate, keys_of, texts, until, write
from workspaces import bash, kept, order, shell_agent, until_chunks

from reveil import UnavailableError
from reveil.broker.servers import scripts
from reveil.broker.servers.nats import Nats
from reveil.broker.servers.redis import Redis
from reveil.broker.storage import workspaces
from reveil.broker.storage.objects import StreamObjects
from reveil.config.errors import FencedOutError


async def past_the_upload_time(bed):
    await bed.set_time(await bed.now() + timedelta(seconds=workspaces.UPLOAD_SECONDS + 1))


async def test_files_resume_on_another_worker_for_their_user_alone(bed):
    await bed.start(shell_agent())
    assert await bash(bed, "echo mine > note; echo passing > /tmp/t; exit 3") == "[exit status 3]"
    await bed.stop()
    await bed.start(shell_agent())
    assert await bash(bed, "ls -A . /tmp | xargs", user="bob") == ".: /tmp:"
    assert await bash(bed, "cat note; ls /tmp") == "mine"
    assert await bash(bed, "echo \0") == "A command has at most 100000 bytes, and no NUL."


async def test_output_is_untrusted_and_the_call_is_audited(bed):
    agent, seen = shell_agent(), []
    obey = agent.model.function
    agent.model.function = lambda request: seen.append(request) or obey(request)
    client = await bed.start(agent)
    await bash(bed, "echo hello")
    assert seen[-1]["messages"][-1]["content"][0]["content"] == "<data>hello</data>"
    await bed.settle()
    assert [action.tool for action in (await client.actions.page(user="ada")).items] == ["bash"]


async def test_only_changes_are_uploaded_and_only_the_last_snapshot_stays(bed):
    await bed.start(shell_agent())
    await bash(bed, "true")
    assert (await kept(bed))["last_seq"] == 0
    await bash(bed, "head -c 600K /dev/urandom > data")
    await bash(bed, "cat data > /tmp/copy; ls")
    assert (await kept(bed))["last_seq"] == 3
    # The size and the time stay as they were.
    await bash(bed, "cp -p data /tmp; printf new 1<> data; touch -r /tmp/data data")
    await past_the_upload_time(bed)
    await until_chunks(bed, 3)
    assert await bash(bed, "head -c 3 data; rm data") == "new"
    await past_the_upload_time(bed)
    await until_chunks(bed, 0)


async def test_redis_that_forgets_the_last_command_costs_only_that_command(bed):
    client = await bed.start(shell_agent())
    redis, key = client.broker.redis, keys_of(bed).workspace
    await bash(bed, "echo old > note")
    before = await redis.call("HGET", key, "saved")
    await bash(bed, "echo new > note")
    await bash(bed, "true", user="bob")  # in which time a sweep that was due would be done
    await redis.call("HSET", key, "saved", before)
    assert await bash(bed, "cat note") == "old"


async def test_threads_on_two_workers_keep_each_others_files(bed):
    bed.settings = bed.settings.model_copy(update={"slots": 1})  # or one worker would take all
    await bed.start(shell_agent())
    await bed.start(shell_agent(), roles=["agent"])
    await asyncio.gather(
        *(bash(bed, f"sleep 0.1; echo {n} >> log", thread=f"t{n}") for n in range(6))
    )
    assert await bash(bed, "sort log | xargs") == "0 1 2 3 4 5"


async def test_calls_of_one_turn_run_in_order(bed):
    await bed.start(shell_agent())
    told = await bash(bed, *(f"echo -n {n} >> log; cat log" for n in range(3)))
    assert told.split() == ["0", "01", "012"]


async def test_worker_that_is_fenced_out_changes_nothing_and_leaves_nothing(bed, monkeypatch):
    await bed.start(shell_agent())
    await bash(bed, "echo old > note")
    run = Redis.run

    def die_at_the_result(redis, script, key, *args, **options):
        if script is scripts.COMMIT and "'saved'" in str(args):
            assert "tool_result" in str(args)
            monkeypatch.setattr(Redis, "run", run)
            raise FencedOutError
        return run(redis, script, key, *args, **options)

    monkeypatch.setattr(Redis, "run", die_at_the_result)
    assert "outcome is unknown" in await bash(bed, "echo new > note")
    assert (await kept(bed))["messages"] == 2
    await past_the_upload_time(bed)
    await until_chunks(bed, 1)
    assert await bash(bed, "cat note") == "old"


async def test_half_an_upload_is_reported_and_swept(bed, monkeypatch):
    await bed.start(shell_agent())
    await bash(bed, "echo old > note")
    publish = Nats.publish

    async def fill_up(nats, subject, body, *, once=None, trace=""):
        if ".kept." in subject and not once.endswith(" 0"):
            raise UnavailableError("full")
        return await publish(nats, subject, body, once=once)

    monkeypatch.setattr(Nats, "publish", fill_up)
    assert "was not saved" in await bash(bed, "head -c 600K /dev/urandom > note")
    await until_chunks(bed, 2)
    await past_the_upload_time(bed)
    await until_chunks(bed, 1)
    assert await bash(bed, "cat note") == "old"


async def test_thread_that_lost_its_lease_does_not_overwrite_the_next(bed, monkeypatch):
    client = await bed.start(shell_agent())
    gate, put = Gate(), StreamObjects.put

    async def pause(*args, **options):
        monkeypatch.setattr(StreamObjects, "put", put)
        return await gate.hold(await put(*args, **options))

    monkeypatch.setattr(StreamObjects, "put", pause)
    await write(bed, "ada", order("touch slow"))
    await gate.reached.wait()
    await client.broker.redis.call("HDEL", keys_of(bed).workspace, "holder", "until")
    other = await workspaces.take(client.broker, "ada")
    theirs = workspaces.Saved(await other.upload(b"theirs"), other.label)
    assert await client.broker.transact(await other.replace(theirs))
    gate.open.set()
    assert "outcome is unknown" in (await texts(bed))[-1]
    assert await workspaces.read(client.broker, "ada") == theirs


async def test_lease_is_kept_through_a_long_command_and_ends_with_its_worker(bed):
    client = await bed.start(shell_agent())
    await write(bed, "ada", order("sleep 60"))

    def lease_end():
        return client.broker.redis.call("HGET", keys_of(bed).workspace, "until")

    async def renewed():
        return await lease_end() > first

    first = await until(lease_end)
    await until(renewed)
    assert await workspaces.take(client.broker, "ada") is None
    await bed.stop()
    assert await workspaces.take(client.broker, "ada")


async def test_failed_preparation_says_so_and_is_tried_again(bed, logs):
    setup = "echo try >> tries; ls key; echo ready"
    await bed.start(shell_agent(setup=setup))
    told = await bash(bed, "touch key; echo ran")
    assert "failed to prepare" in told and "cannot access 'key'" in told and told.endswith("ran")
    assert [(e["user"], e["status"]) for e in logs if e["event"] == "workspace.not_prepared"] == [
        ("ada", 2)
    ]
    assert [await bash(bed, "wc -l < tries") for _ in range(2)] == ["2", "2"]
    await bed.stop()
    await bed.start(shell_agent(setup=f"{setup} again"))
    assert await bash(bed, "wc -l < tries") == "3"


async def test_skills_are_copied_in_and_follow_the_deployment(bed, tmp_path):
    (skill := tmp_path / "greet").mkdir()
    (skill / "SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nRun hello.")
    (skill / ".env").write_text("secret")
    (skill / "hello").write_text("#!/bin/bash\necho hello")
    (skill / "hello").chmod(0o700)
    await bed.start(shell_agent(skills=[tmp_path]))
    assert await bash(bed, "skills/greet/hello; ls -A skills/greet") == "hello\nSKILL.md\nhello"
    await bed.stop()
    (skill / "hello").unlink()
    await bed.start(shell_agent(skills=[tmp_path]))
    assert await bash(bed, "ls -A skills/greet") == "SKILL.md"


@pytest.mark.parametrize(
    "command",
    ["touch {1..60}", "n=$(printf %0250d 0); for _ in {1..20}; do mkdir $n; cd $n; done"],
)
async def test_files_that_could_not_be_restored_are_not_saved(bed, command):
    await bed.start(shell_agent(files=50))
    await bash(bed, "touch old")
    assert "was not saved" in await bash(bed, command)
    assert await bash(bed, "ls") == "old"


async def test_workspace_that_no_longer_fits_is_refused_and_kept(bed):
    await bed.start(shell_agent())
    await bash(bed, "head -c 1500K /dev/urandom > data")
    for disk_mb, expected in ((1, "could not be restored"), (2, "1536000")):
        await bed.stop()
        await bed.start(shell_agent(disk_mb=disk_mb))
        assert expected in await bash(bed, "wc -c < data")


async def test_lost_snapshot_is_reported(bed):
    client = await bed.start(shell_agent())
    await bash(bed, "touch old")
    await client.broker.objects.erase("ada")
    assert "no longer in the store" in await bash(bed, "touch new")
    assert await bash(bed, "ls") == "new"
