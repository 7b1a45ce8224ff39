"""What the agent has sent, and the conversation that it is part of."""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.watching import history, views
from reveil.broker.watching.indexes import Mark
from reveil.config.outbound import OutboundMessage, OutboundRequest
from reveil.config.records import QUESTION
from reveil.operations import journals
from reveil.operations.pages import LIMIT, Page, Paging
from reveil.operations.users import known

Said = OutboundMessage | OutboundRequest
# Each is an object to fetch, and an agent that checks in silence closes one after another.
_MOST_SESSIONS = 30


class Written(Struct, frozen=True, tag_field="kind", tag="user"):
    """The user's own words. `id` is their event's, if it had one, or that of their question."""

    id: str
    run: str
    text: str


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

    async def conversation(self, *, user: str, limit: int = LIMIT) -> list[Written | Said]:
        """The latest of what was sent and what the user wrote in the main inbox, oldest first."""
        sent = await self.page(user=user, limit=limit)
        written: deque[Written] = deque()
        read = 0
        async for _, journal in views.sessions(self._broker, await known(self._broker, user)):
            written.extendleft(reversed(list(_written_in(journal))))
            if len(written) >= limit or (read := read + 1) == _MOST_SESSIONS:
                break
        both: list[Written | Said] = []
        for said in reversed(sent.items):
            while written and written[0].run <= said.run:  # ids sort by time
                both.append(written.popleft())
            both.append(said)
        return [*both, *written][-limit:]


def _written_in(journal: bytes) -> Iterator[Written]:
    for steps in journals.runs_in(journal):
        for item in (item for s in steps if s.kind == "heard" for item in s.fields["items"]):
            run = steps[0].fields["run"]
            match item:
                case {"event": {"kind": "message"} as message}:
                    yield Written(str(message.get("id", "")), run, message.get("text", ""))
                case {"type": "decided", "tool": tool, "text": str(text)} if tool == QUESTION:
                    yield Written(item["request"], run, text)
