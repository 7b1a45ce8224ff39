"""Unsent messages: a queue for each user and channel."""

from datetime import datetime

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.state.definitions import Definitions
from reveil.broker.watching import indexes, views
from reveil.broker.watching.indexes import Mark
from reveil.config.errors import NotFoundError
from reveil.config.names import Address
from reveil.config.outbound import Outbound, RunEnded
from reveil.operations.pages import LIMIT, Page, Paging, moment
from reveil.operations.users import known


class Unsent(Struct, frozen=True):
    """A message, a request or a run's announcement."""

    id: str
    kind: str
    text: str


class QueueInfo(Struct, frozen=True):
    """A user's unsent messages on a channel, which is its `id`.

    Attributes:
        failures: How often the first message has failed or was told to wait.
        messages: The first ten.
    """

    id: str
    user: str
    waiting: int
    failures: int
    next_try: datetime
    messages: tuple[Unsent, ...]


class Outbox:
    """`client.outbox`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def page(
        self, *, user: str | None = None, after: str | None = None, limit: int = LIMIT
    ) -> Page[QueueInfo]:
        """The queues that are not empty: everyone's by their next try, or a user's by channel."""
        broker, paging = self._broker, Paging(after, limit)
        _, channels = await Definitions(broker).deployed()
        if user is not None:
            await known(broker, user)
            queues = [await self._queue(user, channel) for channel in channels]
            return paging.cut((Mark(0, queue.id), queue) for queue in queues if queue)
        return await paging.load(
            indexes.queues(broker, channels, paging.after, limit),
            lambda mark: self._queue(mark.member, indexes.channel_of(mark, channels)),
        )

    async def get(self, id: str, *, user: str) -> QueueInfo:
        """A user's queue on a channel."""
        await known(self._broker, user)
        if queue := await self._queue(user, id):
            return queue
        raise NotFoundError(f'nothing waits for "{user}" on the channel {id[:80]!r}')

    async def _queue(self, user: str, channel: str) -> QueueInfo | None:
        view = await views.queue(self._broker, self._broker.keys.of(Address(user)), channel)
        if view is None:
            return None
        messages = tuple(map(_unsent, view.head))
        return QueueInfo(channel, user, view.length, view.failures, moment(view.due), messages)


def _unsent(item: Outbound) -> Unsent:
    text = item.outcome if isinstance(item, RunEnded) else item.text
    return Unsent(item.id, str(item.__struct_config__.tag), text)
