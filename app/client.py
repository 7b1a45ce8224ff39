"""The client: publishes events to an agent, and hears what it says."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from msgspec import Struct

from reveil.broker.broker import Broker, Servers, connect_servers
from reveil.broker.inboxes import intake
from reveil.broker.watching import feed
from reveil.config.agent import Agent
from reveil.config.errors import ConfigError, InvalidInputError
from reveil.config.events import Attachment
from reveil.config.limits import MAX_ATTACHMENT_BYTES
from reveil.config.names import UserId, as_id, check_address, check_name
from reveil.config.outbound import Outbound, OutboundMessage, OutboundRequest, RunEnded
from reveil.config.settings import Settings
from reveil.discovery import with_local_servers
from reveil.local.gateway import find_token
from reveil.operations.actions import Actions
from reveil.operations.agents import AgentInfo, AgentOperations
from reveil.operations.credentials import Credentials
from reveil.operations.dead_letters import DeadLetters
from reveil.operations.figures import Figures
from reveil.operations.links import Links
from reveil.operations.memory import Memory
from reveil.operations.messages import Messages
from reveil.operations.outbox import Outbox
from reveil.operations.privacy import Privacy
from reveil.operations.prompts import Prompts
from reveil.operations.requests import Requests
from reveil.operations.reviews import Reviews
from reveil.operations.rollout import Rollouts
from reveil.operations.runs import Runs
from reveil.operations.timers import Timers
from reveil.operations.users import Users
from reveil.operations.versions import Versions

TOKEN_SECONDS = 900

_PATIENCE = 10
# After these notices the work waits, maybe for hours, so they are all the reply there is for now.
_WAITING = ("outage", "tomorrow", "next_month")


class Reply(Struct, frozen=True):
    """What followed from one event.

    Attributes:
        messages: What the agent said, notices included.
        requests: What it now waits for an answer to.
        run: The ended run; None if the event needed none, or if the run has to wait.
    """

    messages: tuple[OutboundMessage, ...]
    requests: tuple[OutboundRequest, ...]
    run: RunEnded | None

    @property
    def text(self) -> str:
        """The messages as one text."""
        return "\n\n".join(message.text for message in self.messages)


class Client:
    """Made by `connect`. Its attributes hold the operator's operations, by what they work on."""

    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self.agent = AgentOperations(broker)
        self.figures = Figures(broker)
        self.users = Users(broker)
        self.runs = Runs(broker)
        self.prompts = Prompts(broker)
        self.timers = Timers(broker)
        self.actions = Actions(broker)
        self.requests = Requests(broker)
        self.messages = Messages(broker)
        self.memory = Memory(broker)
        self.credentials = Credentials(broker)
        self.outbox = Outbox(broker)
        self.dead_letters = DeadLetters(broker)
        self.links = Links(broker)
        self.versions = Versions(broker)
        self.rollout = Rollouts(broker)
        self.reviews = Reviews(broker)
        self.privacy = Privacy(broker)

    async def publish(self, user: UserId, event: Mapping[str, Any], *, thread: str = "") -> str:
        """Store an event in a user's inbox, and return its id. It does not wait for the agent.

        An event with no id is given one, so that a publish that is retried is taken once.
        """
        return await intake.publish(self.broker, check_address(as_id(user), thread), event)

    def token(self, user: UserId, *, seconds: int = TOKEN_SECONDS) -> str:
        """A token with which a user's own front end calls the gateway. It lasts a day at most.

        It is signed with REVEIL_TOKEN, or else with the token of a `reveil up` in this folder.
        """
        from reveil.tokens import UserTokens  # PyJWT is slow to import

        settings = self.broker.settings
        operator = settings.token or find_token() or settings.require_token()
        return UserTokens(operator, self.broker.subjects.root).mint(as_id(user), seconds)

    async def send(
        self,
        user: UserId,
        text: str,
        *,
        attachments: Iterable[Attachment] = (),
        thread: str = "",
        timeout: float | None = 330,
    ) -> Reply:
        """Send a user's message, and wait for the agent's reply on the default channel.

        Raises:
            TimeoutError: No reply came in time. The message is stored, and will be answered.
        """
        event: dict[str, Any] = {"kind": "message", "text": text}
        if stored := [await self.attach(user, each) for each in attachments]:
            event["attachments"] = stored
        return await self._exchange(user, event, thread, timeout)

    async def attach(self, user: UserId, attachment: Attachment) -> Attachment:
        """Store a file for a message of the user's, which then carries only its reference."""
        if len(attachment.data) > MAX_ATTACHMENT_BYTES:
            raise InvalidInputError(f"an attachment has at most {MAX_ATTACHMENT_BYTES} bytes")
        if attachment.ref:
            return attachment
        ref = await self.broker.objects.put(check_address(as_id(user)).user, attachment.data)
        return Attachment(name=attachment.name, ref=ref)

    async def answer(
        self,
        user: UserId,
        request: str,
        *,
        approved: bool | None = None,
        text: str | None = None,
        input: dict[str, Any] | None = None,
        timeout: float | None = 330,
    ) -> Reply:
        """Answer a request by its token, and wait as `send` does. `input` edits the arguments."""
        if approved is None and text is None:
            raise InvalidInputError("an answer needs approved= or text=")
        event = {"request": request, "approved": approved, "text": text, "input": input}
        return await self._exchange(user, {"kind": "answer", **event}, "", timeout)

    @asynccontextmanager
    async def listen(
        self, user: UserId | None = None, *, history: bool = False
    ) -> AsyncIterator[AsyncIterator[Outbound]]:
        """Follow the messages, requests and ended runs of one user, or of all.

        Nothing is missed from the moment the block is entered. With `history`, it starts from the
        oldest that is kept:

            async with client.listen("ada") as feed:
                async for item in feed: ...
        """
        tail = ">" if user is None else check_address(as_id(user)).user
        async with feed.follow(self.broker, tail, after=0 if history else None) as items:
            yield (item async for _, item in items)

    async def _exchange(
        self, user: UserId, event: dict[str, Any], thread: str, timeout: float | None
    ) -> Reply:
        async with self.listen(user) as items:
            id = await self.publish(user, event, thread=thread)
            async with asyncio.timeout(timeout):
                return await _collect(items, id)


async def _collect(items: AsyncIterator[Outbound], event: str) -> Reply:
    messages, requests, run = [], [], None
    async for item in items:
        if event not in item.events:
            continue
        if isinstance(item, RunEnded):
            run = item
            break
        if isinstance(item, OutboundRequest):
            requests.append(item)
            continue
        messages.append(item)
        if not item.run or item.code in _WAITING:
            break
    return Reply(tuple(messages), tuple(requests), run)


@asynccontextmanager
async def connect(
    agent: Agent | str | None = None, settings: Settings | None = None
) -> AsyncIterator[Client]:
    """Connect to an agent: `async with reveil.connect("assistant") as client`.

    Args:
        agent: The agent or its name; by default REVEIL_AGENT, or the only one there is.
        settings: By default from the environment, or the servers of a `reveil up` in this folder.
    """
    settings = with_local_servers(settings or Settings())
    async with connect_servers(settings, _PATIENCE) as servers:
        if isinstance(agent, Agent):
            # This name is no typo, so events may wait for the agent's first worker.
            broker = Broker.of(servers, agent.name)
            await broker.set_up(update=False)
        else:
            broker = Broker.of(servers, await _find_agent(servers, agent or settings.agent))
        yield Client(broker)


async def agents(settings: Settings | None = None) -> list[AgentInfo]:
    """Every agent that has run on the servers, in this namespace."""
    async with connect_servers(with_local_servers(settings or Settings()), _PATIENCE) as servers:
        brokers = [Broker.of(servers, name) for name in await servers.agents()]
        return [await AgentOperations(broker).get() for broker in brokers]


async def _find_agent(servers: Servers, name: str | None) -> str:
    known = await servers.agents()
    if not known:
        raise ConfigError("no agent has run on these servers; start one with `reveil up FILE`")
    if name is None and len(known) > 1:
        raise ConfigError(f"there are several agents ({', '.join(known)}); name one with --agent")
    if name is not None and check_name("agent", name) not in known:
        raise ConfigError(f'there is no agent "{name}"; these have run here: {", ".join(known)}')
    return name or known[0]
