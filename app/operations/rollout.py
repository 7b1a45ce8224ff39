"""Storing versions, and moving them from stage to stage."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.inboxes import shadows
from reveil.broker.queues import reviews
from reveil.broker.state import versions
from reveil.broker.state.definitions import Definitions
from reveil.broker.state.versions import Question, Verdict
from reveil.config.errors import ConfigError, ConflictError, InvalidInputError
from reveil.config.rollout import BASE, Rollout, Stage
from reveil.config.schedule import Declaration
from reveil.operations.versions import VersionInfo, Versions

Everyone = Literal["everyone"]

_ANSWER_SECONDS = 30
# A rollback is an emergency: a worker that hangs must not hold it up.
_ROLLBACK_SECONDS = 3


class RolloutInfo(Struct, frozen=True):
    """The versions in force, and how each is doing.

    Attributes:
        stable: Everyone's version, apart from those who get the candidate. "base" is the
            definition that the workers were started with.
        candidate: The version on trial, whose stage is `stage`.
        rollback_to: What everyone has after a rollback; None if there is nothing to undo.
        waiting: Messages that wait for a reviewer.
        versions: The stable version and the candidate, with their figures.
    """

    stable: str
    candidate: str | None
    stage: Stage | None
    rollback_to: str | None
    waiting: int
    versions: tuple[VersionInfo, ...]


class Applied(Struct, frozen=True):
    """The version that a manifest is, and how many workers loaded it. A dry run has no version."""

    version: str | None
    workers: int
    rollout: RolloutInfo


class Rollouts:
    """`client.rollout`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._definitions = Definitions(broker)

    async def get(self) -> RolloutInfo:
        """Who has which version."""
        rollout = await self._current()
        listed = await Versions(self._broker).all()
        can_undo = rollout.candidate or rollout.earlier or rollout.stable != BASE
        return RolloutInfo(
            stable=rollout.stable,
            candidate=rollout.candidate or None,
            stage=rollout.stage if rollout.candidate else None,
            rollback_to=rollout.rolled_back().stable if can_undo else None,
            waiting=await reviews.count(self._broker),
            versions=tuple(each for each in listed if each.version in rollout.versions),
        )

    async def apply(
        self,
        manifest: Path | str,
        stage: Stage | Everyone | None = None,
        *,
        dry_run: bool = False,
        name: str = "manifest",
    ) -> Applied:
        """Store a version and put it in force, if every worker that runs can load it.

        Args:
            manifest: A file's `Path`, or YAML text, which errors call `name`.
            stage: Who gets it. By default everyone; but while a version is on trial, say which.
            dry_run: Only ask the workers.
        """
        from reveil.manifests import reading

        if isinstance(manifest, Path):
            name, read = manifest.name, reading.read_manifest(manifest)
        else:
            read = await asyncio.to_thread(reading.parse_manifest, manifest, name)
        stored, digest = reading.stored_form(read)
        if stage is None and not dry_run and (candidate := (await self._current()).candidate):
            raise ConflictError(
                f"{candidate} is on trial, so say who gets this version: name users, a fraction, "
                "shadow or everyone"
            )
        workers = len(await self._ask(Question(manifest=stored)))
        if dry_run:
            return Applied(None, workers, await self.get())
        version = (await versions.store(self._broker, stored, digest, name)).id
        if isinstance(stage, Stage):
            return Applied(version, workers, await self.stage(stage, version))
        return Applied(version, workers, await self.promote(version))

    async def stage(self, stage: Stage, version: str | None = None) -> RolloutInfo:
        """Put a version on trial; by default, move the one that is to another stage."""
        before = await self._current()
        version = await self._named(version, before)
        before.trying(version, stage)
        if stage.shadow and version == BASE:
            raise InvalidInputError("only a stored version can be a shadow")
        known = await self._ready(version)
        if stage.shadow and not (before.stage.shadow and before.candidate == version):
            await shadows.begin(self._broker, version)
        return await self._step(before, known, lambda rollout: rollout.trying(version, stage))

    async def promote(self, version: str | None = None) -> RolloutInfo:
        """Give everyone a version; by default the one on trial. Runs under way keep their own."""
        before = await self._current()
        version = await self._named(version, before)
        known = await self._ready(version)
        return await self._step(before, known, lambda rollout: rollout.promoting(version))

    async def rollback(self) -> RolloutInfo:
        """End the trial. If there is none, give everyone the version that they had before."""
        before = await self._current()
        version = before.rolled_back().stable
        known = {}
        if not before.candidate and version != BASE:
            # If none answers, the version may be what stopped them: its last schedules serve.
            verdicts = await self._unrefused(Question(version), _ROLLBACK_SECONDS)
            if fresh := [each.declaration for each in verdicts if each.declaration]:
                known[version] = fresh[-1]
        return await self._step(before, known, Rollout.rolled_back)

    async def _current(self) -> Rollout:
        return (await self._definitions.in_force()).rollout or Rollout()

    async def _named(self, version: str | None, rollout: Rollout) -> str:
        if not (version := version or rollout.candidate):
            raise InvalidInputError("no version is on trial; name one of `reveil get versions`")
        return (await Versions(self._broker).get(version)).version

    async def _ready(self, version: str) -> dict[str, Declaration]:
        """Have every worker load a version, and return its schedules."""
        return {} if version == BASE else {version: (await self._ask(Question(version)))[-1]}

    async def _ask(self, question: Question) -> list[Declaration]:
        verdicts = await self._unrefused(question, _ANSWER_SECONDS)
        if silent := [each.worker for each in verdicts if not each.declaration]:
            raise ConfigError(f"the worker {silent[0]} has not answered; try again")
        if not verdicts:
            raise ConfigError("no agent worker is running, so none can check the version")
        return [each.declaration for each in verdicts if each.declaration]

    async def _unrefused(self, question: Question, seconds: float) -> list[Verdict]:
        verdicts = await versions.ask(self._broker, question, seconds)
        if refused := [each for each in verdicts if each.refusal]:
            who = f"{len(refused)} of {len(verdicts)} workers, such as {refused[0].worker}"
            raise ConfigError(f"{refused[0].refusal} (refused by {who})")
        return verdicts

    async def _step(
        self, before: Rollout, known: dict[str, Declaration], step: Callable[[Rollout], Rollout]
    ) -> RolloutInfo:
        after = step(before)

        def guarded(stored: Rollout | None) -> Rollout:
            # It is `after` already if the reply to this very step was lost.
            if (stored or Rollout()) not in (before, after):
                raise ConflictError("someone else has just changed the rollout; look at it again")
            return after

        await self._definitions.declare(known, guarded)
        return await self.get()
