"""Email as a channel, over SMTP."""

import re
import ssl
from email.headerregistry import Address
from email.utils import parseaddr

from reveil.config.channel import Channel, Sendable
from reveil.config.errors import ConfigError, GiveUpError, PostponeError, RetryError, ReveilError
from reveil.config.limits import Rate
from reveil.config.seams import AccountError
from reveil.config.sources import HookRequest, HookResponse, Inlet, Webhook
from reveil.connectors.calls import check_url
from reveil.connectors.mail.confirmation import Confirmation
from reveil.connectors.mail.server import Tls, check_server, verifying
from reveil.connectors.mail.writing import plain_address, write_mail
from reveil.connectors.webhooks.signatures import Secret, Secrets

_PORTS = {"starttls": 587, "implicit": 465, "none": 25}
_TIMEOUT = 20
_CLOSING, _LOG_IN_FIRST, _TOO_LARGE = 421, 530, 552
_LOGIN_IS_DOWN = 454
# Gmail's word for the sender's daily limit. It has a code of 550, and still passes.
_QUOTA = re.compile(r"\b5\.4\.5\b")
_RATE = Rate(5)


class Smtp(Channel, Webhook):
    """Sends mail to the address in the user's profile, and serves the page that answers requests.

    Args:
        host: The SMTP server.
        sender: Such as "Assistant <assistant@example.com>".
        url: Where people's browsers reach the gateway.
        secret: Signs the links. Of several, the first signs and all are accepted.
        username: The account, if the server wants one.
        password: Its password.
        port: By default 587, 465 or 25, according to `tls`.
        tls: "starttls", "implicit" or "none".
        tls_context: For a private certificate authority.
        rate: The server's limit. Each mail opens a connection.
        user_rate: The limit for each user.
        name: The channel's name, and its key in a profile's `addresses`.
    """

    methods = ("GET", "HEAD", "POST")
    needs_address = True

    def __init__(
        self,
        *,
        host: str | None,
        sender: str,
        url: str | None,
        secret: Secret,
        username: str | None = None,
        password: str | None = None,
        port: int | None = None,
        tls: Tls = "starttls",
        tls_context: ssl.SSLContext | None = None,
        rate: Rate | None = _RATE,
        user_rate: Rate | None = None,
        name: str = "email",
    ) -> None:
        owner = f'the channel "{name}"'
        self.name, self.rate, self.user_rate = name, rate, user_rate
        self._host = check_server(owner, "aiosmtplib", host, tls)
        self._port, self._tls, self._context = port or _PORTS[tls], tls, verifying(tls_context)
        if bool(username) != bool(password):
            raise ConfigError(f"{owner} has a username or a password, not both; check each is set")
        self._username, self._password = username or None, password or None
        display_name, given = parseaddr(sender or "")
        if not (address := plain_address(given)) or not sender.isprintable():
            raise ConfigError(f'{owner}: sender={sender!r} must be like "Name <me@example.com>"')
        self._sender = Address(display_name, addr_spec=address)
        self._page = Confirmation(name, check_url(owner, url), Secrets(owner, secret))

    async def receive(self, request: HookRequest, inlet: Inlet) -> HookResponse:
        return await self._page.serve(request, inlet)

    async def send(self, message: Sendable) -> None:
        import aiosmtplib

        if not (to := plain_address(message.to or "")):
            raise GiveUpError(
                f'the user\'s address is not valid; set addresses={{"{self.name}": …}} in their '
                "profile, to one plain address"
            )
        try:
            await aiosmtplib.send(
                write_mail(message, self._sender, to, self._page),
                sender=self._sender.addr_spec,
                recipients=[to],
                hostname=self._host,
                port=self._port,
                username=self._username,
                password=self._password,
                use_tls=self._tls == "implicit",
                # Never None, which goes on in the clear if the server's offer is stripped.
                start_tls=self._tls == "starttls",
                tls_context=self._context,
                timeout=_TIMEOUT,
            )
        except (aiosmtplib.SMTPException, OSError) as error:
            raise _meaning(self._host, error) from None


def _meaning(host: str, error: Exception) -> ReveilError:
    import aiosmtplib as smtp

    if isinstance(error, smtp.SMTPRecipientsRefused):
        error = error.recipients[0]
    cause, code = f"{host}: {error}"[:300], getattr(error, "code", 0)
    if isinstance(error, smtp.SMTPReadTimeoutError):  # it may have gone, so the tries are bounded
        return RetryError(cause)
    if code == _LOGIN_IS_DOWN and isinstance(error, smtp.SMTPAuthenticationError):
        return PostponeError(cause)
    if _QUOTA.match(getattr(error, "message", "")):
        return AccountError(f"{cause}; mail waits until the sender's limit allows it")
    if isinstance(error, smtp.SMTPAuthenticationError) or code == _LOG_IN_FIRST:
        return AccountError(f"{cause}; check the channel's username and password")
    is_this_mails = isinstance(error, smtp.SMTPRecipientRefused | smtp.SMTPDataError)
    # The connection and the sender are the operator's to mend, so the mail waits.
    if not (is_this_mails or code == _TOO_LARGE) or code == _CLOSING:
        return PostponeError(cause)
    return GiveUpError(cause) if code >= 500 else RetryError(cause)
