"""What the API refuses in a well-formed request's options, tools and messages."""

from reveil.testing.messages.faults import Refused
from reveil.testing.messages.schemas import check_root, check_strict
from reveil.testing.messages.shapes import blocks_of, is_custom
from reveil.testing.replies import Json

BINDING_BETA = "thinking-binding-controls-2026-08-01"
MAX_STRICT_TOOLS = 20

_ONLY_IN_ROLE = {
    "document": "user",
    "image": "user",
    "tool_result": "user",
    "tool_use": "assistant",
    "server_tool_use": "assistant",
    "thinking": "assistant",
    "redacted_thinking": "assistant",
}


def check(request: Json, betas: str) -> None:
    """Raise `Refused` for the first rule that the request breaks."""
    _check_options(request, betas)
    _check_tools(request)
    _check_blocks("system", "system", blocks_of(request.get("system")))
    messages = request["messages"]
    for index, message in enumerate(messages):
        if not message["content"]:
            raise Refused(f"messages.{index}: all messages must have non-empty content")
        _check_blocks(f"messages.{index}.content", message["role"], blocks_of(message["content"]))
    _check_system_messages([message["role"] for message in messages])
    _check_tool_pairs(messages)
    _check_server_calls(messages)


def check_images(request: Json, context_window: int) -> None:
    """Raise `Refused` if the request has more images than a model of this window takes."""
    blocks = [block for message in request["messages"] for block in blocks_of(message["content"])]
    results = [block.get("content") for block in blocks if block["type"] == "tool_result"]
    blocks += [block for content in results for block in blocks_of(content)]
    most = 100 if context_window <= 200_000 else 600
    if sum(block["type"] == "image" for block in blocks) > most:
        raise Refused(f"messages: a request may have at most {most} images")


def _check_options(request: Json, betas: str) -> None:
    model = request["model"]
    haiku = "haiku" in model
    thinking = request.get("thinking") or {}
    mode = thinking.get("type")
    if (
        mode == "enabled"
        or (mode == "disabled" and not haiku)
        or (mode == "between_tools" and "-5-6" in model)
    ):
        raise Refused(f'"thinking.type.{mode}" is not supported for this model')
    if thinking.get("block_binding") is not None and BINDING_BETA not in betas:
        raise Refused(f"thinking.block_binding: requires the {BINDING_BETA} beta")
    choice = (request.get("tool_choice") or {}).get("type")
    if choice in ("any", "tool") and not haiku:
        raise Refused(f'tool_choice: type "{choice}" is not supported for this model')
    if output_format := (request.get("output_config") or {}).get("format"):
        check_strict("output_config.format.schema", output_format["schema"], model)


def _check_tools(request: Json) -> None:
    tools = request.get("tools", ())
    names = [tool["name"] for tool in tools if tool.get("name")]
    if len(set(names)) < len(names):
        raise Refused("tools: Tool names must be unique.")
    if sum(bool(tool.get("strict")) for tool in tools) > MAX_STRICT_TOOLS:
        raise Refused(f"tools: at most {MAX_STRICT_TOOLS} tools may be strict")
    for index, tool in enumerate(tools):
        if is_custom(tool):
            path = f"tools.{index}.custom.input_schema"
            check_root(path, tool["input_schema"])
            if tool.get("strict"):
                check_strict(path, tool["input_schema"], request["model"])


def _check_blocks(path: str, role: str, blocks: list[Json]) -> None:
    for index, block in enumerate(blocks):
        kind = block["type"]
        if kind == "text":
            if not block["text"].strip():
                raise Refused(f"{path}.{index}: text blocks must contain non-whitespace text")
            if role == "user" and block.get("citations"):
                raise Refused(f"{path}.{index}: citations are not permitted in user text")
        elif role == "system" or _ONLY_IN_ROLE.get(kind, role) != role:
            raise Refused(f"{path}.{index}: `{kind}` blocks are not permitted in {role} content")
        elif kind == "tool_result":
            content = block.get("content")
            if block.get("is_error") and not content:
                raise Refused(f"{path}.{index}: content cannot be empty if `is_error` is true")
            if isinstance(content, list):
                _check_blocks(f"{path}.{index}.content", role, content)


def _check_system_messages(roles: list[str]) -> None:
    for index, role in enumerate(roles):
        if role == "system" and (
            index == 0
            or roles[index - 1] == "assistant"
            or roles[index + 1 : index + 2] == ["user"]
        ):
            raise Refused(
                f"messages.{index}: a system message must follow a user turn, "
                "and precede an assistant turn or end the conversation"
            )


def _check_tool_pairs(messages: list[Json]) -> None:
    seen: set[str] = set()
    waiting: set[str] = set()
    # The empty message at the end catches calls that nothing follows.
    for index, content in enumerate([*(message["content"] for message in messages), None]):
        blocks = blocks_of(content)
        _settle(f"messages.{index}.content", blocks, waiting)
        if waiting:
            raise Refused(
                f"messages.{index - 1}: `tool_use` ids were found without `tool_result` blocks "
                f"immediately after: {', '.join(sorted(waiting))}"
            )
        for position, block in enumerate(blocks):
            if block["type"] == "tool_use":
                if block["id"] in seen:
                    raise Refused(
                        f"messages.{index}.content.{position}: `tool_use` ids must be unique"
                    )
                seen.add(block["id"])
                waiting.add(block["id"])


def _check_server_calls(messages: list[Json]) -> None:
    """A server tool's call stays open across tool results, but any other content ends its turn."""
    waiting: set[str] = set()
    for index, message in enumerate(messages):
        for block in blocks_of(message["content"]):
            if block["type"] == "server_tool_use":
                waiting.add(block["id"])
            elif message["role"] == "assistant":
                waiting.discard(block.get("tool_use_id", ""))
            elif waiting and block["type"] != "tool_result":
                raise Refused(
                    f"messages.{index - 1}: server tool use with id `{min(waiting)}` was found "
                    "without a corresponding result block"
                )


def _settle(path: str, blocks: list[Json], waiting: set[str]) -> None:
    """Remove from `waiting` the calls that these blocks answer."""
    answered: set[str] = set()
    for index, block in enumerate(blocks):
        if block["type"] != "tool_result":
            continue
        call = block["tool_use_id"]
        if call in answered:
            raise Refused(f"{path}.{index}: each `tool_use` must have a single result: {call}")
        if call not in waiting:
            raise Refused(f"{path}.{index}: unexpected `tool_use_id` in `tool_result`: {call}")
        if index > len(answered):
            raise Refused(f"{path}.{index}: `tool_result` blocks must come before other content")
        answered.add(call)
    waiting -= answered
