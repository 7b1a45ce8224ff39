import asyncio
import signal

import pytest
import structlog
from commands import reveil  # noqa: F401
from mocks.collector import collector  # noqa: F401

from reveil.testing import MessagesServer, Testbed, last_text, say

# A shell's background job ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def logs():
    """The log's events. A test fails on one that only a fault in Reveil produces."""
    with structlog.testing.capture_logs() as events:
        yield events
    faults = [event for event in events if event["event"] == "task.failed"]
    if faults:
        raise faults[0]["exc_info"]


@pytest.fixture
async def model(monkeypatch):
    """The strict Messages server, as the SDK's endpoint. It echoes until a test scripts it."""
    async with MessagesServer(
        lambda request: say(f"re: {last_text(request).splitlines()[-1]}")
    ) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
        server.may_refuse = False
        yield server
    assert server.may_refuse or not server.refused


@pytest.fixture
async def bed(reveil_servers, model):
    """A testbed that fails on a task left running."""
    async with Testbed(reveil_servers, takeover_seconds=2) as testbed:
        yield testbed
    names = {task.get_coro().__qualname__ for task in asyncio.all_tasks()}
    assert not {
        name
        for name in names
        if name.startswith(("_Worker", "_Dispatcher", "Invocation", "background", "Redis"))
    }
