"""Deferring a call: it is saved, its approver is asked, and the worker is free."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from reveil.actors.agent import counting
from reveil.actors.agent.acting import hooks
from reveil.actors.agent.acting.results import Result
from reveil.actors.agent.run import Call
from reveil.actors.agent.wake import Wake
from reveil.broker.queues import relay
from reveil.broker.state import requests
from reveil.config.calling import call_named, call_own
from reveil.config.errors import InvalidInputError, ToolError
from reveil.config.events import Posted
from reveil.config.limits import MAX_EVENT_BYTES
from reveil.config.names import Address, check_address, new_id
from reveil.config.policy import ToolCall
from reveil.config.records import Decided, Request
from reveil.config.tools import Tool

# It travels as an event, and comes back with the approver's words.
_MOST_FOR_APPROVER = MAX_EVENT_BYTES // 2


async def defer_call(wake: Wake, call: Call, tool: Tool, arguments: dict[str, Any]) -> Result:
    """Ask the tool's approver, in the tool's own words if it has any."""
    # A preview may quote what it looked up, and later sessions recall the request's text.
    preview, quotes = None, bool(tool.preview) and not tool.trusted
    if tool.preview:
        word = partial(_preview, tool.preview, wake, arguments)
        preview = await hooks.consult(wake, "preview", word)
    if isinstance(preview, ToolError):
        return Result(str(preview), error=True, tainted=quotes)
    text = preview if preview and isinstance(preview, str) else wake.word("approve", tool.name)
    built_in = tool.name in wake.persona.built_in
    approver = await _approver(
        wake, ToolCall(tool.name, tool.tier, arguments, wake.session.tainted, built_in)
    )
    input, seconds = _in_full(tool, call.input, arguments), tool.request_seconds
    return await defer(wake, tool.name, input, text, approver, seconds, tainted=quotes)


async def defer(
    wake: Wake,
    tool: str,
    input: dict[str, Any],
    text: str,
    approver: str = "",
    seconds: float | None = None,
    *,
    tainted: bool = False,
) -> Result:
    """Save a call, and ask the user about it, or another approver."""
    await wake.inbox.commit()
    waiting = [r for r in await requests.get_all(wake.broker.redis, wake.keys) if not r.owner]
    for other in waiting:
        # Two approvals of the same call would run it twice.
        if (other.tool, other.input, other.thread) == (tool, input, wake.thread):
            raise ToolError(f"Request {other.id} already waits with this very call.")
    if len(waiting) >= wake.agent.limits.requests:
        raise ToolError(f"{len(waiting)} requests are waiting, which is the limit. Withdraw one.")
    id = f"r{secrets.token_hex(5)}"
    expires = wake.inbox.now() + round((seconds or wake.agent.request_seconds) * 1000)
    token, tainted = f"{id}-{secrets.token_hex(16)}", tainted or wake.session.tainted
    request = Request(id, token, wake.thread, wake.run.id, tool, input, text, expires, tainted)
    request = replace(request, version=counting.version(wake), trace=wake.trace)
    if approver:
        if len(encoded := msgspec.json.encode(request)) > _MOST_FOR_APPROVER:
            raise ToolError(f"The call has {len(encoded)} bytes, too many for its approver.")
        # The token exists only in the approver's copy, so nothing that the user holds can approve.
        tell(wake, approver, ask=replace(request, owner=wake.user))
        wake.inbox.stage(requests.add(wake.keys, replace(request, token="", approver=approver)))
    else:
        wake.inbox.stage(requests.add(wake.keys, request))
        wake.ask(request)
    return Result(f"Waiting on request {id}. The answer will wake you.", request=id)


def void(wake: Wake, request: Request) -> None:
    """Close a request that is no longer wanted."""
    wake.inbox.stage(requests.close(wake.keys, request))
    if request.approver:
        tell(wake, request.approver, void=request)


def tell(wake: Wake, user: str, **news: Request | Decided) -> None:
    """Send word of a request to another user's inbox, with this step."""
    now = wake.inbox.now()
    event = Posted(id=new_id(now), source="reveil", sender=wake.user, news=news)
    subject = wake.broker.subjects.inbox(Address(user))
    wake.inbox.stage(relay.post(wake.keys, str(event.id), subject, event, now))


async def _preview(word: Callable[..., Any], wake: Wake, arguments: dict[str, Any]) -> Any:
    try:
        return await call_named(word, wake.context(), arguments)
    except ToolError as refusal:  # or the user would be asked to approve what cannot be done
        return refusal


def _in_full(tool: Tool, given: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """With the defaults, which the approver must see and a deployment must not change."""
    full = dict(given)
    for name in [name for name in arguments if name not in given and arguments[name] is not None]:
        with suppress(TypeError, ToolError):  # a default that JSON cannot hold stays the tool's
            more = full | {name: msgspec.json.decode(msgspec.json.encode(arguments[name]))}
            full = more if tool.parse(more) == arguments else full
    return full


async def _approver(wake: Wake, call: ToolCall) -> str:
    """Empty for the user. If the function names no one, no one is asked, least of all the user."""
    named: Any = wake.user if wake.agent.approver is None else wake.agent.approver
    if callable(named):
        named = await hooks.consult(
            wake, "approver", partial(call_own, named, wake.context(), call)
        )
    try:
        return "" if named == wake.user else check_address(named).user
    except InvalidInputError:
        raise ToolError("No approver could be found for this call, so it was not made.") from None
