"""Base64 as tokens, links and cursors have it: safe in a URL, and with no padding."""

from base64 import urlsafe_b64decode, urlsafe_b64encode


def to_text(data: bytes) -> str:
    """Encode."""
    return urlsafe_b64encode(data).rstrip(b"=").decode()


def from_text(text: str) -> bytes:
    """Decode, with or without padding. Raises `ValueError`."""
    return urlsafe_b64decode(text + "==")
