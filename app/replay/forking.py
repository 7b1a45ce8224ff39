"""A run branched at one of its steps."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from reveil.actors.agent.prompt import framing
from reveil.broker.change import Change, dump
from reveil.client import Client
from reveil.config import journal
from reveil.config.agent import Agent
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.journal import Asked, Entry, Heard, Prefix, Replied, Returned, Started
from reveil.config.money import NANOS, Budget
from reveil.config.names import UserId, as_id
from reveil.config.outbound import OutboundMessage
from reveil.config.records import Stimulus
from reveil.config.tools import Tool
from reveil.evals.models import OutageError
from reveil.evals.simulation import Simulation, SpentError
from reveil.operations.pages import moment
from reveil.operations.playback import Scene, blocks_in, scenes_of
from reveil.operations.prompts import recorded
from reveil.replay.differences import Comparison, Doings, compare
from reveil.replay.past import Past, opened_of
from reveil.replay.stage import MOST_USD, recorded_tools, staged, tools_for
from reveil.replay.stories import Story, read_stories, stories_in
from reveil.replay.tape import Tape
from reveil.replay.world import Moment, Note, profile_at, restore


class Fork(Comparison, frozen=True, kw_only=True):
    """A branch beside its run. It shares the first `kept` steps, which `scenes` begin with."""

    run: str
    kept: int
    scenes: tuple[Scene, ...]


async def fork(
    client: Client,
    run: str,
    *,
    at: int,
    user: UserId | None = None,
    agent: Agent | None = None,
    result: str | None = None,
    error: str | None = None,
    hooks: bool = False,
    most_usd: float = MOST_USD,
) -> Fork:
    """Keep a run's steps before one, and take the rest again. Nothing is reached but the models.

    Args:
        at: The step's number, as `reveil replay RUN` shows it.
        user: The run's user, with which it is found sooner, and also while it is under way.
        agent: The definition that carries on; by default the run's own prompt, tools and model.
        result: What the call whose result is at that step gives instead.
        error: The words with which it fails instead.
        hooks: As for `replay`.
        most_usd: Likewise.
    """
    found = await recorded(client.broker, run, None if user is None else as_id(user))
    found.step(at)
    past = await Past.read(client.broker, found.address.user)
    story = next((each for each in past.stories if each.run.id == run), None)
    if story is None:
        raise NotFoundError(f"the journal of run {run} is no longer kept")
    notes: list[str] = []
    steps, prefix = _kept(story, at, result, error), past.prefixes.get(opened_of(story).version)
    [stem] = stories_in(story.thread, [*story.session[: story.start], *steps])[-1:]
    if agent is None:
        definition, tools = _as_recorded(past.broker.agent, story, stem, prefix)
    else:
        definition, tools = agent, tools_for(agent, past, notes.append)
    tape = Tape(past, tools, notes.append)
    tape.use(stem.made)
    now, stopped = max(when for when, _ in stem.heard()), ""
    before = [each for each in past.stories if each.ended and each.ended.at <= story.run.began]
    before = [each for each in before if each is not story]
    async with staged(tape.seal(definition, hooks=hooks), past, now, most_usd) as simulation:
        scratch = simulation.client.broker
        if agent is None:
            frozen = ("HSET", scratch.keys.prefixes, opened_of(story).version, dump(prefix))
            await scratch.transact(Change([frozen]))
        else:
            plan = profile_at(past, Moment(now, [*before, stem]), notes.append).plan
            stem = await _adopted(simulation, stem, plan, prefix, notes.append)
        await restore(scratch, definition, past, Moment(now, [*before, stem]), notes.append)
        if later := _heard_later(story, stem):
            notes.append("What the run took after that step was given to the branch at once.")
            pending = scratch.keys.of(found.address).pending
            await scratch.transact(Change([("SET", pending, dump(later))]))
        try:
            await simulation.settle()
        except (SpentError, OutageError) as failure:
            stopped = str(failure)
        stories, seen = await read_stories(scratch, past.keys.user), await simulation.seen()
    [branch] = [each for each in stories if each.run.id == run]
    said = [each for each in past.outbound if isinstance(each, OutboundMessage) and each.run == run]
    shared = [each for each in said if int(each.id.rpartition("-")[2]) <= len(stem.run.sent)]
    anew = [each for each in seen.messages if each.run == run]
    old, new, episodes = compare(Doings([story], said), Doings([branch], [*shared, *anew]))
    return Fork(
        user=past.keys.user,
        since=moment(story.run.began),
        until=moment(story.ended.at if story.ended else past.now),
        recorded=old,
        replayed=new,
        episodes=episodes,
        usd_spent=seen.usd,
        stopped=stopped,
        notes=tuple(dict.fromkeys(notes)),
        run=run,
        kept=len(steps),
        scenes=scenes_of(branch.steps),
    )


def _kept(story: Story, at: int, result: str | None, error: str | None) -> list[Entry]:
    """The steps before one, less those that only begin it. What a run heard is no choice of its."""
    steps, step = story.steps[: at - 1], story.steps[at - 1]
    if result is not None or error is not None:
        if not isinstance(step, Returned) or step.request:
            numbered = enumerate(story.steps, 1)
            found = [str(n) for n, e in numbered if isinstance(e, Returned) and not e.request]
            raise InvalidInputError(
                f"step {at} is no result; the run has them at: {', '.join(found) or 'none'}"
            )
        if error is not None and isinstance(steps[-1], journal.Armed):
            steps.pop()
        steps.append(_edited(step, result, error))
    elif isinstance(step, Heard):
        steps.append(step)
    # A request's words come before its result, and would be sent twice.
    asks = isinstance(step, Returned) and step.request and isinstance(steps[-1], journal.Sent)
    if asks or isinstance(steps[-1], Asked | journal.Armed | journal.Postponed):
        steps.pop()
    # Once a result stands beside a call, its mark stays, or it would be judged under that taint.
    if isinstance(steps[-1], Started):
        steps.pop()
    # A job that is not started again would be waited for in vain.
    done = {entry.call for entry in steps if isinstance(entry, Returned)}
    return [e for e in steps if not isinstance(e, journal.Delegated) or e.call in done]


def _edited(step: Returned, result: str | None, error: str | None) -> Returned:
    text, failed = result or error or "", error is not None
    if not text.strip() or (result is not None and failed):
        raise InvalidInputError("give one of a result and an error, and not a blank one")
    text, first = framing.frame("data", text) if step.tainted else text, blocks_in(step.content)[0]
    if first["type"] == "tool_result":
        block: framing.Block = {"type": "tool_result", "tool_use_id": step.call, "content": text}
        block |= {"is_error": True} if failed else {}
    else:
        title = first["text"].partition(":</runtime>")[0].rpartition(" ")[0]
        block = framing.text(f"{title} {'failed' if failed else 'ran'}:</runtime> {text}")
    return replace(step, content=framing.encode([block]), error=failed, media=())


def _heard_later(story: Story, stem: Story) -> list[Stimulus]:
    return story.run.items[len(stem.run.items) :]


def _as_recorded(
    name: str, story: Story, stem: Story, prefix: Prefix | None
) -> tuple[Agent, dict[str, Tool]]:
    """A definition that goes on with the session's own prefix, with the default budget anew."""
    if prefix is None:
        raise NotFoundError("the run's system prompt is no longer kept; name a definition (--with)")
    heading = blocks_in(next(e for e in story.steps if isinstance(e, Heard)).content)[0]["text"]
    if story.run.task or "End by calling submit" in heading:
        raise InvalidInputError(
            "a job, or a run with an output type, needs its definition (--with)"
        )
    asked = next((e for e in story.steps if isinstance(e, Asked) and not e.aside), None)
    allowed = (by for e in story.steps if isinstance(e, Started) for by in e.calls.values())
    usual, run = Budget(), stem.run
    usd = usual.usd_per_run + max(run.nanos, story.run.nanos) / NANOS
    agent = Agent(
        name=name,
        model=asked.model if asked else prefix.model,
        instructions=msgspec.json.decode(prefix.system)[0]["text"],
        budget=Budget(
            steps=usual.steps + story.run.steps,
            seconds=usual.seconds + run.ms / 1000,
            usd_per_run=usd,
            usd_per_day=max(usd, usual.usd_per_day),
        ),
        auto_mode="auto mode off" not in allowed,
    )
    if asked:
        agent.max_tokens, agent.effort = asked.max_tokens, asked.effort or None  # type: ignore[assignment]
    return agent, recorded_tools(prefix)


async def _adopted(
    simulation: Simulation, stem: Story, plan: str, old: Prefix | None, note: Note
) -> Story:
    """The run in a session of another definition's."""
    shared, task = simulation.shared, stem.run.task
    persona = shared.plans.get(plan) or shared.plans[shared.agent.default_plan]
    if task and task.input is None:
        if task.name not in shared.subagents:
            raise InvalidInputError(f'that definition has no sub-agent "{task.name}"')
        persona = shared.subagents[task.name]
    entries: Sequence[Entry] = [*stem.session[1 : stem.start], *stem.steps]
    if await shared.definitions.prefix(persona.version) != old:
        bare = [*map(_without_thinking, entries)]
        if bare != entries:
            note(
                "The model's earlier thinking was left out: it is bound to the prompt that it had."
            )
        entries = bare
    opened = replace(opened_of(stem), version=persona.version)
    return stories_in(stem.thread, [opened, *entries])[-1]


def _without_thinking(entry: Entry) -> Entry:
    if not isinstance(entry, Replied) or b'thinking"' not in bytes(entry.content):
        return entry
    blocks = [block for block in blocks_in(entry.content) if not block["type"].endswith("thinking")]
    return replace(entry, content=framing.encode(blocks))
