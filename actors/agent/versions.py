"""The versions that a worker has loaded, and the choice of one for each run."""

import os
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import structlog
from msgspec.structs import replace

from reveil.actors.agent.wake import Shared, Wake
from reveil.broker.broker import Broker
from reveil.broker.inboxes import retention
from reveil.broker.state import versions
from reveil.broker.state.definitions import Definitions
from reveil.broker.state.versions import Question, Verdict
from reveil.config.calling import cause_of
from reveil.config.errors import ConfigError, ReveilError, UnavailableError
from reveil.config.records import Task
from reveil.config.rollout import BASE, version_of
from reveil.config.schedule import Declaration

log = structlog.get_logger()

Prepare = Callable[[str, str], Awaitable[Shared]]
"""Takes a stored manifest and its version. With no version, it stores nothing."""


class UnloadableError(ConfigError):
    """This worker lacks something that a version needs."""


class Versions:
    """Loads each when it is first needed."""

    def __init__(self, broker: Broker, definitions: Definitions, prepare: Prepare) -> None:
        self._broker = broker
        self._definitions = definitions
        self._prepare = prepare
        self._loaded: dict[str, Shared] = {}
        host = re.sub(r"[^\w-]", "-", socket.gethostname())
        self._worker = f"{host}-{os.getpid()}-{os.urandom(3).hex()}"

    @asynccontextmanager
    async def serving(self, base: Shared) -> AsyncIterator[None]:
        """Load the versions in force, or refuse to start; then put their schedules in force."""
        self._loaded[BASE] = base
        # First, so that a version that is staged meanwhile is either asked about or read below.
        async with versions.answering(self._broker, self._worker, self._judge):
            known = {BASE: base.agent.declaration()}
            rollout = (await self._definitions.in_force()).rollout
            for version in set(rollout.versions if rollout else ()) - {BASE}:
                try:
                    known[version] = await self._declaration(version)
                except UnloadableError as error:
                    fix = "deploy what it needs, or leave it with `reveil rollback`"
                    raise ConfigError(f"{error}. It is in force: {fix}") from None
            if rollout and rollout.stable != BASE:
                hint = "users get this stored version; `reveil promote base` gives them the file's"
                log.warning("version.in_force", version=rollout.stable, hint=hint)
            await self._definitions.declare(known)
            yield

    async def follow(self, wake: Wake) -> None:
        """Give a wake the version of its open run, or else of the run that would come next."""
        rollout = (await self._definitions.declaration(wake.inbox.declared)).rollout
        if rollout is None:
            return
        version = _begun_under(wake) or rollout.version_for(wake.user)
        try:
            shared = await self.get(version)
        except UnloadableError as error:
            if version in rollout.versions:
                await wake.inbox.commit()  # the end of the run before need not wait for it
                raise
            # No worker is bound to have it any more, so its run could wait for ever.
            shared = await self.get(rollout.version_for(wake.user))
            if wake.session.run and not wake.run.failure:
                wake.fail("crashed", str(error))
        wake.adopt(shared, reviewed=rollout.holds(version, wake.user))

    async def get(self, version: str) -> Shared:
        """What a version's runs work with."""
        if version not in self._loaded:
            manifest = await versions.manifest(self._broker, version)
            self._loaded[version] = await self._load(manifest, version)
            log.info("version.loaded", version=version)
        return self._loaded[version]

    async def keep(self) -> None:
        """Say that this worker still runs, and which prefixes it needs."""
        await versions.enrol(self._broker, self._worker)
        for shared in [*self._loaded.values()]:
            for persona in (*shared.plans.values(), *shared.subagents.values()):
                await retention.keep_prefix(self._broker, persona.version)

    async def _load(self, manifest: str, version: str) -> Shared:
        try:
            return await self._prepare(manifest, version)
        except UnavailableError:
            raise
        except Exception as error:  # a module that is offered may raise anything on import
            cause = str(error) if isinstance(error, ReveilError) else cause_of(error)
            raise UnloadableError(f"cannot load {version}: {cause}" if version else cause) from None

    async def _declaration(self, version: str) -> Declaration:
        shared = await self.get(version)
        prefix = "" if version == BASE else shared.plans[shared.agent.default_plan].version
        return replace(shared.agent.declaration(), prefix=prefix)

    async def _judge(self, question: Question) -> Verdict:
        try:
            if question.version:
                return Verdict(self._worker, await self._declaration(question.version))
            shared = await self._load(question.manifest, "")
            return Verdict(self._worker, shared.agent.declaration())
        except ReveilError as error:
            return Verdict(self._worker, refusal=str(error))


def _begun_under(wake: Wake) -> str:
    """A job is part of the run that gave it."""
    if wake.session.run:
        return version_of(wake.session.opened.version)
    first = wake.inbox.pending[:1]
    return first[0].version if first and isinstance(first[0], Task) else ""
