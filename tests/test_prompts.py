"""What the model saw, rebuilt from the journal."""

import msgspec
import pytest
from support import Gate, in_turn, make_agent, until, write
from test_attachments import picture
from test_compaction import GOAL, Script, worker

from reveil import Attachment, InvalidInputError
from reveil.config.errors import NotFoundError
from reveil.connectors.claude import Claude
from reveil.testing import call, say


@pytest.fixture
def sent(monkeypatch):
    """The bodies of the requests to the model that reasons."""
    bodies, payload = [], Claude._payload

    def noting(self, prompt):
        made = payload(self, prompt)
        bodies.extend([made["content"]] if prompt.tools else [])
        return made

    monkeypatch.setattr(Claude, "_payload", noting)
    return bodies


async def rebuilt(bed):
    await bed.settle()
    bodies = []
    for run in await bed.runs():
        for number, step in enumerate((await bed.client.runs.get(run.id)).steps, 1):
            if step.kind == "replied":
                prompt = await bed.client.prompts.get(run.id, number)
                assert prompt == await bed.client.prompts.get(run.id, number - 1, user="ada")
                bodies.append(msgspec.json.encode(msgspec.structs.replace(prompt, stream=True)))
    return bodies


async def test_each_prompt_is_rebuilt_byte_for_byte_across_sessions_and_versions(bed, model, sent):
    model.script = in_turn(call("look", number=1), say("Été ☃"), say("A picture."), say("New."))
    await bed.start(worker(size=20, effort="low", context_tokens=100_000))
    await bed.client.send("ada", 'Look at "this"')
    await bed.client.send("ada", "And?", attachments=[Attachment(picture(40))])
    await bed.stop()
    await bed.start(make_agent(instructions="Be brief."))
    await bed.client.send("ada", "Again")
    assert len(sent) == 4
    assert await rebuilt(bed) == sent
    assert [*map(msgspec.json.decode, sent)] == model.requests


async def test_prompts_are_rebuilt_through_compaction_and_a_summary_is_named(bed, model, sent):
    model.script = Script("save", 7)
    await bed.start(worker())
    run = (await bed.client.send("ada", GOAL)).run
    assert await rebuilt(bed) == sent
    kinds = [step.kind for step in (await bed.client.runs.get(run.id)).steps]
    assert "compacted" in kinds
    with pytest.raises(NotFoundError, match="a summary or a review"):
        await bed.client.prompts.get(run.id, kinds.index("consulted") + 1)


async def test_the_prompt_of_a_call_under_way_and_steps_that_have_none(bed, model):
    gate = Gate()
    model.script = lambda _: gate.hold(say("Done."))
    await bed.start(make_agent())
    await write(bed, "ada", "Hello there")
    await gate.reached.wait()
    run = (await bed.client.users.get("ada")).inboxes[0].run
    assert b"Hello there" in bytes((await bed.client.prompts.get(run, 2, user="ada")).messages)
    for step, words in ((1, "has them at: 2"), (0, "steps 1 to 2"), (3, "no step 3")):
        with pytest.raises(InvalidInputError, match=words):
            await bed.client.prompts.get(run, step, user="ada")
    gate.open.set()
    await until(bed.runs)
