"""OAuth grants: getting one for a code, and refreshing it once among all proxies."""

import asyncio
import os
import time
from base64 import b64encode
from contextlib import suppress
from urllib.parse import quote_plus

import aiohttp
import msgspec
import structlog

from reveil.actors.proxy.upstream import explained
from reveil.broker.secrets.credentials import Record, Secret, Slot
from reveil.broker.secrets.sealing import Keyring
from reveil.config.credentials import OAuth, check_secret
from reveil.config.errors import UnavailableError
from reveil.config.passes import ProxyError
from reveil.config.services import Service

log = structlog.get_logger()

REQUEST_SECONDS = 20
# Longer than a request, or a second proxy could spend the refresh token that is under way.
_LEASE_SECONDS = 30
_POLL_SECONDS = 0.05
_EARLY_SECONDS = 60
_LARGEST_REPLY = 100_000
# Each has the standard's words, then GitHub's, then Slack's.
_REVOKED = (
    "invalid_grant",
    *("bad_refresh_token", "bad_verification_code"),
    *("invalid_refresh_token", "invalid_code"),
)
_OUR_FAULT = (
    *("invalid_client", "unauthorized_client", "invalid_request", "invalid_scope"),
    "unsupported_grant_type",
    *("incorrect_client_credentials", "redirect_uri_mismatch"),
    *("invalid_client_id", "bad_client_secret", "bad_redirect_uri"),
)


class _Reply(msgspec.Struct):
    access_token: str = ""
    refresh_token: str | None = None
    expires_in: float | None = None
    error: object = None


class Provider:
    """The token endpoint of one service."""

    def __init__(
        self,
        service: Service,
        oauth: OAuth,
        client_secret: str,
        session: aiohttp.ClientSession,
        keyring: Keyring,
    ) -> None:
        self.service = service
        self.oauth = oauth
        self.client_secret = client_secret
        self._session = session
        self._keyring = keyring
        self._refreshing: dict[str, asyncio.Task[None]] = {}

    async def exchange(self, code: str, verifier: str, redirect_uri: str) -> Secret | None:
        """The grant for an authorization code; None if the provider refuses the code."""
        return await self._ask(
            grant_type="authorization_code",
            code=code,
            code_verifier=verifier,
            redirect_uri=redirect_uri,
        )

    async def refresh(self, slot: Slot, stale: Record) -> None:
        """Return once the record has been replaced, or removed because its grant is revoked."""
        if (task := self._refreshing.get(stale.revision)) is None:
            task = self._refreshing[stale.revision] = asyncio.create_task(self._once(slot, stale))
            task.add_done_callback(self._forget)
        # A caller that gives up must not take the only copy of the new refresh token with it.
        await asyncio.shield(task)

    async def finish(self) -> None:
        """Wait for the refreshes under way."""
        if self._refreshing:
            await asyncio.wait(self._refreshing.values(), timeout=_LEASE_SECONDS)

    def _forget(self, task: "asyncio.Task[None]") -> None:
        self._refreshing = {key: each for key, each in self._refreshing.items() if each is not task}
        if not task.cancelled():
            task.exception()  # its callers may all have left

    async def _once(self, slot: Slot, stale: Record) -> None:
        holder = os.urandom(8).hex()
        while not await slot.lease(stale, holder, _LEASE_SECONDS):
            if (record := await slot.read()) is None or record.revision != stale.revision:
                return
            await asyncio.sleep(_POLL_SECONDS)
        try:
            token = slot.open(stale, self._keyring).refresh_token
            if fresh := await self._ask(grant_type="refresh_token", refresh_token=token):
                await self._store(slot, fresh, stale)
            else:
                await slot.delete(only=stale)
            event = "credential.refreshed" if fresh else "credential.revoked"
            log.info(event, user=slot.user, service=slot.service)
        finally:
            await slot.release(holder)

    async def _store(self, slot: Slot, fresh: Secret, stale: Record) -> None:
        """Until Redis takes it, as when it is full: the refresh token that it holds is spent."""
        while True:
            with suppress(UnavailableError):
                await slot.write(fresh, self._keyring.public_key, over=stale)
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def _ask(self, **form: str) -> Secret | None:
        try:
            with explained(self.service):
                status, body = await self._post(form)
        except ProxyError as error:
            raise self._failure(str(error)) from None
        try:
            reply = msgspec.json.decode(body, type=_Reply, strict=False)
            if reply.error in _REVOKED:
                return None
            if reply.error in _OUR_FAULT:
                raise self._failure(f"It answered {reply.error}; check the OAuth settings.")
            access_token = check_secret(reply.access_token)
        except ValueError:
            raise self._failure(f"It answered {status} with no usable token.") from None
        lasts = reply.expires_in
        stale = None if lasts is None else time.time() + max(lasts - _EARLY_SECONDS, lasts / 2)
        return Secret(access_token, reply.refresh_token or form.get("refresh_token", ""), stale)

    async def _post(self, form: dict[str, str]) -> tuple[int, bytes]:
        oauth = self.oauth
        headers = {
            "Accept": "application/json",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        if oauth.basic:
            pair = f"{quote_plus(oauth.client_id)}:{quote_plus(self.client_secret)}"
            headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        else:
            client = {"client_id": oauth.client_id, "client_secret": self.client_secret}
            form = form | {name: value for name, value in client.items() if value}
        post = self._session.post(
            oauth.token_url, data=form, headers=headers, allow_redirects=False
        )
        async with asyncio.timeout(REQUEST_SECONDS), post as response:
            body = b""
            while len(body) < _LARGEST_REPLY and (chunk := await response.content.readany()):
                body += chunk
            return response.status, body

    def _failure(self, why: str) -> ProxyError:
        return ProxyError("no_credential", f"No token could be had for {self.service.name}. {why}")
