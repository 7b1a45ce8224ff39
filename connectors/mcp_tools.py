"""An MCP server's tools and results, in the forms that the runtime and the Messages API take."""

import asyncio
import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import msgspec
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from mcp import MCPError, types
from referencing import Registry

from reveil.config.calling import call_own
from reveil.config.checks import check_known
from reveil.config.context import ProxyAccess
from reveil.config.errors import ConfigError, OutcomeUnknownError, ToolError
from reveil.config.events import Attachment
from reveil.config.tools import Tool
from reveil.connectors.mcp import MCP
from reveil.connectors.mcp_connections import Connections, UnreachableError, cause_of

_CONTEXT = "reveil:context"
_LONGEST_NAME = 64
_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_REFUSED_AT_ROOT = {"oneOf", "anyOf", "allOf", "$ref"}
# Any other error may have come after the effect, such as a proxy's 504.
_NOT_RUN = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)


async def find_tools(
    server: MCP, connections: Connections, proxy: ProxyAccess | None
) -> list[Tool]:
    """The allowed tools, by name: a server's own order may vary, and would spoil the cache."""
    try:
        listed = await _list(server, connections, proxy)
    except UnreachableError as error:
        raise ConfigError(f"{error}; check that it runs, and its address and credentials") from None
    except Exception as error:
        raise ConfigError(f"{server} did not list its tools: {cause_of(error)}") from None
    check_known(str(server), "tool", server.allow, listed)
    allowed = sorted(set(listed if server.allow is None else server.allow))
    check_known(f"the tiers of {server}", "tool", server.tiers, allowed)
    return [_tool(server, connections, listed[name], proxy is not None) for name in allowed]


async def _list(
    server: MCP, connections: Connections, proxy: ProxyAccess | None
) -> dict[str, types.Tool]:
    listed: dict[str, types.Tool] = {}
    cursors: list[str | None] = [None]
    async with connections.client("", {}, proxy) as client, asyncio.timeout(server.connect_seconds):
        while True:
            page = await client.list_tools(cursor=cursors[-1])
            listed |= {tool.name: tool for tool in page.tools}
            # An empty cursor is a cursor. An older server that means the end by it starts over.
            if page.next_cursor in cursors:
                return listed
            cursors.append(page.next_cursor)


def _tool(server: MCP, connections: Connections, listed: types.Tool, proxied: bool) -> Tool:
    async def call(**arguments: Any) -> str | list[str | Attachment]:
        context = arguments.pop(_CONTEXT)
        user, credentials = "", {}
        if server.per_user:
            user, credentials = context.user, dict(await call_own(server.per_user, context))
        async with connections.client(
            user, credentials, context.proxy if proxied else None
        ) as client:
            try:
                async with asyncio.timeout(server.seconds):
                    result = await client.call_tool(listed.name, arguments)
            except Exception as error:
                refused = isinstance(error, MCPError) and error.code in _NOT_RUN
                kind = ToolError if refused else OutcomeUnknownError
                raise kind(f"The call to {server} failed: {cause_of(error)}") from None
        return _value(result)

    name = _acceptable_name(server.prefix + listed.name)
    return Tool(
        name,
        server.tiers.get(listed.name, "irreversible"),
        call,
        _definition(name, listed),
        context_parameter=_CONTEXT,
        seconds=server.seconds + 2 * server.connect_seconds,
        may_be_empty=True,
        check=_checker(name, listed.input_schema),
    )


def _acceptable_name(name: str) -> str:
    """A name that had to change ends in a hash of the original, so that no two become one."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and 0 < len(name) <= _LONGEST_NAME:
        return name
    mark = blake2b(name.encode(), digest_size=3).hexdigest()
    return f"{plain[: _LONGEST_NAME - len(mark) - 1]}_{mark}"


def _definition(name: str, listed: types.Tool) -> dict[str, Any]:
    """One schema that the API refuses would fail every run, so such a one is given in words."""
    schema = {key: value for key, value in listed.input_schema.items() if key != "$schema"}
    schema["type"] = "object"
    description = listed.description or listed.title or ""
    if not (
        Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema)
        and not schema.keys() & _REFUSED_AT_ROOT
        and all(map(_PROPERTY.fullmatch, schema.get("properties", ())))
    ):
        description += f"\n\nThe input must fit this JSON Schema: {_json(schema)}"
        schema = {"type": "object"}
    return {"name": name, "description": description.strip() or name, "input_schema": schema}


def _checker(name: str, schema: dict[str, Any]) -> Callable[[dict[str, Any]], None]:
    # With the default registry, a `$ref` would make the worker fetch any URL.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())

    def check(arguments: dict[str, Any]) -> None:
        error = None
        with suppress(Exception):  # a schema that cannot be applied here is left to its server
            error = best_match(validator.iter_errors(arguments))
        if error:
            where = error.json_path
            raise ToolError(f"Invalid arguments for {name}: {error.message[:500]} - at `{where}`")

    return check


def _value(result: types.CallToolResult) -> str | list[str | Attachment]:
    parts = [_part(block) for block in result.content]
    structured = result.structured_content
    # The text is for the model, and as a rule repeats the structured content.
    if structured is not None and not any(block.type == "text" for block in result.content):
        parts.append(_json(structured))
    text = "\n".join(part for part in parts if isinstance(part, str))
    if result.is_error:
        raise ToolError(text.strip())
    attachments = [part for part in parts if isinstance(part, Attachment)]
    return [text, *attachments] if attachments else text


def _part(block: types.ContentBlock) -> str | Attachment:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _file(block.type, block.mime_type, block.data)
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"{resource.uri}:\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return _file(blob.uri, blob.mime_type or "unknown", blob.blob)
    return block.model_dump_json(by_alias=True, exclude_none=True, exclude={"meta", "icons"})


def _file(name: str, media_type: str, encoded: str) -> str | Attachment:
    with suppress(ValueError):  # the call has run, so a damaged file must not make it a failure
        if media_type.startswith(("image/", "application/pdf")):
            return Attachment(b64decode(encoded), name[-100:])
        if media_type.startswith(("text/", "application/json")):
            return f"{name}:\n{b64decode(encoded).decode()}"
    return f"[{name}, of type {media_type}, cannot be shown]"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
