"""A visit to a user's workspace: take it, restore it in a sandbox, prepare it, and save it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from weakref import WeakValueDictionary

import httpx2
import structlog
from msgspec.structs import replace

from reveil.actors.tasks import background
from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.broker.storage import workspaces
from reveil.broker.storage.workspaces import Lease
from reveil.config.errors import ToolError, UnavailableError
from reveil.config.sandbox import Sandbox
from reveil.connectors.sandbox.box import Box, Ran, open_box
from reveil.connectors.sandbox.bridge import bridged
from reveil.connectors.sandbox.recipe import Recipe

log = structlog.get_logger()

_ASK_AGAIN_SECONDS = 0.02
_OF_A_FAILURE = 2_000


class Workspaces:
    """One process's way into its agent's workspaces."""

    def __init__(self, sandbox: Sandbox, broker: Broker) -> None:
        self._sandbox = sandbox
        self._broker = broker
        self._recipe = Recipe(sandbox)
        self._room = asyncio.Semaphore(sandbox.at_once)
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.wait_seconds = sandbox.seconds + (sandbox.setup_seconds if self._recipe.version else 0)
        """How long one visit may take, and so how long the next waits for it."""

    @asynccontextmanager
    async def visit(
        self, user: str, http: httpx2.AsyncClient | None, terminal: int | None = None
    ) -> AsyncIterator["Visit"]:
        """The user's files in a new sandbox. The lease outlasts the block, for `save`'s change."""
        async with AsyncExitStack() as stack:
            lease = await self._wait_for_turn(user, stack)
            box = await stack.enter_async_context(open_box(self._sandbox, terminal))
            visit = Visit(self._sandbox, lease, box)
            await visit.restore()
            if http:
                await stack.enter_async_context(bridged(box, http))
            await visit.prepare(self._recipe)
            yield visit

    async def _wait_for_turn(self, user: str, stack: AsyncExitStack) -> Lease:
        async def renew() -> None:
            await asyncio.sleep(self._broker.settings.beat_seconds)
            await lease.renew()

        async def release_on_failure(failure: type[BaseException] | None, *_: object) -> None:
            if failure:
                # Bounded, or a worker could not stop while Redis is away. The lease ends anyway.
                with suppress(TimeoutError, UnavailableError):
                    async with asyncio.timeout(1):
                        await lease.release()

        try:
            async with asyncio.timeout(self.wait_seconds + self._broker.settings.takeover_seconds):
                # So that the calls of one turn run in the order in which the model made them.
                await stack.enter_async_context(self._queues.setdefault(user, asyncio.Lock()))
                while (taken := await workspaces.take(self._broker, user)) is None:
                    await asyncio.sleep(_ASK_AGAIN_SECONDS)
                lease = taken
                stack.push_async_exit(release_on_failure)
                await stack.enter_async_context(background(renew))
                await stack.enter_async_context(self._room)
        except TimeoutError:
            raise ToolError("The workspace is busy, so nothing was run. Try again later.") from None
        return lease


class Visit:
    """`notes` are for whoever gave the command: what went wrong around it."""

    def __init__(self, sandbox: Sandbox, lease: Lease, box: Box) -> None:
        self.box = box
        self.notes: list[str] = []
        self.saved = lease.saved
        self._sandbox = sandbox
        self._lease = lease
        self._user = lease.keys.user
        self._archive = b""

    async def restore(self) -> None:
        """Unpack the saved files. If that fails they stay as they are, and nothing may run."""
        if not self.saved.ref:
            return
        archive = await self._lease.broker.objects.get(self._user, self.saved.ref)
        if archive is None:
            log.error("workspace.lost", user=self._user)
            self.notes.append("The saved workspace is no longer in the store, so this one is new.")
            self.saved = workspaces.Saved()
        elif (ran := await self.box.unpack(archive)).failed:
            log.error("workspace.not_restored", user=self._user, **_fields(ran))
            raise ToolError(
                "The workspace could not be restored, so nothing was run. Its files are safe; the "
                f"operator may have to raise the sandbox's limits.\n{self.report(ran)}"
            )
        self._archive = archive or b""

    async def prepare(self, recipe: Recipe) -> None:
        """Follow the recipe, unless this workspace has done so to the end."""
        if self.saved.prepared == recipe.version:
            return
        if not (ran := await recipe.follow(self.box)).failed:
            self.saved = replace(self.saved, prepared=recipe.version)
            return
        log.error("workspace.not_prepared", user=self._user, **_fields(ran))
        why = self.report(ran, self._sandbox.setup_seconds)[-_OF_A_FAILURE:]
        self.notes.append(
            f"The workspace failed to prepare. That is tried again with the next command.\n{why}"
        )

    async def save(self) -> Change:
        """Upload the files if they have changed. They are the user's once the change is applied."""
        lease, (ran, archive) = self._lease, await self.box.pack()
        if ran.failed:
            return await self._not_saved(self.report(ran), **_fields(ran))
        if not archive:
            self.saved = replace(self.saved, ref="", label="")
        elif archive != self._archive:
            try:
                ref = await lease.upload(archive)
            except UnavailableError as error:
                return await self._not_saved("The store refused it.", cause=str(error))
            self.saved = replace(self.saved, ref=ref, label=lease.label)
        return await lease.replace(self.saved)

    def report(self, ran: Ran, seconds: float | None = None) -> str:
        """A program's output, and how it ended unless that was well."""
        sandbox = self._sandbox
        ending = {
            "": f"[exit status {ran.status}]" if ran.status else "",
            "time": f"[stopped: over {seconds or sandbox.seconds:g} seconds]",
            "memory": f"[stopped: over {sandbox.memory_mb} MB of memory]",
            "files": f"[stopped: over {sandbox.files} files]",
        }[ran.stopped]
        return "\n".join(filter(None, [ran.output.rstrip("\n"), ending]))

    async def _not_saved(self, why: str, **fields: object) -> Change:
        log.error("workspace.not_saved", user=self._user, **fields)
        self.notes.append(f"The workspace was not saved, so it is as it was before.\n{why}")
        self.saved = self._lease.saved
        return await self._lease.replace(self.saved)


def _fields(ran: Ran) -> dict[str, object]:
    """Not its output, which can hold a user's text."""
    return {"limit": ran.stopped} if ran.stopped else {"status": ran.status}
