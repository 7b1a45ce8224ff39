"""Links between users and their identities at Slack, Telegram and the like."""

from reveil.broker.broker import Broker
from reveil.broker.state import links
from reveil.broker.state.links import Link
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.names import check_address

MINUTES = 15
_MOST_MINUTES = 7 * 24 * 60


class Links:
    """`client.links`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def code(self, user: str, *, minutes: float = MINUTES) -> str:
        """A one-time code. Whoever sends it to the agent in a private chat becomes that user."""
        if not 1 <= minutes <= _MOST_MINUTES:
            raise InvalidInputError(f"a link code lasts from 1 to {_MOST_MINUTES} minutes")
        return await links.new_code(self._broker, check_address(user).user, minutes * 60)

    async def of(self, user: str) -> list[Link]:
        """A user's links, by the name of their source."""
        found = await links.of_user(self._broker, check_address(user).user)
        return [found[source] for source in sorted(found)]

    async def remove(self, user: str, source: str) -> Link:
        """Unlink a user at a source, and remove their address there."""
        if removed := await links.unlink(self._broker, check_address(user).user, source):
            return removed
        raise NotFoundError(f'"{user}" has no link at {source[:80]!r}')
