"""Versions, their rollout and reviews, under /v1."""

from typing import Literal

from litestar import get, post
from litestar.params import JSONBody
from msgspec import Struct

from reveil.config.rollout import Stage
from reveil.http.operator_routes import USER, Whose
from reveil.http.parameters import After, Id, Library, Limit
from reveil.operations.pages import LIMIT, Page
from reveil.operations.reviews import Review
from reveil.operations.rollout import Applied, RolloutInfo
from reveil.operations.versions import ShadowRun, VersionDetail, VersionInfo


class Application(Struct, frozen=True, forbid_unknown_fields=True):
    """`manifest` is YAML text, which errors call `name`. With no `stage`, everyone gets it."""

    manifest: str
    stage: Stage | Literal["everyone"] | None = None
    dry_run: bool = False
    name: str = "manifest"


class Trial(Struct, frozen=True, forbid_unknown_fields=True):
    """With no `version`, the one that is on trial."""

    stage: Stage
    version: str | None = None


class Promotion(Struct, frozen=True, forbid_unknown_fields=True):
    """With no `version`, the one that is on trial."""

    version: str | None = None


class Acceptance(Struct, frozen=True, forbid_unknown_fields=True):
    """`text` is sent in place of the message's own."""

    text: str | None = None


class Rejection(Struct, frozen=True, forbid_unknown_fields=True):
    """`reason` is for the agent."""

    reason: str | None = None


@get("/versions")
async def list_versions(
    client: Library, after: After = None, limit: Limit = LIMIT
) -> Page[VersionInfo]:
    """The versions and their figures, newest first."""
    return await client.versions.page(after=after, limit=limit)


@get("/versions/{id:str}")
async def get_version(client: Library, id: Id) -> VersionDetail:
    """One version, with its manifest."""
    return await client.versions.get(id)


@get("/versions/{id:str}/shadow")
async def list_shadow_runs(
    client: Library, id: Id, user: Whose = None, after: After = None, limit: Limit = LIMIT
) -> Page[ShadowRun]:
    """What the version's shadow would have said, beside what was said."""
    return await client.versions.shadow_runs(id, user=user, after=after, limit=limit)


@post("/versions", status_code=200, patient=True)
async def apply_version(client: Library, data: JSONBody[Application]) -> Applied:
    """Store a manifest and put it in force, if every worker that runs can load it."""
    return await client.rollout.apply(
        data.manifest, data.stage, dry_run=data.dry_run, name=data.name[:200]
    )


@get("/rollout")
async def get_rollout(client: Library) -> RolloutInfo:
    """Who has which version."""
    return await client.rollout.get()


@post("/rollout/stage", status_code=200, patient=True)
async def set_stage(client: Library, data: JSONBody[Trial]) -> RolloutInfo:
    """Put a version on trial, or move the one that is to another stage."""
    return await client.rollout.stage(data.stage, data.version)


@post("/rollout/promote", status_code=200, patient=True)
async def promote(client: Library, data: JSONBody[Promotion | None] = None) -> RolloutInfo:
    """Give everyone a version."""
    return await client.rollout.promote(data.version if data else None)


@post("/rollout/rollback", status_code=200)
async def rollback(client: Library) -> RolloutInfo:
    """End the trial. If there is none, give everyone the version that they had before."""
    return await client.rollout.rollback()


@get("/reviews")
async def list_reviews(
    client: Library, user: Whose = None, after: After = None, limit: Limit = LIMIT
) -> Page[Review]:
    """The messages that wait for a reviewer, oldest first."""
    return await client.reviews.page(user=user, after=after, limit=limit)


@post(f"{USER}/reviews/{{id:str}}/accept", status_code=200)
async def accept_review(
    client: Library, user: Id, id: Id, data: JSONBody[Acceptance | None] = None
) -> Review:
    """Let a message go, as it stands or edited."""
    return await client.reviews.accept(id, user=user, text=data.text if data else None)


@post(f"{USER}/reviews/{{id:str}}/reject", status_code=200)
async def reject_review(
    client: Library, user: Id, id: Id, data: JSONBody[Rejection | None] = None
) -> Review:
    """Drop a message."""
    return await client.reviews.reject(id, user=user, reason=data.reason if data else None)
