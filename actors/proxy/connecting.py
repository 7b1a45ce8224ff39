"""The pages by which a user connects an OAuth service."""

import re
import secrets
from hashlib import sha256
from html import escape

import structlog
from aiohttp import web
from yarl import URL

from reveil.actors.proxy.oauth import Provider
from reveil.actors.proxy.vault import Vault
from reveil.broker.broker import Broker
from reveil.broker.secrets import invitations
from reveil.broker.secrets.credentials import Slot
from reveil.config.base64url import to_text
from reveil.config.passes import ProxyError

log = structlog.get_logger()

CALLBACK = "/connect/callback"
_VISIT_SECONDS = 900
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
}
_AGAIN = "Nothing was connected. Open the link again."


class Connecting:
    """A link shows whom it connects, and only a POST goes on: mail scanners follow links."""

    def __init__(self, broker: Broker, vault: Vault) -> None:
        self._broker = broker
        self._vault = vault
        self._callback = vault.public_url + CALLBACK

    async def serve(self, request: web.BaseRequest) -> web.Response:
        """Answer a request for a path under /connect/."""
        returning = request.path == CALLBACK
        code = request.path.removeprefix("/connect/")
        id = request.query.get("state", "")[:32] if returning else invitations.id_of(code)
        found = re.fullmatch("[0-9a-f]{32}", id) and await invitations.find(self._broker, id)
        if not found or not (provider := self._vault.providers.get(found.service)):
            return _page(404, "This link has been used, or has expired. Ask for a new one.")
        if returning and request.method == "GET":
            return await self._finish(request, id, provider, found.user)
        # Another site's form must not skip the page that says whose agent gets the access.
        is_own = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
        if request.method == "POST" and is_own and not returning:
            return await self._begin(id, provider)
        return _page(
            200,
            f"Let {self._broker.agent} use your {found.service} account for {found.user}? "
            f"Go on only if you are {found.user}.",
            '<form method="post"><button>Connect</button></form>',
        )

    async def _begin(self, id: str, provider: Provider) -> web.Response:
        """The verifier stays in a cookie, so only this browser can finish."""
        oauth, verifier = provider.oauth, secrets.token_urlsafe(48)
        await invitations.begin(self._broker, id, _challenge(verifier))
        query = {
            **oauth.parameters,
            **({"scope": " ".join(oauth.scopes)} if oauth.scopes else {}),
            "response_type": "code",
            "client_id": oauth.client_id,
            "redirect_uri": self._callback,
            "state": _state(id, verifier),
            "code_challenge": _challenge(verifier),
            "code_challenge_method": "S256",
        }
        there = str(URL(oauth.authorize_url).update_query(query))
        response = web.Response(status=303, headers={**_HEADERS, "Location": there})
        response.set_cookie(
            f"reveil-{id}",
            verifier,
            max_age=_VISIT_SECONDS,
            path=URL(self._callback).path,
            secure=self._callback.startswith("https:"),
            httponly=True,
            samesite="Lax",
        )
        return response

    async def _finish(
        self, request: web.BaseRequest, id: str, provider: Provider, user: str
    ) -> web.Response:
        verifier, service = request.cookies.get(f"reveil-{id}", ""), provider.service.name
        if request.query["state"] != _state(id, verifier) or not await invitations.come_back(
            self._broker, id, _challenge(verifier)
        ):
            return _page(400, f"This visit is over, or began in another browser. {_AGAIN}")
        try:
            code = request.query.get("code")
            grant = await provider.exchange(code, verifier, self._callback) if code else None
        except ProxyError as error:
            log.warning("credential.not_connected", user=user, service=service, why=str(error))
            return _page(502, f"{service} gave no token. {_AGAIN}")
        if grant is None:
            return _page(400, f"{service} did not give access. {_AGAIN}")
        await Slot(self._broker, user, service).write(grant, self._vault.keyring.public_key)
        await invitations.end(self._broker, id)
        log.info("credential.connected", user=user, service=service)
        return _page(200, f"{service} is connected. You can close this page.")


def _challenge(verifier: str) -> str:
    return to_text(sha256(verifier.encode(errors="replace")).digest())


def _state(id: str, verifier: str) -> str:
    return id + invitations.id_of(f"state {verifier}")


def _page(status: int, text: str, form: str = "") -> web.Response:
    head = '<!doctype html><meta name=viewport content="width=device-width"><title>Connect</title>'
    body = f"{head}<p>{escape(text)}</p>{form}"
    return web.Response(status=status, text=body, content_type="text/html", headers=_HEADERS)
