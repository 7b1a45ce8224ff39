"""The services that tools may call through the proxy, and what each tier may ask of them."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from ipaddress import ip_network
from pathlib import Path
from typing import get_args

from reveil.config.credentials import (
    BEARER,
    Credential,
    FromEnv,
    OAuth,
    Placement,
    Stored,
)
from reveil.config.errors import ConfigError, InvalidInputError
from reveil.config.names import check_name
from reveil.config.tools import Tier
from reveil.config.urls import INNER_SLASH, parse_url

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_METHODS = (*SAFE_METHODS, "POST", "PUT", "PATCH", "DELETE", "PROPFIND", "REPORT")
_WILDCARDS = {"**": ".*", "*": "[^/]+", "{user}": "(?P<user>[^/]+)"}


@dataclass(frozen=True)
class Rule:
    """Allows a method on some paths. Of several rules that match, the highest tier holds.

    Args:
        method: "GET" also allows HEAD.
        path: `*` stands for text within one segment, `**` for any, and `{user}` for a segment that
            is the calling user's id. A request with `%2F` must fit whether that is read as a
            slash or as text, so it needs `**`, or `%2F` in its place.
        tier: The lowest tier of tool that may call. By default "read" for GET, HEAD and OPTIONS,
            and "write" for the rest.
    """

    method: str
    path: str
    _: KW_ONLY
    tier: Tier | None = None

    def __post_init__(self) -> None:
        if self.method not in _METHODS:
            raise ConfigError(f"{self}: the method must be one of {', '.join(_METHODS)}")
        if not re.fullmatch(r"/[^?#{}]*((?<=/)\{user\}(/[^?#{}]*)?)?", self.path):
            raise ConfigError(
                f"{self}: a path starts with /, has no query, and may have *, ** and one /{{user}}"
            )
        if self.tier not in (None, *get_args(Tier)):
            raise ConfigError(f'{self}: the tier is "read", "write" or "irreversible"')

    @property
    def needs(self) -> Tier:
        """The lowest tier that may call."""
        return self.tier or ("read" if self.method in SAFE_METHODS else "write")

    def allows(self, method: str, path: str, user: str) -> bool:
        """Whether a request, with its path decoded, is exactly what the rule names."""
        found = map(re.fullmatch, self._exact, _readings(path))
        return self._is_for(method) and all(
            each and each.groupdict().get("user", user) == user for each in found
        )

    def resembles(self, method: str, path: str) -> bool:
        """Whether a lenient server could take a request for one that the rule names."""
        return self._is_for(method) and any(
            pattern.fullmatch(each) for pattern in self._lenient for each in _readings(path)
        )

    def _is_for(self, method: str) -> bool:
        return method == self.method or (method, self.method) == ("HEAD", "GET")

    @cached_property
    def _paths(self) -> tuple[str, str]:
        return _readings(re.sub("%2[fF]", INNER_SLASH, self.path))

    @cached_property
    def _exact(self) -> list[re.Pattern[str]]:
        return [re.compile(_pattern(path)) for path in self._paths]

    @cached_property
    def _lenient(self) -> list[re.Pattern[str]]:
        tail = r"(\.\w*)?[/ ]*"
        return [re.compile(_pattern(path.rstrip("/")) + tail, re.I) for path in set(self._paths)]


@dataclass(frozen=True, eq=False)
class Service:
    """An HTTP service, for `Agent(services=[…])`.

    Args:
        name: Names its stored credentials.
        url: Its scheme, host and port.
        allow: What may be asked of it. All else is refused.
        credential: `Stored()`, `FromEnv(…)`, `OAuth(…)`, or a function of the user's id.
        send_as: `Header(…)`, `Basic(…)` or `Query(…)`; by default as a bearer token.
        identity: Also send a signed `Reveil-Identity` header that names the user and the run.
        networks: The addresses that are not public at which it may be, such as "10.0.0.0/8".
        ca: The certificates to trust for it, in place of the system's.
        seconds: The time limit of a request with its whole reply.
        max_bytes: The largest body each way; a reply's counts once it is decompressed.
    """

    name: str
    url: str
    _: KW_ONLY
    allow: Sequence[Rule]
    credential: Credential | None = field(default=None, repr=False)
    send_as: Placement = BEARER
    identity: bool = False
    networks: Sequence[str] = ()
    ca: Path | str | None = None
    seconds: float = 120
    max_bytes: int = 100_000_000

    def __post_init__(self) -> None:
        try:
            check_name("service", self.name)
            self._check_urls()
            self._check_the_rest()
        except ValueError as error:
            raise ConfigError(f'service "{self.name}": {error}') from None

    @cached_property
    def origin(self) -> str:
        """Its URL in the one form by which requests are compared."""
        return parse_url(self.url).origin

    def _check_urls(self) -> None:
        own = parse_url(self.url)
        if own.path != "/" or own.query:
            raise InvalidInputError(f"use the URL {own.origin}, and put paths in its rules")
        urls = [own]
        if isinstance(self.credential, OAuth):
            urls += map(parse_url, (self.credential.authorize_url, self.credential.token_url))
        has_secret = self.credential or self.identity
        if has_secret and not self.networks and any(url.scheme == "http" for url in urls):
            raise InvalidInputError(
                "its secret would cross the internet unencrypted; use https://, or list its "
                "private addresses in networks="
            )

    def _check_the_rest(self) -> None:
        if isinstance(self.networks, str):
            raise InvalidInputError(f"pass networks=[{self.networks!r}], a list")
        for network in self.networks:
            ip_network(network)
        rules = self.allow if isinstance(self.allow, Sequence) else ()
        if not rules or not all(isinstance(rule, Rule) for rule in rules):
            raise InvalidInputError('allow= takes a list such as [Rule("GET", "/v1/**")]')
        is_lookup = callable(self.credential) and not isinstance(self.credential, type)
        if not (is_lookup or isinstance(self.credential, Stored | FromEnv | OAuth | None)):
            raise InvalidInputError(
                'credential= takes Stored(), FromEnv("VARIABLE"), OAuth(…) or a function, and '
                "never the secret itself"
            )
        if not isinstance(self.send_as, Placement):
            raise InvalidInputError("send_as= takes Header(…), Basic(…) or Query(…)")
        if not (self.seconds > 0 and self.max_bytes > 0):
            raise InvalidInputError("seconds and max_bytes must be above 0")


def _readings(path: str) -> tuple[str, str]:
    return path, path.replace(INNER_SLASH, "/")


def _pattern(path: str) -> str:
    parts = re.split(r"(\*\*|\*|\{user\})", path)
    return "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
