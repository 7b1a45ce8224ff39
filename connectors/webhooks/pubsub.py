"""Pushes from Google Cloud Pub/Sub, which carry a token that Google signed."""

import asyncio
import math
import time
from typing import Any

import jwt

from reveil.config.base64url import from_text
from reveil.config.errors import InvalidInputError
from reveil.config.relay import parse_json
from reveil.config.sources import HookRequest, UnauthenticError
from reveil.connectors.calls import Calls

_ISSUERS = ("https://accounts.google.com", "accounts.google.com")
_KEEP_KEYS = 3_600
_BETWEEN_FETCHES = 10
_CLOCK_SLACK = 60


class Pushes:
    """Opens the pushes of one subscription."""

    def __init__(self, calls: Calls, keys_url: str, audience: str, service_account: str) -> None:
        self._calls, self._keys_url = calls, keys_url
        self._audience, self._service_account = audience, service_account
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()

    async def open(self, request: HookRequest) -> Any:
        """The JSON in an authentic push. The token does not cover it, so it is only a hint."""
        await self._check(request.headers.get("authorization", "").partition(" ")[2])
        try:
            data = from_text(parse_json(request.body)["message"]["data"])
        except (LookupError, TypeError, ValueError):
            raise InvalidInputError("the body is not a Pub/Sub push with base64 data") from None
        return parse_json(data)

    async def _check(self, token: str) -> None:
        if not token:
            raise UnauthenticError(
                "the push has no token; turn on the subscription's authentication"
            )
        try:
            claims = jwt.decode(
                token,
                await self._key(jwt.get_unverified_header(token).get("kid")),
                algorithms=["RS256"],
                audience=self._audience,
                issuer=_ISSUERS,
                leeway=_CLOCK_SLACK,
                options={"require": ["exp", "iat"]},
            )
        except jwt.InvalidTokenError as error:
            raise UnauthenticError(f"the push's token is not valid: {error}") from None
        # Any customer of Google's can get a token for any audience.
        if claims.get("email") != self._service_account or claims.get("email_verified") is not True:
            raise UnauthenticError("the push's token is not that of service_account=")

    async def _key(self, id: str | None) -> jwt.PyJWK:
        if self._needs_fetch(id):
            async with self._fetching:
                # With a pause, or tokens with made-up key ids would each cost a call to Google.
                if self._needs_fetch(id) and time.monotonic() - self._tried > _BETWEEN_FETCHES:
                    await self._fetch()
        if id not in self._keys:
            raise UnauthenticError("the push's token is not signed with a known key of Google's")
        return self._keys[id]

    def _needs_fetch(self, id: str | None) -> bool:
        return id not in self._keys or time.monotonic() - self._fetched > _KEEP_KEYS

    async def _fetch(self) -> None:
        self._tried = time.monotonic()
        answer = await self._calls.call("Google's key server", "GET", self._keys_url)
        self._keys = {key.key_id: key for key in jwt.PyJWKSet.from_dict(answer.json()).keys}
        self._fetched = self._tried
