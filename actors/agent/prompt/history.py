"""A session's entries in other words: as a history to summarise, and as a last step to show."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from reveil.actors.agent.prompt import framing
from reveil.actors.agent.prompt.framing import Block
from reveil.actors.agent.wake import Wake
from reveil.config.journal import Compacted, Entry, Heard, Noted, Replied, Returned

_RETRIEVING = ("memory", "search_memory", "read_more")
_RETRIEVED_KEPT = 300


class Part(NamedTuple):
    """A piece of history that is never split, and the entry at which the next one begins."""

    text: str
    upto: int


def parts(wake: Wake, start: int, end: int) -> Iterator[Part]:
    """The entries from `start` to `end`, less the goal. A call stays with its result."""
    lines: list[str] = []
    calls: dict[str, Block] = {}
    for index, entry in enumerate(wake.session.entries[start:end], start):
        if isinstance(entry, Heard | Noted | Replied | Returned) and not is_goal(wake, entry):
            for block in blocks_of(entry):
                if block["type"] == "tool_use":
                    calls[block["id"]] = block
                elif block["type"] == "tool_result":
                    lines.append(_pair(wake, calls.pop(block["tool_use_id"]), block))
                elif line := _line(entry, block):
                    lines.append(line)
        if lines and not calls:
            yield Part("\n".join(lines), index + 1)
            lines = []


def words(entry: Entry) -> str:
    """What an entry says, as lines of history."""
    return "\n".join(filter(None, (_line(entry, block) for block in blocks_of(entry))))


def is_goal(wake: Wake, entry: Entry) -> bool:
    """Whether an entry holds what the open run was asked."""
    return isinstance(entry, Heard) and entry.run == wake.run.id


def abandons_a_call(wake: Wake) -> bool:
    """Whether words follow a server tool's call that has no result, which the API refuses."""
    if b'"server_tool_use"' not in wake.inbox.journal:
        return False
    waiting: set[str] = set()
    abandoned = False
    for entry in wake.session.entries:
        if isinstance(entry, Compacted):
            waiting, abandoned = set(), False
        for block in blocks_of(entry):
            if block["type"] == "server_tool_use":
                waiting.add(block["id"])
            elif isinstance(entry, Replied):
                waiting.discard(block.get("tool_use_id", ""))
            elif waiting and block["type"] != "tool_result":
                abandoned = True
    return abandoned


def retold(entry: Heard | Noted | Replied | Returned) -> list[Block]:
    """An entry with nothing cut, in blocks that a user message may hold."""
    if isinstance(entry, Replied | Returned):
        return [shown for block in blocks_of(entry) for shown in _as_user(block)]
    return blocks_of(entry)


def blocks_of(entry: Entry) -> list[Block]:
    """What an entry adds to the transcript."""
    return msgspec.json.decode(getattr(entry, "content", b"[]"), type=list[dict[str, Any]])


def _line(entry: Entry, block: Block) -> str:
    match block["type"]:
        case "text":
            return f"{'Agent' if isinstance(entry, Replied) else 'Input'}: {block['text']}"
        case "image" | "document":
            return f"Input: [{block['type']}]"
        case "server_tool_use":
            return f"{_call(block)} gave: [dropped; call again to see it]"
    return ""


def _pair(wake: Wake, call: Block, result: Block) -> str:
    text = "".join(block.get("text", f"[{block['type']}]") for block in _inside(result))
    tool = wake.persona.tools.get(call["name"])
    retrieved = tool.tier == "read" if tool else call["name"] in _RETRIEVING
    if retrieved and len(text) > _RETRIEVED_KEPT:
        text = f"{text[:_RETRIEVED_KEPT]}… [the rest was dropped; call again to see it]"
    return f"{_call(call)} {'failed' if result.get('is_error') else 'gave'}: {text}"


def _call(block: Block) -> str:
    return f"{block['name']}({framing.data(block['input'])})"


def _as_user(block: Block) -> list[Block]:
    kind = block["type"]
    if kind == "tool_result":
        title = "The call failed:" if block.get("is_error") else "The call gave:"
        return [framing.note(f"{block['tool_use_id']}. {title}"), *map(_as_data, _inside(block))]
    if kind.endswith("tool_use"):
        return [framing.note(f"{block['id']}. You called {_call(block)}.")]
    # A server tool's result is encrypted for the API, and of no use outside its own block.
    return [] if kind.endswith(("thinking", "tool_result")) else [_as_data(block)]


def _as_data(block: Block) -> Block:
    return framing.text(framing.frame("data", block["text"])) if block["type"] == "text" else block


def _inside(result: Block) -> list[Block]:
    content = result["content"]
    return [framing.text(content)] if isinstance(content, str) else content
