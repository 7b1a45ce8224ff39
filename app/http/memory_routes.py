"""A user's memory, under /v1/users/{user}. A file's `path` is taken from /memories on."""

from datetime import datetime
from typing import Annotated

from litestar import delete, get, post, put
from litestar.params import FromQuery, JSONBody, QueryParameter
from msgspec import Struct

from reveil.broker.memories.memory import ROOT
from reveil.config.errors import InvalidInputError
from reveil.http.parameters import After, Call, Id, Library, Limit
from reveil.http.views import listed, own
from reveil.operations.memory import By, FileDetail, FileInfo
from reveil.operations.pages import LIMIT, Page
from reveil.operations.search import Found, Utterance

_FILE = "/memory/files/{path:path}"


class Content(Struct, frozen=True, forbid_unknown_fields=True):
    """A file's text. To replace a file, give the `revision` that you read."""

    text: str
    revision: str | None = None


class Lines(Struct, frozen=True, forbid_unknown_fields=True):
    """Text for the end of a file."""

    text: str


@get("/memory")
async def list_files(
    request: Call,
    client: Library,
    user: Id,
    at: Annotated[datetime | None, QueryParameter(description="With its offset from UTC.")] = None,
    after: After = None,
    limit: Limit = LIMIT,
) -> Page[FileInfo]:
    """The files, by path: as they are, or as they were at a time."""
    if at and at.tzinfo is None:
        raise InvalidInputError('"at" has no offset from UTC; end it with Z')
    return await listed(
        request.user, client.memory.page(user=user, at=at, after=after, limit=limit)
    )


@get(_FILE)
async def read_file(
    client: Library, user: Id, path: Id, revision: FromQuery[str | None] = None
) -> FileDetail:
    """A file, or an earlier version of it."""
    return await client.memory.get(_whole(path), user=user, revision=revision)


@put(_FILE)
async def write_file(
    request: Call, client: Library, user: Id, path: Id, data: JSONBody[Content]
) -> FileInfo:
    """Create or replace a file. 409 if it has changed since it was read."""
    return await client.memory.write(
        _whole(path), data.text, user=user, revision=data.revision, by=_by(request)
    )


@post(_FILE, status_code=200)
async def append_to_file(
    request: Call, client: Library, user: Id, path: Id, data: JSONBody[Lines]
) -> FileInfo:
    """Add lines to a file, which is created if need be."""
    return await client.memory.append(_whole(path), data.text, user=user, by=_by(request))


@delete(_FILE, status_code=200)
async def delete_file(
    request: Call, client: Library, user: Id, path: Id, revision: FromQuery[str | None] = None
) -> FileInfo:
    """Remove a file. Its versions stay."""
    return await client.memory.delete(_whole(path), user=user, revision=revision, by=_by(request))


@get("/memory/versions")
async def list_file_versions(
    request: Call,
    client: Library,
    user: Id,
    path: FromQuery[str | None] = None,
    after: After = None,
    limit: Limit = LIMIT,
) -> Page[FileInfo]:
    """The versions of one file or of all, deletions included, newest first."""
    found = client.memory.versions(path and _whole(path), user=user, after=after, limit=limit)
    return await listed(request.user, found)


@post("/memory/restore", status_code=200)
async def restore_file(
    request: Call, client: Library, user: Id, path: FromQuery[str], revision: FromQuery[str]
) -> FileInfo:
    """Write an earlier version of a file as its newest."""
    return await client.memory.restore(_whole(path), revision, user=user, by=_by(request))


@post("/memory/undo", status_code=200)
async def undo_dream(
    request: Call, client: Library, user: Id, dream: FromQuery[str | None] = None
) -> list[FileInfo]:
    """Take back what a dream changed; by default the latest."""
    return list(await client.memory.undo(dream, user=user, by=_by(request)))


@get("/memory/search")
async def search_memory(
    request: Call, client: Library, user: Id, q: FromQuery[str], limit: Limit = 10
) -> Found:
    """Look for words in the files and the conversations."""
    found = client.memory.search(q, user=user, limit=limit)
    return await own(request.user, found, Found((), 0, 0, True))


@get("/memory/conversations/{session:str}")
async def get_conversation(client: Library, user: Id, session: Id) -> list[Utterance]:
    """The messages of a session that a hit points to."""
    return list(await client.memory.conversation(session, user=user))


def _whole(path: str) -> str:
    """With or without the root, so that a listing's ids can be used as they are."""
    path = "/" + path.lstrip("/")
    return path if path.startswith(f"{ROOT}/") else ROOT + path


def _by(request: Call) -> By:
    return "user" if request.user.role == "user" else "operator"
