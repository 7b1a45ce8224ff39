"""The HTTP server: checks a request, asks the script, and answers."""

import asyncio
import inspect
import os
import time
from collections.abc import Awaitable, Callable
from typing import Self

import msgspec
from aiohttp import web

from reveil.testing.messages import rules, shapes, stream
from reveil.testing.messages.binding import Binding
from reveil.testing.messages.cache import PromptCache
from reveil.testing.messages.faults import ApiError, BrokenStream, Refused
from reveil.testing.messages.output import generate
from reveil.testing.replies import Json

Script = Callable[[Json], Json | Awaitable[Json]]

MAX_REQUEST_BYTES = 32_000_000


class MessagesServer:
    """A local Messages API that answers from a script, and refuses what the real one refuses.

        async with MessagesServer(lambda request: say("Hello")) as server:
            client = AsyncAnthropic(base_url=server.url, api_key="test")

    Token counts are simulated: about 4 bytes of content a token, 1,600 for an image and 3,000 for
    a PDF. The prompt cache follows the API's rules on those counts.

    Args:
        script: Turns a request into a response (see `reveil.testing.replies`), or raises
            `ApiError` or `BrokenStream`. Any other exception is a 500, and the first is raised
            again when the server closes. It runs on the event loop: for a time-out, make it
            async and await `asyncio.sleep`.
        port: The port on 127.0.0.1; by default a free one.
        context_window: The longest prompt, in tokens.
        api_key: If given, any other key gets 401.
        now: The clock, in seconds, by which cache entries expire.
        thinking: Whether each reply starts with a signed thinking block.
        record: Whether to keep `requests`.

    Attributes:
        requests: The requests that reached the script.
        refused: Why each request that broke a rule got its 400.
        usages: The usage of each reply that began, broken streams included.
    """

    def __init__(
        self,
        script: Script,
        *,
        port: int = 0,
        context_window: int = 1_000_000,
        api_key: str | None = None,
        now: Callable[[], float] = time.time,
        thinking: bool = True,
        record: bool = True,
    ) -> None:
        self.script = script
        self.requests: list[Json] = []
        self.refused: list[str] = []
        self.usages: list[Json] = []
        self._port = port
        self._context_window = context_window
        self._api_key = api_key
        self._thinking = thinking
        self._record = record
        self._binding = Binding()
        self._cache = PromptCache(now)
        self._failure: BaseException | None = None

    @property
    def url(self) -> str:
        """The base URL, for `ANTHROPIC_BASE_URL`."""
        return f"http://127.0.0.1:{self._port}"

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        # A sleeping script ends with its client or the server. A time-out of 0 would wait forever.
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=4096).start()
        self._port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        try:
            return await self._answer(http, await self._receive(http))
        except ApiError as error:
            if isinstance(error, Refused):
                self.refused.append(error.message)
            return _error_response(error)
        except (asyncio.CancelledError, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # pytest.fail raises no Exception
            if self._failure is None:
                self._failure = error
            return _error_response(ApiError(500, f"The script failed: {error!r}"))

    async def _receive(self, http: web.Request) -> Json:
        if (http.method, http.path) != ("POST", "/v1/messages"):
            raise ApiError(404, "Only POST /v1/messages is served")
        bearer = http.headers.get("authorization", "").removeprefix("Bearer ")
        if self._api_key is not None and http.headers.get("x-api-key", bearer) != self._api_key:
            raise ApiError(401, "invalid x-api-key")
        try:
            request = shapes.parse(await http.read())
        except web.HTTPRequestEntityTooLarge:
            raise ApiError(413, "Request exceeds the maximum size") from None
        except ConnectionError:  # a client that dies in mid-request is no failure of the script
            raise ApiError(400, "The request ended early") from None
        rules.check(request, ",".join(http.headers.getall("anthropic-beta", ())))
        rules.check_images(request, self._context_window)
        return request

    async def _answer(self, http: web.Request, request: Json) -> web.StreamResponse:
        prompt, dropped = self._binding.read(request)
        if (size := prompt[-1].tokens) > self._context_window:
            raise Refused(f"prompt is too long: {size} tokens > {self._context_window} maximum")
        lookup = self._cache.look_up(request, prompt)
        if self._record:
            self.requests.append(request)

        response, broken = await self._ask_script(request)
        output = generate(request, response, think=self._thinking)
        self._cache.write(lookup)
        paused = output.stop_reason == "pause_turn"
        usage = response.get("usage") or {**lookup.usage, "output_tokens": output.tokens}
        message = {
            "id": f"msg_{os.urandom(12).hex()}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "stop_sequence": None,
            **response,
            "content": self._binding.sign(prompt[-1], output.content, paused=paused),
            "stop_reason": output.stop_reason,
            "usage": {"input_tokens": 0, "output_tokens": 0, **usage},
        }
        if dropped:
            message["input_transformations"] = [
                {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"}
                for path in dropped
            ]
        self.usages.append(message["usage"])
        if request.get("stream"):
            return await _send_events(http, stream.events_of(message, output.partial_json), broken)
        return await _send_message(http, message, broken)

    async def _ask_script(self, request: Json) -> tuple[Json, BrokenStream | None]:
        try:
            response = self.script(request)
            return (await response if inspect.isawaitable(response) else response), None
        except BrokenStream as broken:
            return broken.response, broken


async def _send_events(
    http: web.Request, events: list[Json], broken: BrokenStream | None
) -> web.StreamResponse:
    if broken:
        events = stream.before_break(events, broken)
        if broken.how == "error":
            events.append(ApiError(529).body())
    return await _send(http, stream.encode(events), "text/event-stream", broken)


async def _send_message(
    http: web.Request, message: Json, broken: BrokenStream | None
) -> web.StreamResponse:
    body = msgspec.json.encode(message)
    if broken:
        if broken.how == "error":
            raise ApiError(529)
        body = body[: len(body) // 2]
    return await _send(http, body, "application/json", broken)


async def _send(
    http: web.Request, body: bytes, content_type: str, broken: BrokenStream | None
) -> web.StreamResponse:
    headers = {"content-type": content_type, "request-id": _request_id()}
    if broken is None or broken.how != "close":
        return web.Response(body=body, headers=headers)
    response = web.StreamResponse(headers=headers)
    if (transport := http.transport) is not None and not transport.is_closing():
        await response.prepare(http)
        await response.write(body)
        transport.close()
    return response


def _error_response(error: ApiError) -> web.Response:
    headers = {"content-type": "application/json", "request-id": _request_id()}
    if error.retry_after is not None:
        headers["retry-after"] = f"{error.retry_after:g}"
    body = msgspec.json.encode({**error.body(), "request_id": headers["request-id"]})
    return web.Response(status=error.status, body=body, headers=headers)


def _request_id() -> str:
    return f"req_{os.urandom(12).hex()}"
