"""How a process proves itself to NATS, and NATS to it."""

from pathlib import Path
from urllib.parse import unquote

from faststream.nats.security import NatsCredentials, NatsSecurity, NatsToken, NatsUserPassword

from reveil.broker.servers.urls import split_url, tls_context
from reveil.config.errors import ConfigError
from reveil.config.extras import require_extra
from reveil.config.settings import Settings

_SCHEMES = ("nats", "tls", "ws", "wss")


def servers_and_security(urls: str, settings: Settings) -> tuple[list[str], NatsSecurity]:
    """The addresses in a list of URLs, and what to log in with."""
    servers = [
        split_url("REVEIL_NATS_URL", url if "://" in url else f"nats://{url}", *_SCHEMES)
        for url in map(str.strip, urls.split(","))
    ]
    tls = tls_context("NATS", settings.nats_ca, settings.nats_cert, settings.nats_key)
    logins = {(server.username, server.password) for server in servers if server.username}
    # A login left in a URL would not be used for the members that the cluster itself names.
    addresses = [f"{server.scheme}://{server.netloc.rpartition('@')[2]}" for server in servers]
    if settings.nats_credentials:
        if logins:
            raise ConfigError("set REVEIL_NATS_CREDENTIALS or a login in REVEIL_NATS_URL, not both")
        _check_credentials(settings.nats_credentials)
        return addresses, NatsCredentials.from_file(settings.nats_credentials, ssl_context=tls)
    if len(logins) != 1:
        return [server.geturl() for server in servers], NatsSecurity(ssl_context=tls)
    user, password = logins.pop()
    if not password:
        return addresses, NatsToken(unquote(user), ssl_context=tls)
    return addresses, NatsUserPassword(unquote(user), unquote(password), ssl_context=tls)


def _check_credentials(file: Path) -> None:
    require_extra("nkeys", "nkeys", "REVEIL_NATS_CREDENTIALS")
    try:
        text = file.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read REVEIL_NATS_CREDENTIALS: {error.strerror}") from None
    if b"BEGIN NATS USER JWT" not in text or b"BEGIN USER NKEY SEED" not in text:
        raise ConfigError("REVEIL_NATS_CREDENTIALS must name a .creds file, with a JWT and a seed")
