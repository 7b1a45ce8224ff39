"""The stored versions: their manifests, their figures, and what a shadow would have said."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from reveil.broker.broker import Broker
from reveil.broker.change import dump
from reveil.broker.inboxes import shadows
from reveil.broker.state import figures, versions
from reveil.broker.state.definitions import Definitions
from reveil.broker.watching import history
from reveil.broker.watching.indexes import Mark
from reveil.config.errors import NotFoundError
from reveil.config.names import check_address
from reveil.config.outbound import OutboundRequest, RunEnded
from reveil.config.records import QUESTION
from reveil.config.rollout import BASE, Rollout, version_of
from reveil.operations.figures import MOST_HOURS, PROPOSALS, sums
from reveil.operations.messages import Said
from reveil.operations.pages import LIMIT, Page, Paging, moment

_MESSAGES_SEARCHED = 200


class VersionInfo(Struct, frozen=True):
    """A version, and its figures over the days for which they are kept. See `Sums` for those.

    Attributes:
        id: The version; or with ":shadow", its shadow, which has a row of its own.
        stage: "everyone", who has it on trial, or empty.
        accepted_share: Of its reviewed messages and its requests, those accepted without rework.
        decided: How many of those there were.
    """

    id: str
    version: str
    stage: str
    accepted_share: float | None
    decided: int
    runs: int
    failed: int
    usd: float
    usd_per_task: float | None
    seconds_per_run: float | None
    useful_share: float | None
    applied: datetime | None
    file: str


class VersionDetail(VersionInfo, frozen=True):
    """With its manifest, as YAML."""

    manifest: str


class ShadowRun(Struct, frozen=True):
    """A run of a shadow: what it would have said, and what was said to the same events."""

    id: str
    user: str
    began: datetime
    outcome: str
    usd: float
    tools: tuple[str, ...]
    shadow: tuple[str, ...]
    live: tuple[str, ...]


class Versions:
    """`client.versions`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def page(self, *, after: str | None = None, limit: int = LIMIT) -> Page[VersionInfo]:
        """The versions, newest first. The last is "base", the workers' own definition."""
        rows = [
            (each, 0 if each.version == BASE else int(each.version[1:]))
            for each in await self.all()
        ]
        return Paging(after, limit).cut((Mark(1 / (n + 1), each.id), each) for each, n in rows)

    async def all(self) -> list[VersionInfo]:
        """Every version and shadow, oldest first."""
        broker = self._broker
        rollout = (await Definitions(broker).in_force()).rollout or Rollout()
        counts, existing = await _counts(broker), await shadows.listed(broker)
        rows = []
        for version, applied in {BASE: None, **await versions.get_all(broker)}.items():
            facts = {"version": version, "file": applied.file if applied else ""}
            when = {"applied": moment(applied.at) if applied else None}
            rows.append(_info(version, _stage(rollout, version), counts[version], facts | when))
            if shadow := existing.get(version):
                is_on = rollout.candidate == version and rollout.stage.shadow
                stage = f"shadow of {_percent(rollout.stage.fraction or 1)}" if is_on else ""
                own = (await _counts(shadow))[BASE]
                rows.append(_info(f"{version}:shadow", stage, own, facts | when))
        return rows

    async def get(self, id: str, *, user: None = None) -> VersionDetail:
        """One version, with its manifest."""
        import yaml

        from reveil.manifests.reading import from_stored
        from reveil.manifests.shapes import content

        listed = {each.id: each for each in await self.all()}
        if (info := listed.get(id) or listed.get(f"v{id}")) is None:
            raise NotFoundError(f"there is no version {id[:80]!r}; see `reveil get versions`")
        stored = await versions.manifest(self._broker, info.version)
        data = content(from_stored(stored)) if stored else None
        text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True) if data else ""
        return VersionDetail(**asdict(info), manifest=text)

    async def shadow_runs(
        self,
        version: str | None = None,
        *,
        user: str | None = None,
        after: str | None = None,
        limit: int = LIMIT,
    ) -> Page[ShadowRun]:
        """A shadow's runs, newest first; by default those of the newest version that has one."""
        paging, existing = Paging(after, limit), await shadows.existing(self._broker)
        version = version or max(existing, key=lambda each: int(each[1:]), default="")
        if (shadow := existing.get(version.removesuffix(":shadow"))) is None:
            raise NotFoundError(
                "there is no such shadow; start one with `reveil apply FILE --shadow`"
            )
        found = history.newest(
            shadow, user and check_address(user).user, int(paging.after.score) if after else None
        )
        page = await paging.take((Mark(sequence), run) async for sequence, run in found)
        return Page(tuple([await self._beside(shadow, run) for run in page.items]), page.next)

    async def _beside(self, shadow: Broker, run: RunEnded) -> ShadowRun:
        own = await _said(shadow, run.user, lambda item: item.run == run.id)
        live = await _said(
            self._broker, run.user, lambda item: bool({*item.events} & {*run.events})
        )
        began = moment(run.began)
        return ShadowRun(run.id, run.user, began, run.outcome, run.usd, run.tools, own, live)


async def _said(broker: Broker, user: str, wanted: Callable[[Said], bool]) -> tuple[str, ...]:
    texts, searched = [], 0
    async for _, item in history.said(broker, user):
        if wanted(item):
            texts.append(item.text)
            if isinstance(item, OutboundRequest) and item.tool != QUESTION:
                texts[-1] += f" {dump(item.input)}"
        elif texts or (searched := searched + 1) > _MESSAGES_SEARCHED:
            break
    return tuple(reversed(texts))


async def _counts(broker: Broker) -> dict[str, Counter[str]]:
    last = await broker.now() // figures.HOUR_MS
    by_version: dict[str, Counter[str]] = defaultdict(Counter)
    for (_, prefix), counts in (await figures.read(broker, last - MOST_HOURS + 1, last)).items():
        by_version[version_of(prefix)].update(counts)
    return by_version


def _info(id: str, stage: str, counts: Counter[str], facts: dict[str, Any]) -> VersionInfo:
    found = sums(counts, None, id)
    shared = {*VersionInfo.__struct_fields__} & {*found.__struct_fields__} - {"version"}
    values = {name: getattr(found, name) for name in shared}
    decided = sum(counts[name] for name in PROPOSALS)
    return VersionInfo(id=id, stage=stage, decided=decided, **facts, **values)


def _stage(rollout: Rollout, version: str) -> str:
    stage, parts = rollout.stage, []
    if version == rollout.stable:
        return "everyone else" if stage.users or stage.live_fraction else "everyone"
    if version != rollout.candidate:
        return ""
    if stage.users:
        parts.append(f"{len(stage.users)} named")
    if stage.live_fraction:
        parts.append(_percent(stage.live_fraction) + " reviewed" * stage.review)
    return " and ".join(parts)


def _percent(fraction: float) -> str:
    return f"{fraction * 100:g}%"
