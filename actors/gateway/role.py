"""The gateway role: serves the agent's sources."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from reveil.actors.gateway.hooks import Hooks
from reveil.actors.gateway.inlet import SourceInlet
from reveil.actors.gateway.polling import polling
from reveil.broker.broker import Broker
from reveil.broker.inboxes.bridge import bridging
from reveil.config.agent import Agent
from reveil.config.sources import Poller, Webhook
from reveil.config.subject import Subject


@asynccontextmanager
async def gateway_role(agent: Agent, broker: Broker) -> AsyncIterator[Hooks]:
    """Open the sources and run the pollers. Yields the ASGI app of the webhooks."""
    sources = agent.all_sources()
    async with AsyncExitStack() as stack:
        for source in sources:
            if isinstance(source, AbstractAsyncContextManager):
                await stack.enter_async_context(source)
            if isinstance(source, Poller):
                await stack.enter_async_context(polling(source, broker))
            if isinstance(source, Subject):
                inlet = SourceInlet(broker, source.name)
                await stack.enter_async_context(bridging(source, broker, inlet))
        yield Hooks((source for source in sources if isinstance(source, Webhook)), broker)
