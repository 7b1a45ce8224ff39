"""Users' credentials. A client can store and remove them, and cannot read them."""

from datetime import datetime

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.secrets import credentials, invitations
from reveil.broker.secrets.credentials import Kind, Published, Record, Secret, Slot
from reveil.broker.secrets.sealing import Keyring
from reveil.config.credentials import check_secret
from reveil.config.errors import ConfigError, InvalidInputError, NotFoundError
from reveil.config.names import check_address, check_name
from reveil.operations.pages import moment


class CredentialInfo(Struct, frozen=True):
    """A stored credential. `id` is its service, and `key` names the key that seals it."""

    id: str
    user: str
    key: str
    updated: datetime


class Reencrypted(Struct, frozen=True):
    """How many credentials were sealed anew, and "<user> <service>" of each that would not open."""

    done: int
    unreadable: tuple[str, ...]


class Credentials:
    """`client.credentials`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def set(self, service: str, secret: str, *, user: str) -> CredentialInfo:
        """Store a user's secret for a service whose credential is `Stored()`."""
        slot, published = self._slot(service, user), await self._taking(service, "stored")
        record = await slot.write(Secret(check_secret(secret)), published.public_key)
        return _info(service, user, record)

    async def link(self, service: str, *, user: str) -> str:
        """A link by which a user connects an OAuth service. Give it to them and to nobody else."""
        published = await self._taking(service, "oauth")
        invitation = invitations.Invitation(check_address(user).user, service)
        return await invitations.invite(self._broker, published.public_url, invitation)

    async def list(self, *, user: str) -> tuple[CredentialInfo, ...]:
        """The services for which a user has a credential."""
        records = await credentials.of_user(self._broker, check_address(user).user)
        return tuple(_info(service, user, record) for service, record in records.items())

    async def delete(self, service: str, *, user: str) -> CredentialInfo:
        """Forget a credential. It is not revoked at the service."""
        slot = self._slot(service, user)
        if (record := await slot.read()) is None:
            raise NotFoundError(f'"{user}" has no credential for {service}')
        await slot.delete()
        return _info(service, user, record)

    async def reencrypt(self, keys: str | None) -> Reencrypted:
        """Seal every credential with the first of the proxy's keys, so that the others can go."""
        broker, keyring = self._broker, Keyring(keys)
        if (await credentials.published(broker)).public_key != keyring.public_key:
            raise ConfigError("the proxies have another first key; restart them with these first")
        done, unreadable = 0, set[str]()
        async for user in credentials.owners(broker):
            for service in await credentials.of_user(broker, user):
                try:
                    done += await Slot(broker, user, service).reseal(keyring)
                except ConfigError:
                    unreadable.add(f"{user} {service}")
        return Reencrypted(done, tuple(sorted(unreadable)))

    def _slot(self, service: str, user: str) -> Slot:
        return Slot(self._broker, check_address(user).user, check_name("service", service))

    async def _taking(self, service: str, kind: Kind) -> Published:
        published = await credentials.published(self._broker)
        names = [name for name, its_kind in published.services.items() if its_kind == kind]
        if service not in names:  # not quoted: it may be a secret in the wrong place
            way = "takes a stored secret" if kind == "stored" else "is connected by a link"
            raise InvalidInputError(f"name a service that {way}: {', '.join(names) or 'none does'}")
        return published


def _info(service: str, user: str, record: Record) -> CredentialInfo:
    return CredentialInfo(service, user, record.sealed.key, moment(record.updated))
