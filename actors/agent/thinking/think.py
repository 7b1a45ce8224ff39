"""Think: one call of the model that reasons."""

from msgspec import Raw

from reveil.actors.agent.acting import contracts
from reveil.actors.agent.prompt import compaction, framing, media
from reveil.actors.agent.run import used_server_tool
from reveil.actors.agent.thinking import live
from reveil.actors.agent.thinking.asking import Answered, ask
from reveil.actors.agent.wake import Wake
from reveil.config.journal import Failed, Noted, Prefix, Replied
from reveil.config.outbound import Outcome
from reveil.config.seams import Prompt, Response

_CACHE = {"type": "ephemeral"}
_MOST_TOKENS = 128_000
_UNUSABLE = {"max_tokens", "refusal", "model_context_window_exceeded", "schema_enforcement_failed"}
_SECOND_CHANCES: dict[str, tuple[str, Outcome]] = {
    "max_tokens": ("Your reply was too long and was discarded. Try again, shorter.", "too_long"),
    "schema_enforcement_failed": ("Your reply was not valid. Try again.", "model_error"),
    "empty": ("An answer is awaited, and you have said nothing. Reply now.", "no_answer"),
}


async def think(wake: Wake) -> None:
    """Ask the model, or first make room in its prompt."""
    agent, persona, session = wake.agent, wake.persona, wake.session
    prefix = await wake.shared.definitions.prefix(session.opened.version)
    if prefix is None:
        wake.fail("model_error", "the session's system prompt is gone from Redis")
        return
    size = session.size(len(prefix.system) + len(prefix.tools))
    if compaction.is_due(wake, size):
        await compaction.compact(wake)
        return
    messages = await media.fill_in(session, wake.broker.objects, wake.user)
    if messages is None:
        wake.fail("model_error", "an attachment is gone from the object store")
        return
    wanted = min(agent.max_tokens * 4 ** wake.run.notes.count("max_tokens"), _MOST_TOKENS)
    prompt = main_prompt(prefix, messages, wanted, None if persona.subagent else agent.effort)
    models = live.narrated(wake, persona.models)
    if answered := await ask(wake, models, prompt, size.at_most, persona.server_tools):
        response, nanos, ms, _ = answered
        stop = response.stop_reason or "end_turn"
        content = _usable_content(response)
        tainted = bool(persona.server_tools) and used_server_tool(content)
        wake.record(Replied(stop, content, response.usage, nanos, ms, tainted))
        _judge(wake, stop, answered)
        wake.step_done()


def main_prompt(
    prefix: Prefix, messages: Raw, max_tokens: int, effort: str | None, model: str = ""
) -> Prompt:
    """The request of the model that reasons, for a live call and for whoever looks back at one."""
    config = {"effort": effort} if effort else None
    return Prompt(model, max_tokens, prefix.system, messages, prefix.tools, _CACHE, config)


def _usable_content(response: Response) -> Raw:
    """What can go back to the API: it refuses blank text, and a turn of nothing but thinking."""
    kinds = [(block.get("type", ""), block) for block in response.content]
    blocks = [b for kind, b in kinds if kind and (kind != "text" or b.get("text", "").strip())]
    said = any(not block["type"].endswith("thinking") for block in blocks)
    return framing.encode(blocks if said and response.stop_reason not in _UNUSABLE else [])


def _judge(wake: Wake, stop: str, answered: Answered) -> None:
    """Deal with a reply that neither calls a tool nor answers."""
    run, allowance = wake.run, answered.allowance
    if stop == "refusal":
        wake.fail("refused")
    elif stop == "model_context_window_exceeded":
        full = answered.response.usage.prompt_tokens or allowance.prompt_tokens
        wake.record(Failed("the context window is full", 0, window=min(full, wake.window) * 3 // 4))
    elif stop == "max_tokens" and allowance.limit:
        wake.fail(allowance.limit)
    elif stop in _SECOND_CHANCES:
        _second_chance(wake, stop)
    elif run.finished and (contract := wake.contract):
        contracts.missing(wake, contract)
    elif run.finished and not run.text and (run.task or run.owes_reply):
        _second_chance(wake, "empty")


def _second_chance(wake: Wake, why: str) -> None:
    words, outcome = _SECOND_CHANCES[why]
    if why in wake.run.notes:
        wake.fail(outcome, f"the model's reply was unusable twice: {why}")
    else:
        wake.record(Noted(why, framing.encode([framing.note(words)])))
