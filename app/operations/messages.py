"""What the agent has sent."""

from reveil.broker.broker import Broker
from reveil.broker.watching import history
from reveil.broker.watching.indexes import Mark
from reveil.config.outbound import OutboundMessage, OutboundRequest
from reveil.operations.pages import LIMIT, Page, Paging
from reveil.operations.users import known

Said = OutboundMessage | OutboundRequest


class Messages:
    """`client.messages`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def page(self, *, user: str, after: str | None = None, limit: int = LIMIT) -> Page[Said]:
        """A user's messages and requests on every channel, newest first."""
        paging = Paging(after, limit)
        await known(self._broker, user)
        found = history.said(self._broker, user, int(paging.after.score) if after else None)
        return await paging.take((Mark(sequence), item) async for sequence, item in found)
