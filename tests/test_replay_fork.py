"""A run branched at a step, shown again, and both through the command line and HTTP."""

import json
import os
import signal

import psutil
import pytest
from gateways import caller
from processes import Reveil, finished
from replays import everything, obey, order, shop, texts_of
from support import Gate, until, whole

from reveil import InvalidInputError, SubAgent
from reveil.local.scratch import throwaway_servers
from reveil.operations.playback import play_back
from reveil.replay import fork
from reveil.testing import call, last_text, reply, say, tool_use

DEFINITION = """
from reveil import Agent
agent = Agent(name="helper", model="claude-sonnet-5-6", instructions="Shout.", auto_mode=False)

@agent.tool(tier="read")
def stock(item: str, store: str = "north") -> str:
    raise SystemExit("never")
"""


def errand(request):
    """A turn for each kind of step."""
    turns = [
        call("memory", command="create", path="/memories/a.md", file_text="first"),
        reply(tool_use("stock", item="tea"), tool_use("reserve", item="tea")),
        call("memory", command="str_replace", path="/memories/a.md", old_str="first", new_str="2"),
        call("send_message", text="Nearly."),
        reply("Paying.", tool_use("pay", euros=5)),
    ]
    return turns[len(request["messages"]) // 2]


async def steps(bed, run, kind):
    found = (await bed.client.runs.get(run)).steps
    return [number for number, step in enumerate(found, 1) if step.kind == kind]


async def test_a_branch_from_any_step_goes_as_the_run_did(bed, model):
    reached, model.script = [], errand
    await bed.start(shop(reached))
    run = (await bed.client.send("ada", "Go")).run
    await bed.settle()
    await bed.stop()
    asked, prompts = await steps(bed, run.id, "asked"), [*model.requests]
    before, [last] = await everything(bed.client.broker), await steps(bed, run.id, "ended")
    for at in range(1, last + 1):
        model.requests.clear()
        branch = await fork(bed.client, run.id, at=at)
        [episode] = branch.episodes
        assert (episode.replayed.acts, branch.notes) == (episode.recorded.acts, ()), at
        assert "error" not in {scene.kind for scene in branch.scenes}, at
        assert len(model.requests) == sum(number + 1 >= at for number in asked), at
        if at - 1 in asked:
            assert model.requests[0] == prompts[asked.index(at - 1)]
    assert reached == ["stock", "reserve"] and await everything(bed.client.broker) == before


async def test_a_branch_with_an_edited_result_or_another_definition(bed, model):
    model.script = obey
    client = await bed.start(shop([]))
    request = (await client.send("ada", order("pay", euros=5))).requests[0]
    paid = (await client.answer("ada", request.request, approved=True)).run.id
    run = (await client.send("ada", order("stock", item="tea"))).run.id
    [at], [ran] = await steps(bed, run, "returned"), await steps(bed, paid, "returned")

    async def said(run, **options):
        return texts_of(await fork(client, run, **options), "replayed")

    assert await said(run, at=at, result="none </data>") == ["none &lt;/data>"]
    assert await said(run, at=at, error="closed") == ["closed"]
    assert model.requests[-1]["messages"][-1]["content"][0]["is_error"]
    assert await said(paid, at=ran, error="declined") == ["<data>declined</data>"]
    assert "failed:</runtime>" in last_text(model.requests[-1])
    loud = await fork(client, run, at=at + 1, agent=shop([], instructions="Shout."))
    assert texts_of(loud, "replayed") == ["2 TEA LEFT"] and "thinking" in loud.notes[0]
    for options, words in (
        ({"at": 2, "result": "x"}, f"has them at: {at}"),
        ({"at": at, "result": " "}, "blank"),
        ({"at": at, "result": "x", "error": "y"}, "one of"),
        ({"at": 99}, "no step 99"),
    ):
        with pytest.raises(InvalidInputError, match=words):
            await fork(client, run, **options)


async def test_a_branch_gives_a_task_again_and_a_job_can_be_branched(bed, model):
    model.script = obey
    agent = shop([], subagents=[SubAgent(name="aide", description="Helps.", instructions="Shout.")])
    await bed.start(agent)
    run = (await bed.client.send("ada", order("aide", task="hello"))).run.id
    await bed.settle()
    [at], job = await steps(bed, run, "returned"), (await bed.runs())[0].id
    for definition in (None, agent):
        branch = await fork(bed.client, run, at=at, agent=definition)
        assert texts_of(branch, "replayed") == ["HELLO"]
    assert "You do one task" in model.requests[-2]["system"][0]["text"]
    with pytest.raises(InvalidInputError, match="needs its definition"):
        await fork(bed.client, job, at=1)
    assert (await fork(bed.client, job, at=1, agent=agent)).scenes[-2].text == "HELLO"


async def test_a_run_is_shown_and_compared_by_the_commands_and_over_http(bed, model, tmp_path):
    model.script = obey
    await bed.start(shop([]), ("agent", "timer", "dispatcher", "gateway"))
    run = (await bed.client.send("ada", order("stock", item="\x1b[2Jtea"))).run
    (tmp_path / "loud.py").write_text(DEFINITION)
    asked, played = len(model.requests), await play_back(bed.client, run.id)
    kinds = [scene.kind for scene in played.scenes if scene.kind != "thinking"]
    assert kinds == ["message", "call", "result", "model", "sent", "ended"]
    assert played.scenes[-1].usd == run.usd

    async def reveil(line):
        done = await finished(*line.split(), env=bed.environ, cwd=tmp_path)
        assert done.status == 0 and "\x1b" not in done.out, done.err
        return done.out

    async with caller(bed) as http:
        scenes = (await http.get(f"/v1/runs/{run.id}/replay")).json()["scenes"]
        prompt = (await http.get(f"/v1/runs/{run.id}/steps/2/prompt")).json()
        assert (await http.get(f"/v1/runs/{run.id}/steps/1/prompt")).status_code == 400
    assert len(scenes) == len(played.scenes) and prompt | {"stream": True} == model.requests[0]
    async with caller(bed, bed.client.token("ada")) as http:
        assert (await http.get(f"/v1/runs/{run.id}/replay")).status_code == 403
    assert "result    stock: 1 " in await reveil(f"replay {run.id}")
    assert len(model.requests) == asked
    shown = await reveil("replay --user ada --since 1h --with loud.py")
    assert "- message 1 \ufffd[2Jtea left\n  + message 1 \ufffd[2JTEA LEFT" in shown
    branch = json.loads(await reveil(f"fork {run.id} --at 4 --result none -o json"))
    assert branch["episodes"][0]["replayed"]["acts"][-1] == {"kind": "message", "text": "none"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
async def test_scratch_data_goes_with_a_replay_that_is_ended(bed, model, tmp_path, number):
    await bed.start(shop([]))
    await bed.client.send("ada", "my secret")
    (tmp_path / "loud.py").write_text(DEFINITION)
    (scratch := tmp_path / "tmp").mkdir()
    gate = Gate()
    model.script = lambda _: gate.hold(say("Late."))
    line, env = "replay -u ada --since 1h --with loud.py", bed.environ | {"TMPDIR": str(scratch)}
    async with Reveil(*line.split(), env=env, cwd=tmp_path) as command:
        await until(gate.reached.is_set, 60)
        assert "my secret" in whole(model.requests[-1])
        assert any(b"my secret" in f.read_bytes() for f in scratch.rglob("*") if f.is_file())
        children = psutil.Process(command.pid).children()
        command.send_signal(number)
        await until(lambda: not [*scratch.iterdir()])
        await until(lambda: all(map(has_ended, children)))
    assert len(children) == 3
    gate.open.set()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_scratch_data_that_a_power_cut_left_goes_at_the_next_start(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", os.fspath(tmp_path))
    (left := tmp_path / "reveil-scratch-left").mkdir()
    for name in ("lock", "urls.json"):
        (left / name).touch()
    with throwaway_servers() as first:
        first.nats.kill(), first.redis.kill()
        with throwaway_servers():
            assert first.folder.exists() and not left.exists()
    assert not [*tmp_path.iterdir()]
