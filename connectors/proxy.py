"""A worker's side of the proxy: HTTP clients that take real URLs, and hold no credential."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property

import httpx2
from msgspec.structs import replace

from reveil.config.errors import ConfigError
from reveil.config.passes import (
    REFUSAL_HEADER,
    UNANSWERED,
    Minter,
    Pass,
    ProxyError,
    UnansweredError,
)
from reveil.config.services import SAFE_METHODS

# The proxy keeps each service's own time limit, and the worker the tool's.
_TIMEOUT = httpx2.Timeout(None, connect=10)
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
_REDIRECTED = "reveil.redirected"


class ProxyClient:
    """A worker's connections to the proxy, and the key with which it signs tokens."""

    def __init__(self, url: str) -> None:
        try:
            self.address = httpx2.URL(url)
        except httpx2.InvalidURL:
            self.address = httpx2.URL()
        if self.address.scheme not in ("http", "https") or not self.address.host:
            raise ConfigError("REVEIL_PROXY_URL must be http(s)://host:port")
        self.minter = Minter()
        tls = httpx2.create_ssl_context()
        self.pool = httpx2.AsyncHTTPTransport(verify=tls, limits=_LIMITS)
        self.sync_pool = httpx2.HTTPTransport(verify=tls, limits=_LIMITS)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Close the connections when the block ends."""
        try:
            yield
        finally:
            await self.pool.aclose()
            await asyncio.to_thread(self.sync_pool.close)


class Access:
    """One call's way to the proxy. Nothing is made until it is used."""

    def __init__(self, client: ProxyClient, claims: Pass) -> None:
        self.client = client
        self._claims = claims
        self._handed_out: Pass | None = None
        self.has_ended = False

    def end(self) -> Pass | None:
        """The call is over, so its clients send no more. Returns the token to revoke, if any."""
        self.has_ended = True
        return self._handed_out

    @property
    def url(self) -> str:
        """Where the proxy listens."""
        return str(self.client.address)

    @cached_property
    def token(self) -> str:
        """For `Proxy-Authorization`, after "Bearer " or as the password of Basic."""
        self.check_open()
        self._handed_out = replace(self._claims, id=os.urandom(8).hex())
        return self.client.minter.mint(self._handed_out)

    @cached_property
    def own_token(self) -> str:
        """That of the call's own clients, which never leaves them and so needs no revoking."""
        return self.client.minter.mint(self._claims)

    def check_open(self) -> None:
        """A thread that outlives its call must change nothing after the model has moved on."""
        if self.has_ended:
            raise ProxyError("bad_token", "Its call has ended, so the request was not sent.")

    @property
    def http(self) -> httpx2.AsyncClient:
        """The call's own client, so its cookies and headers reach no other."""
        if self._http.is_closed:  # by the tool's `async with`
            del self._http
        return self._http

    @property
    def sync_http(self) -> httpx2.Client:
        """The same, for a thread."""
        if self._sync_http.is_closed:
            del self._sync_http
        return self._sync_http

    @cached_property
    def _http(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            transport=Transport(self), timeout=_TIMEOUT, follow_redirects=True, trust_env=False
        )

    @cached_property
    def _sync_http(self) -> httpx2.Client:
        return httpx2.Client(
            transport=Transport(self), timeout=_TIMEOUT, follow_redirects=True, trust_env=False
        )


class Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """Sends each request to the proxy in absolute form, where httpx2 would open a tunnel."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        with _explained(request):
            response = self._access.client.sync_pool.handle_request(self._addressed(request))
            if REFUSAL_HEADER in response.headers:
                response.read()
        return _accepted(request, response)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        with _explained(request):
            response = await self._access.client.pool.handle_async_request(self._addressed(request))
            if REFUSAL_HEADER in response.headers:
                await response.aread()
        return _accepted(request, response)

    def _addressed(self, request: httpx2.Request) -> httpx2.Request:
        # An MCP client closes its session just after the call.
        if not (request.method == "DELETE" and "mcp-session-id" in request.headers):
            self._access.check_open()
        url = request.url
        target = b"%s://%s%s" % (url.raw_scheme, url.netloc, url.raw_path)
        return httpx2.Request(
            request.method,
            self._access.client.address,
            headers=[
                *request.headers.raw,
                (b"Proxy-Authorization", f"Bearer {self._access.own_token}".encode()),
            ],
            stream=request.stream,
            extensions={**request.extensions, "target": target},
        )


@contextmanager
def _explained(request: httpx2.Request) -> Iterator[None]:
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        raise _failure(request, "no_proxy", "The proxy cannot be reached.") from None
    except (httpx2.NetworkError, httpx2.RemoteProtocolError):
        raise _failure(request, UNANSWERED, "The connection to the proxy broke.") from None


def _accepted(request: httpx2.Request, response: httpx2.Response) -> httpx2.Response:
    if code := response.headers.get(REFUSAL_HEADER):
        raise _failure(request, code, response.text.strip() or f"The proxy refused: {code}.")
    if response.has_redirect_location:  # httpx2 hands extensions on to the next request
        request.extensions.setdefault(_REDIRECTED, request.method)
    return response


def _failure(request: httpx2.Request, code: str, why: str) -> ProxyError:
    """A change that the service may have made must not look refused, or it would be made again."""
    if first := request.extensions.get(_REDIRECTED):
        why = f"The service answered with a redirect, which was not followed. {why}"
    sent = first or (request.method if code == UNANSWERED else "GET")
    return (ProxyError if sent in SAFE_METHODS else UnansweredError)(code, why)
