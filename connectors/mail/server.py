"""What reaching an IMAP server and an SMTP server have in common."""

import ssl
from typing import Literal, get_args

from reveil.config.errors import ConfigError
from reveil.config.extras import require_extra

Tls = Literal["implicit", "starttls", "none"]


def check_server(owner: str, module: str, host: str | None, tls: Tls) -> str:
    """Refuse a server that cannot be used, and return its host."""
    require_extra("mail", module, owner)
    if not host:
        raise ConfigError(f"{owner} has no host; pass host=, and check that it is set")
    if tls not in get_args(Tls):
        raise ConfigError(f'{owner}: tls={tls!r} must be "implicit", "starttls" or "none"')
    return host


def verifying(context: ssl.SSLContext | None) -> ssl.SSLContext:
    """Left to itself, imaplib would accept any certificate."""
    return context or ssl.create_default_context()
