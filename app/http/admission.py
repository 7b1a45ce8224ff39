"""What every request to the API passes first: its token, its rights and its limits.

A route is the operator's unless it says otherwise. Its `opt` may hold:

    users       a user's token may call it, for the user in its path
    readers     whether the read-only token may; by default it may GET
    query_token a user's token may come in the query
    most_bytes  the largest body
    patient     it may take longer than REVEIL_HTTP_SECONDS
"""

import asyncio
from collections.abc import Mapping, MutableMapping
from typing import Any
from urllib.parse import unquote

from litestar.handlers import HTTPRouteHandler

from reveil.actors.gateway.asgi import (
    App,
    Receive,
    RefusedError,
    Scope,
    Send,
    headers_of,
    read_body,
)
from reveil.broker.broker import Broker
from reveil.config.errors import InvalidInputError
from reveil.config.limits import MAX_EVENT_BYTES
from reveil.http.buckets import Buckets
from reveil.http.callers import Caller, Callers

_BURST_SECONDS = 10
_HOUR = 3600
_PRIVATE = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Admission:
    """Makes the middleware. All routes share its limits."""

    def __init__(self, broker: Broker) -> None:
        self._settings = settings = broker.settings
        self._callers = Callers(broker)
        self._users = Buckets(settings.user_rate * _BURST_SECONDS, _BURST_SECONDS, "requests")
        self._operators = Buckets(
            settings.operator_rate * _BURST_SECONDS, _BURST_SECONDS, "requests"
        )
        self._bytes = Buckets(settings.user_bytes_per_hour, _HOUR, "bytes")

    def around(self, app: App) -> App:
        async def admitted(scope: Scope, receive: Receive, send: Send) -> None:
            options, headers = scope["route_handler"].opt, headers_of(scope)
            caller = scope["user"] = self._admit(scope, headers, options)
            async with asyncio.timeout(self._settings.http_seconds) as deadline:
                body = await read_body(headers, receive, options.get("most_bytes", MAX_EVENT_BYTES))
                if body and caller.role == "user":
                    self._bytes.take(caller.user, len(body))
                if body:
                    _refuse_unread(body, scope["route_handler"])
                if options.get("patient"):
                    deadline.reschedule(None)

                async def answer(message: MutableMapping[str, Any]) -> None:
                    if message["type"] == "http.response.start":
                        deadline.reschedule(None)
                        message["headers"] = [*message["headers"], *_PRIVATE]
                    await send(message)

                await app(scope, _replaying(body, receive), answer)

        return admitted

    def _admit(self, scope: Scope, headers: dict[str, str], options: Mapping[str, Any]) -> Caller:
        query = scope["query_string"] if options.get("query_token") else None
        caller = self._callers.identify(headers.get("authorization", ""), query)
        (self._users if caller.role == "user" else self._operators).take(caller.user or caller.role)
        # Routes are matched on the path as it was sent, so that an id can hold a slash.
        scope["path_params"] = {name: _decoded(v) for name, v in scope["path_params"].items()}
        if caller.role == "reader" and not options.get("readers", scope["method"] == "GET"):
            raise RefusedError(403, "this needs the operator's token, not the read-only one")
        if caller.role == "user":
            if not options.get("users"):
                raise RefusedError(403, "this needs the operator's token")
            if scope["path_params"].get("user") != caller.user:
                raise RefusedError(403, "the token is another user's")
        return caller


def _refuse_unread(body: bytes, route: HTTPRouteHandler) -> None:
    """Or an option sent in it, such as a token's lifetime, would silently get its default."""
    reads = "body" in route.opt or "data" in route.parsed_fn_signature.parameters
    if not reads and body.strip() not in (b"", b"{}", b"null"):
        raise InvalidInputError("this route takes no body; put its options in the query")


def _decoded(segment: str | int) -> str | int:
    try:
        return unquote(segment, errors="strict") if isinstance(segment, str) else segment
    except UnicodeDecodeError:
        raise InvalidInputError("the path is not percent-encoded UTF-8") from None


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def again() -> MutableMapping[str, Any]:
        return unread.pop() if unread else await receive()

    return again
