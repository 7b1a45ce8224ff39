"""Checking a server's URL and TLS files. No error here repeats a URL, which may hold a password."""

import ssl
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from reveil.config.errors import ConfigError


def split_url(variable: str, url: str, *schemes: str) -> SplitResult:
    """The parts of the URL that a variable holds."""
    try:
        parts = urlsplit(url.strip())
        _ = parts.port
    except ValueError:  # its text quotes what stands for the port, which may be the password
        parts = None
    # A bare "/", "?" or "#" in a password makes its start the address, which errors would show.
    if (
        parts is None
        or parts.scheme not in schemes
        or not (parts.hostname or parts.scheme == "unix")
        or ("@" not in parts.netloc and "@" in parts.path + parts.query + parts.fragment)
        or parts.fragment
    ):
        raise ConfigError(
            f"{variable} is not valid; start it with {' or '.join(f'{s}://' for s in schemes[:2])} "
            "and a host, and percent-encode any punctuation in the password"
        )
    return parts


def tls_context(
    server: str, ca: Path | None, cert: Path | None, key: Path | None
) -> ssl.SSLContext | None:
    """A context that verifies the server, if any of its TLS files is set."""
    prefix = f"REVEIL_{server.upper()}"
    if key and not cert:
        raise ConfigError(f"{prefix}_KEY is set without {prefix}_CERT; set both")
    if not (ca or cert):
        return None
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError:
        raise ConfigError(f"{prefix}_CA is not a readable certificate in PEM form") from None
    try:
        if cert:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(cert, key, password="")
    except OSError:
        raise ConfigError(
            f"{prefix}_CERT and {prefix}_KEY are not a certificate and its unencrypted key "
            "in PEM form"
        ) from None
    return context
