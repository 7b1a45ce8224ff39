"""Claude, through the Anthropic SDK: one streamed call, and what each failure means."""

import re
from collections.abc import AsyncIterator
from copy import copy
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, Self

import msgspec
from msgspec.structs import replace

from reveil.config.errors import ConfigError, GiveUpError, PostponeError, RetryError, ReveilError
from reveil.config.seams import (
    AccountError,
    CutOffError,
    Prompt,
    Response,
    TextListener,
    TooLongError,
)
from reveil.connectors.assembly import Assembly, whole_characters
from reveil.connectors.pauses import retry_after

if TYPE_CHECKING:
    import anthropic

_IDLE_SECONDS = 120
_ACCOUNT_PAUSE = 30
_ACCOUNT_FAULTS = (401, 402, 403, 404)
_BUSY = (
    "overloaded_error",
    "rate_limit_error",
    "throttlingException",
    "serviceUnavailableException",
)
_TOO_LONG = re.compile(r"(prompt|Input) is too long|exceeds? .*context")
_OPERATORS_FAULT = re.compile(
    "You have reached your specified|Your credit balance is too low"
    "|The provided model identifier is invalid|Invocation of model ID"
)


class Claude:
    """A Claude model. `Agent(model="claude-…")` makes one with the default client.

    Args:
        name: The model's id.
        client: An async SDK client of your own, such as `AsyncAnthropicBedrock`.
    """

    def __init__(self, name: str, client: Any = None) -> None:
        self._given = client
        self._id = name

    @property
    def name(self) -> str:
        """The id; on Vertex `vertex/<region>/<id>`, since price and limits go by the region."""
        if self._given is None:
            return self._id
        import anthropic

        on_vertex = isinstance(self._given, anthropic.AsyncAnthropicVertex)
        return f"vertex/{self._given.region}/{self._id}" if on_vertex else self._id

    async def __aenter__(self) -> Self:
        # The SDK takes most of a second to import, which an agent with another model never needs.
        import anthropic
        import httpx2

        if self._given and not iscoroutinefunction(getattr(self._given, "post", None)):
            raise ConfigError("Claude needs an async client, such as AsyncAnthropicBedrock")
        client = self._given or anthropic.AsyncAnthropic(
            http_client=anthropic.DefaultAioHttpClient(
                limits=httpx2.Limits(max_connections=100_000, max_keepalive_connections=1_000)
            )
        )
        if not (self._given or client.api_key or client.auth_token or client.credentials):
            await client.close()
            raise ConfigError("no API key for Claude; set ANTHROPIC_API_KEY")
        # A retry inside the SDK would hold a worker, and be billed with no reservation.
        self._client: Any = client.with_options(
            max_retries=0, timeout=httpx2.Timeout(_IDLE_SECONDS, connect=10)
        )
        self._takes_bytes = type(client) is anthropic.AsyncAnthropic
        self._sdk = anthropic
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._given is None:
            await self._client.close()

    def named(self, name: str) -> Self:
        """Another model on this one's open client."""
        other = copy(self)
        other._id = name
        return other

    async def reply(self, prompt: Prompt) -> Response:
        """One call of the Messages API."""
        return await self.stream(prompt, None)

    async def stream(self, prompt: Prompt, hear: TextListener | None) -> Response:
        """One call, whose text is given to `hear` as it comes."""
        payload = self._payload(replace(prompt, model=self._id, stream=True))
        try:
            stream = await self._client.post(
                "/v1/messages",
                cast_to=object,
                stream=True,
                stream_cls=self._sdk.AsyncStream[object],
                **payload,
            )
        except self._sdk.APITimeoutError as error:
            raise CutOffError("the model did not answer in time") from error
        except self._sdk.APIConnectionError as error:
            raise PostponeError("the model cannot be reached") from error
        except self._sdk.APIStatusError as error:
            raise _meaning(error) from error
        except Exception as error:
            if self._takes_bytes:
                raise
            # The cloud's own library found no credentials. Its text may quote them.
            cause = f"the client could not sign in to the cloud: {type(error).__name__}"
            raise AccountError(cause, seconds=_ACCOUNT_PAUSE) from error
        assembly, began = Assembly(), False
        try:
            async for event in _events(stream):
                began = began or event["type"] != "message_start"
                assembly.add(event)
                if hear and (text := event.get("delta", {}).get("text")):
                    await hear(whole_characters(text))
        except Exception as error:
            cause = getattr(error, "type", None) or type(error).__name__
            if not began and cause in _BUSY:  # it can say so after it has answered 200
                raise PostponeError(f"the model is busy: {cause}") from error
            raise CutOffError(f"the model's stream broke: {cause}") from error
        return assembly.response(prompt)

    def _payload(self, prompt: Prompt) -> dict[str, Any]:
        encoded = msgspec.json.encode(prompt)
        if self._takes_bytes:
            return {"content": encoded}
        # Bedrock and Vertex rewrite the request, so they need it as a dict. They refuse
        # `cache_control` at its top, so that goes on the block which it stands for.
        body = msgspec.json.decode(encoded)
        if control := body.pop("cache_control", None):
            last = body["messages"][-1]
            if isinstance(last["content"], str):
                last["content"] = [{"type": "text", "text": last["content"]}]
            cacheable = [each for each in last["content"] if not each["type"].endswith("thinking")]
            cacheable[-1]["cache_control"] = control
        return {"body": body}


def _events(stream: Any) -> AsyncIterator[dict[str, Any]]:
    """The stream's events. A response in one piece is a single event, of the type "message"."""

    async def in_one_piece() -> AsyncIterator[dict[str, Any]]:
        if (await stream.response.aread()).lstrip().startswith(b"{"):
            answer = stream.response.json()
            yield {"type": "message" if "content" in answer else "error"} | answer
        else:
            async for event in stream:
                yield event

    is_json = stream.response.headers.get("content-type", "").startswith("application/json")
    return in_one_piece() if is_json else stream


def _message(body: object) -> str:
    """An error's words. Bedrock has them at the top, and Vertex may put a list around them."""
    match body:
        case {"message": str(message)} | {"Message": str(message)}:
            return message
        case {"error": inner} | [inner, *_]:
            return _message(inner)
    return ""


def _meaning(error: "anthropic.APIStatusError") -> ReveilError:
    status, message = error.status_code, _message(error.body)
    cause = f"the model answered {status}: {message}"[:300]
    # A bad key or a spend cap is the operator's to mend, and no fault of the event.
    capped = error.error_code == "enforced_spend_limit_reached"
    if status in _ACCOUNT_FAULTS or capped or _OPERATORS_FAULT.match(message):
        return AccountError(cause, seconds=_ACCOUNT_PAUSE)
    if status == 413 or (status == 400 and _TOO_LONG.search(message)):
        window = re.search(r"> (\d+) maximum", message)
        return TooLongError(cause, int(window[1]) if window else 0)
    if status in (429, 502, 503, 529):
        seconds = retry_after(error.response.headers.get("retry-after", ""), most=3600)
        return PostponeError(cause, seconds=seconds)
    return RetryError(cause) if status in (408, 409, 424) or status >= 500 else GiveUpError(cause)
