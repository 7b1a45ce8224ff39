"""Finding the secret for a request, and asking the user who has none to connect."""

import os
import time
from typing import NamedTuple

import structlog

from reveil.actors.proxy.oauth import Provider
from reveil.broker.broker import Broker
from reveil.broker.privacy import tombstones
from reveil.broker.queues import outbox
from reveil.broker.secrets import invitations
from reveil.broker.secrets.credentials import Record, Secret, Slot
from reveil.broker.secrets.invitations import Invitation
from reveil.broker.secrets.sealing import Keyring
from reveil.config.agent import Agent
from reveil.config.calling import call_own
from reveil.config.credentials import FromEnv, Lookup, OAuth, Stored, check_secret
from reveil.config.errors import ConfigError, InvalidInputError
from reveil.config.names import new_id
from reveil.config.notices import word
from reveil.config.outbound import OutboundMessage
from reveil.config.passes import Pass, ProxyError
from reveil.config.services import Service

log = structlog.get_logger()


class Found(NamedTuple):
    """A secret, and the record that it came from if it is stored."""

    secret: Secret
    record: Record | None = None


def from_environment(source: FromEnv) -> str:
    """A company's secret."""
    if not (value := os.environ.get(source.variable, "").strip()):
        raise ConfigError(f"the proxy needs {source.variable} in its environment")
    try:
        return check_secret(value)
    except InvalidInputError as error:
        raise ConfigError(f"{source.variable}: {error}") from None


class Vault:
    """The only reader of credentials."""

    def __init__(
        self,
        agent: Agent,
        broker: Broker,
        keyring: Keyring,
        providers: dict[str, Provider],
        public_url: str,
    ) -> None:
        self.keyring = keyring
        self.providers = providers
        self.public_url = public_url
        self._agent = agent
        self._broker = broker
        self._company = {
            service.name: Found(Secret(from_environment(service.credential)))
            for service in agent.services
            if isinstance(service.credential, FromEnv)
        }

    async def find(self, service: Service, claims: Pass) -> Found | None:
        """The secret to send; None if the service takes none."""
        match service.credential:
            case None | FromEnv():
                return self._company.get(service.name)
            case Stored() | OAuth():
                found = await self._stored(service, claims)
                stale = found.secret.stale is not None and found.secret.stale <= time.time()
                can_refresh = found.secret.refresh_token and service.name in self.providers
                return await self.renew(service, claims, found) if stale and can_refresh else found
            case lookup:
                return await self._look_up(lookup, service, claims)

    async def renew(self, service: Service, claims: Pass, old: Found) -> Found:
        """The grant that follows one which has run out, or which the service has turned down."""
        if not (old.record and old.secret.refresh_token):
            raise await self._not_connected(service, claims)
        slot = Slot(self._broker, claims.user, service.name)
        await self.providers[service.name].refresh(slot, old.record)
        return await self._stored(service, claims)

    async def _stored(self, service: Service, claims: Pass) -> Found:
        slot = Slot(self._broker, claims.user, service.name)
        if (record := await slot.read()) is None:
            raise await self._not_connected(service, claims)
        try:
            return Found(slot.open(record, self.keyring), record)
        except ConfigError as error:
            why = f"The credential for {service.name} cannot be read: {error}."
            raise ProxyError("no_credential", why) from None

    async def _look_up(self, lookup: Lookup, service: Service, claims: Pass) -> Found:
        try:
            if (value := await call_own(lookup, claims.user)) is not None:
                return Found(Secret(check_secret(value)))
        except Exception as error:  # its text may hold the secret
            why = f"The lookup for {service.name} gave no valid secret ({type(error).__name__})."
            raise ProxyError("no_credential", why) from None
        raise await self._not_connected(service, claims)

    async def _not_connected(self, service: Service, claims: Pass) -> ProxyError:
        """The link goes only to the user: whoever has it can put their own account in its place."""
        if not (claims.user and claims.contact.channel):
            return ProxyError("not_connected", f"{service.name} needs a user's credential.")
        slot, now = Slot(self._broker, claims.user, service.name), await self._broker.now()
        # A command can outlast its user's erasure, and asking would bring them back.
        if not (await slot.was_asked(now) or await tombstones.is_gone(self._broker, slot.keys)):
            message = await self._plea(service, claims, now)
            once = slot.mark_asked(now, now + invitations.LASTS_MS)
            if await self._broker.transact(once + outbox.send(slot.keys, message, now)):
                log.info("credential.asked_for", user=claims.user, service=service.name)
        return ProxyError(
            "not_connected",
            f"The user has not connected {service.name}, or its access has ended. They have been "
            "asked to connect it; do not try again until they have.",
        )

    async def _plea(self, service: Service, claims: Pass, now: int) -> OutboundMessage:
        link = service.credential.link if isinstance(service.credential, Stored) else ""
        if isinstance(service.credential, OAuth):
            invitation = Invitation(claims.user, service.name)
            link = await invitations.invite(self._broker, self.public_url, invitation)
        channel, to, locale = claims.contact
        return OutboundMessage(
            id=new_id(now),
            user=claims.user,
            run=claims.run,
            text=f"{word('connect', locale, self._agent.notices, service.name)}\n{link}".strip(),
            code="connect",
            data={"service": service.name, "link": link or None},
            channel=channel,
            to=to,
        )
