"""Knowing for whom a request is made."""

import re
import time
from base64 import b64decode

from reveil.broker.broker import Broker
from reveil.broker.secrets import minters
from reveil.config.passes import Pass, ProxyError, minter_of, read_token

_REMEMBERED = 10_000
_TOKEN = re.compile(r"[0-9a-f]{16}\.[\w-]+\.[\w-]+", re.ASCII)


class Tokens:
    """Checks tokens, and remembers the latest keys and results."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._keys: dict[str, str] = {}
        self._checked: dict[str, Pass] = {}

    async def check(self, header: str) -> Pass:
        """What the token in a `Proxy-Authorization` header says."""
        if (claims := self._checked.get(header)) is None:
            try:
                claims = await self._read(_token_in(header))
            except ValueError:
                why = "Proxy-Authorization holds no token that a worker of this agent made."
                raise ProxyError("bad_token", why) from None
            if len(self._checked) >= _REMEMBERED:
                self._checked.clear()
                self._keys.clear()
            self._checked[header] = claims
        if claims.expires < time.time():
            raise ProxyError("bad_token", "The token has expired: its call's time is up.")
        if claims.id and await minters.is_revoked(self._broker, claims):
            raise ProxyError("bad_token", "The token's call has ended.")
        return claims

    async def _read(self, token: str) -> Pass:
        id = minter_of(token)
        if not (key := self._keys.get(id) or await minters.public_key(self._broker, id)):
            raise ValueError
        self._keys[id] = key
        return read_token(token, key)


def _token_in(header: str) -> str:
    scheme, _, token = header.partition(" ")
    if scheme.lower() == "basic":  # as from http://any:TOKEN@proxy
        token = b64decode(token).decode().partition(":")[2]
    if not _TOKEN.fullmatch(token):
        raise ValueError
    return token
