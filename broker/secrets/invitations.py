"""Links by which a user connects an OAuth service. Each works until it has succeeded once."""

import secrets
from hashlib import sha256
from typing import NamedTuple

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump, unchanged
from reveil.broker.state import links

LASTS_MS = 86_400_000


class Invitation(NamedTuple):
    """Whose link it is, and for what."""

    user: str
    service: str


def id_of(code: str) -> str:
    """What a link is stored by. The link cannot be made from it."""
    return sha256(code.encode(errors="replace")).hexdigest()[:32]


async def invite(broker: Broker, public_url: str, invitation: Invitation) -> str:
    """Make a link."""
    code = secrets.token_hex(20)
    key = broker.keys.invitation(id_of(code))
    await broker.transact(
        Change([("HSET", key, "for", dump(invitation)), ("PEXPIRE", key, LASTS_MS)])
        + links.listed(broker, invitation.user, key, LASTS_MS)
    )
    return f"{public_url}/connect/{code}"


async def find(broker: Broker, id: str) -> Invitation | None:
    """A link that still works."""
    return await broker.redis.record(broker.keys.invitation(id), "for", Invitation)


async def begin(broker: Broker, id: str, challenge: str) -> None:
    """Note the PKCE challenge of a visit to the provider, in place of any earlier one."""
    key = broker.keys.invitation(id)
    await broker.transact(Change([("HSET", key, "challenge", challenge)], [("1", "EXISTS", key)]))


async def come_back(broker: Broker, id: str, challenge: str) -> bool:
    """True once, for the visit that was begun with this challenge."""
    key = broker.keys.invitation(id)
    used = Change([("HDEL", key, "challenge")]) + unchanged(key, "challenge", challenge)
    return await broker.transact(used)


async def end(broker: Broker, id: str) -> None:
    """The link has done its work."""
    await broker.transact(Change([("DEL", broker.keys.invitation(id))]))
