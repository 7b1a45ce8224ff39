"""Secrets at rest. Anyone can seal one with the public key, and only the proxy can open it."""

import os
import re
from hashlib import blake2b
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from reveil.config.base64url import from_text, to_text
from reveil.config.errors import ConfigError

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class Sealed(NamedTuple):
    """A ciphertext, and the id of the key that opens it."""

    key: str
    text: str


def new_key() -> str:
    """A key for REVEIL_PROXY_KEYS."""
    return os.urandom(32).hex()


def seal(public_key: str, data: bytes, owner: str) -> Sealed:
    """Encrypt data so that it opens only as this owner's."""
    key = X25519PublicKey.from_public_bytes(from_text(public_key))
    return Sealed(_id_of(public_key), to_text(_SUITE.encrypt(data, key, owner.encode())))


class Keyring:
    """The proxy's keys. The first seals and signs; the others still open and verify."""

    def __init__(self, keys: str | None) -> None:
        seeds = (keys or "").replace(",", " ").split()
        if not seeds or not all(re.fullmatch("[0-9a-f]{64}", seed) for seed in seeds):
            raise ConfigError(
                "set REVEIL_PROXY_KEYS to what `reveil credentials new-key` prints; "
                "put commas between several"
            )
        opening = [X25519PrivateKey.from_private_bytes(_derive(seed, b"seal")) for seed in seeds]
        public = [to_text(key.public_key().public_bytes_raw()) for key in opening]
        ids = [_id_of(key) for key in public]
        self.id, self.public_key = ids[0], public[0]
        self._opening = dict(zip(ids, opening, strict=True))
        self.signing = {
            id: Ed25519PrivateKey.from_private_bytes(_derive(seed, b"sign"))
            for id, seed in zip(ids, seeds, strict=True)
        }

    def open(self, sealed: Sealed, owner: str) -> bytes:
        """The data, if it was sealed for this owner."""
        if sealed.key not in self._opening:
            raise ConfigError(f"it is sealed with key {sealed.key}, which REVEIL_PROXY_KEYS lacks")
        try:
            key = self._opening[sealed.key]
            return _SUITE.decrypt(from_text(sealed.text), key, owner.encode())
        except (InvalidTag, ValueError):
            raise ConfigError("it is damaged, or was sealed for another user or service") from None


def _derive(seed: str, purpose: bytes) -> bytes:
    return blake2b(purpose, key=bytes.fromhex(seed), digest_size=32).digest()


def _id_of(public_key: str) -> str:
    return blake2b(public_key.encode(), digest_size=4).hexdigest()
