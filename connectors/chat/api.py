"""A chat service's HTTP API, whose answers are JSON objects with `ok`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from yarl import URL

from reveil.config.errors import GiveUpError, InvalidInputError, PostponeError, RetryError
from reveil.config.relay import parse_json
from reveil.connectors.calls import Answer, Calls
from reveil.connectors.pauses import retry_after

# Longer than a long poll.
_SECONDS = 45


class Answered(NamedTuple):
    """A service's own answer."""

    status: int
    body: dict[str, Any]


class Api(Calls):
    """The methods under one URL."""

    def __init__(self, service: str, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(_SECONDS)
        self._service = service
        self._url = url
        self._credentials = headers
        self._headers = {"content-type": "application/json; charset=utf-8", **headers}

    async def post(self, method: str, fields: Mapping[str, Any]) -> Answered:
        """Raises `PostponeError` if the service is away, or asks for a pause."""
        url, data = f"{self._url}/{method}", msgspec.json.encode(fields)
        try:
            answer = await self.call(self._service, "POST", url, data=data, headers=self._headers)
        except RetryError as error:  # an outage must not use up a message's tries
            raise PostponeError(str(error)) from None
        body = _object_in(answer.body)
        if answer.status == 429:
            stated = retry_after(str(body.get("parameters", {}).get("retry_after")))
            raise PostponeError(f"{self._service} asks for a pause", seconds=stated or answer.pause)
        # A proxy's page of refusal says nothing about this message.
        if answer.status >= 500 or "ok" not in body:
            cause = f"{self._service} answered with the status {answer.status}"
            raise PostponeError(cause, seconds=answer.pause)
        return Answered(answer.status, body)

    async def get(self, url: str) -> Answer:
        """A file of the service's. The token goes with the call, so any other host is refused."""
        own = URL(self._url)
        with suppress(ValueError):
            there = URL(url)
            within = f".{there.host}".endswith(f".{own.host}")
            if within and (there.scheme, there.port) == (own.scheme, own.port):
                return await self.call(self._service, "GET", url, headers=self._credentials)
        raise GiveUpError(f"it is not kept at {self._service}")


def _object_in(content: bytes) -> dict[str, Any]:
    try:
        body = parse_json(content)
    except InvalidInputError:
        return {}
    return body if isinstance(body, dict) else {}
