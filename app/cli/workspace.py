"""What `reveil shell` does."""

import asyncio
import os
import signal
import sys
import termios
import tty
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

import httpx2

from reveil.actors.agent.acting.egress import open_egress
from reveil.actors.agent.workspaces import Visit, Workspaces
from reveil.broker.broker import Broker
from reveil.broker.storage import workspaces
from reveil.cli.terminal import plain, show
from reveil.client import connect
from reveil.config.agent import Agent
from reveil.config.errors import ConflictError
from reveil.config.sandbox import Sandbox
from reveil.config.settings import Settings
from reveil.connectors.sandbox.fitness import refuse_unfit
from reveil.operations.users import known

_SECONDS = 3600


async def open_workspace(agent: Agent, sandbox: Sandbox, user: str, settings: Settings) -> int:
    """The shell's exit status; 1 if a limit stopped it, or if the files were not saved."""
    script = None if os.isatty(0) else sys.stdin.read()
    await refuse_unfit()
    async with connect(agent, settings) as client:
        broker = client.broker
        await known(broker, user)
        spaces = Workspaces(sandbox, broker)
        with _Terminal() as terminal:
            async with (
                _way_to_proxy(agent, broker, user, _SECONDS + 2 * spaces.wait_seconds) as http,
                spaces.visit(user, http, terminal.inner) as visit,
            ):
                _tell(visit)
                if script is None:
                    with terminal.attached():
                        ran = await visit.box.interact(terminal.inner, _SECONDS)
                else:
                    ran = await visit.box.run(script, _SECONDS)
                change = await visit.save()
        # The read too, since a change whose reply was lost is refused the second time.
        if not await broker.transact(change) and await workspaces.read(broker, user) != visit.saved:
            raise ConflictError("the agent took the workspace meanwhile, so nothing was saved")
    with suppress(OSError):  # the terminal may have gone
        if report := visit.report(ran, _SECONDS):
            show(report)
    return 1 if _tell(visit) or ran.stopped else ran.status


@asynccontextmanager
async def _way_to_proxy(
    agent: Agent, broker: Broker, user: str, seconds: float
) -> AsyncIterator[httpx2.AsyncClient | None]:
    """With the rights that the user's `bash` tool has."""
    if agent.services and broker.settings.proxy_url:
        async with open_egress(broker) as egress:
            yield egress.outside_runs(user, "write", seconds).http
        return
    if agent.services:
        print("This shell has no network; for that, set REVEIL_PROXY_URL.", file=sys.stderr)
    yield None


def _tell(visit: Visit) -> bool:
    notes, visit.notes = visit.notes, []
    for note in notes:
        print(plain(note), file=sys.stderr)
    return bool(notes)


class _Terminal(ExitStack):
    """A pseudo-terminal for the sandbox. With the operator's own, it could type into that."""

    def __init__(self) -> None:
        super().__init__()
        outer, self.inner = os.openpty()
        self._outer = self.enter_context(os.fdopen(outer, "r+b", buffering=0))
        self.callback(os.close, self.inner)
        os.set_blocking(outer, False)
        self._typed = bytearray()

    @contextmanager
    def attached(self) -> Iterator[None]:
        """Pass keys in and output out. If this terminal goes, the shell ends and is still saved."""
        loop, before = asyncio.get_running_loop(), termios.tcgetattr(0)
        self._resize()
        loop.add_signal_handler(signal.SIGWINCH, self._resize)
        for number in (signal.SIGHUP, signal.SIGTERM):
            loop.add_signal_handler(number, self._hang_up)
        loop.add_reader(0, self._read_keys)
        loop.add_reader(self._outer, self._show)
        tty.setraw(0, termios.TCSANOW)
        try:
            yield
        finally:
            while not self._outer.closed and self._show():
                pass
            self._hang_up()
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSADRAIN, before)

    def _read_keys(self) -> None:
        with suppress(OSError):
            if keys := os.read(0, 1 << 16):
                self._typed += keys
                return asyncio.get_running_loop().add_writer(self._outer, self._type)
        return self._hang_up()

    def _type(self) -> None:
        del self._typed[: self._outer.write(self._typed) or 0]
        if not self._typed:
            asyncio.get_running_loop().remove_writer(self._outer)

    def _show(self) -> bool:
        with suppress(OSError):
            if output := self._outer.read(1 << 16):
                sys.stdout.buffer.write(output)
                sys.stdout.buffer.flush()
                return True
        return False

    def _resize(self) -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(self.inner, termios.tcgetwinsize(0))

    def _hang_up(self) -> None:
        if not self._outer.closed:
            loop = asyncio.get_running_loop()
            loop.remove_reader(0)
            loop.remove_reader(self._outer)
            loop.remove_writer(self._outer)
            self._outer.close()
