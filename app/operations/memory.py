"""A user's memory: its files, their versions, search, and dreams."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from reveil.broker.broker import Broker
from reveil.broker.keys import UserKeys
from reveil.broker.memories import memory, memory_undo
from reveil.broker.memories.memory_draft import Draft, Writer, confine
from reveil.broker.watching.indexes import Mark
from reveil.config.errors import ConflictError, InvalidInputError, NotFoundError
from reveil.config.records import Author, File
from reveil.operations.pages import LIMIT, Page, Paging, moment
from reveil.operations.search import Searching
from reveil.operations.users import known

By = Literal["operator", "user"]

_MOST_TRIES = 100
_END_OF_TIME = 2**48  # a page's marks ascend from 0


class FileInfo(Struct, frozen=True):
    """A version of a memory file.

    Attributes:
        id: Its path.
        size: In bytes.
        summary: Its first line.
        run: The run or dream that wrote it, or the dream that it undid.
        tainted: It was written in a session that had read untrusted text.
        deleted: This version is the file's deletion.
    """

    id: str
    user: str
    size: int
    revision: str
    summary: str
    at: datetime
    by: Author
    run: str
    tainted: bool
    deleted: bool


class FileDetail(FileInfo, frozen=True):
    """A version with its text."""

    text: str


class Memory(Searching):
    """`client.memory`. The model is told of a change at the start of its next run.

    `by` says on whose behalf a change is made. A `revision` that is given with one must be the
    file's latest, or `ConflictError` is raised.
    """

    async def page(
        self, *, user: str, after: str | None = None, limit: int = LIMIT, at: datetime | None = None
    ) -> Page[FileInfo]:
        """A user's files, by path: as they are, or as they were at a time."""
        redis, keys = self._broker.redis, await known(self._broker, user)
        if at is None:
            files = await memory.index(redis, keys)
        else:
            files = await memory.as_of(redis, keys, round(at.timestamp() * 1000))
        return Paging(after, limit).cut(
            (Mark(0, path), _info(user, path, file)) for path, file in files.items()
        )

    async def get(self, id: str, *, user: str, revision: str | None = None) -> FileDetail:
        """One file, or an earlier version of it."""
        keys, path = await known(self._broker, user), confine(id)
        file = await self._version(keys, path, revision)
        text = await memory.read(self._broker, keys, path, file)
        return FileDetail(**asdict(_info(user, path, file)), text=text)

    async def versions(
        self, id: str | None = None, *, user: str, after: str | None = None, limit: int = LIMIT
    ) -> Page[FileInfo]:
        """The versions of one file or of all, deletions included, newest first."""
        history = await memory.history(self._broker.redis, await known(self._broker, user))
        if id is not None and (id := confine(id)) not in history:
            raise _no_file(user, id)
        return Paging(after, limit).cut(
            (Mark(_END_OF_TIME - memory.written_at(file), path), _info(user, path, file))
            for path, files in history.items()
            if id in (None, path)
            for file in files
        )

    async def write(
        self, id: str, text: str, *, user: str, revision: str | None = None, by: By = "operator"
    ) -> FileInfo:
        """Create a file, or replace the `revision` of it that you read."""
        path = confine(id)

        async def edit(draft: Draft) -> None:
            _expect(draft, path, revision or "")
            draft.write(path, text)

        return (await self._change(user, by, edit))[0]

    async def append(self, id: str, text: str, *, user: str, by: By = "operator") -> FileInfo:
        """Add lines to the end of a file, which is created if need be. No other write is lost."""
        path = confine(id)

        async def edit(draft: Draft) -> None:
            old = await draft.read(path) if path in draft.files else ""
            parts = (part.removesuffix("\n") + "\n" for part in (old, text) if part)
            draft.amend(path, "".join(parts))

        return (await self._change(user, by, edit))[0]

    async def delete(
        self, id: str, *, user: str, revision: str | None = None, by: By = "operator"
    ) -> FileInfo:
        """Remove a file. Its versions stay, for as long as any do."""
        path = confine(id)

        async def edit(draft: Draft) -> None:
            if path not in draft.files:
                raise _no_file(user, path)
            if revision is not None:
                _expect(draft, path, revision)
            draft.delete(path)

        return (await self._change(user, by, edit))[0]

    async def restore(self, id: str, version: str, *, user: str, by: By = "operator") -> FileInfo:
        """Write the text of the revision `version` as a new one, also after a deletion."""
        old = await self.get(id, user=user, revision=version)
        if old.deleted:
            raise InvalidInputError(f"{version} is the file's deletion; restore an earlier one")

        async def edit(draft: Draft) -> None:
            draft.write(old.id, old.text, tainted=old.tainted)

        return (await self._change(user, by, edit))[0]

    async def undo(
        self, dream: str | None = None, *, user: str, by: By = "operator"
    ) -> tuple[FileInfo, ...]:
        """Take back all that a dream changed, and keep later edits. Returns the new versions.

        Args:
            dream: Its run's id; by default the latest dream that changed something.
        """
        broker, keys = self._broker, await known(self._broker, user)
        history = await memory.history(broker.redis, keys)
        dreams = {f.revision: f.run for each in history.values() for f in each if f.by == "dream"}
        id = dream or dreams.get(max(dreams, default=""), "")
        if id not in dreams.values():
            raise NotFoundError(f'"{user}" has no such dream; see `reveil memory versions`')

        async def edit(draft: Draft) -> None:
            history = await memory.history(broker.redis, keys)
            if not memory_undo.standing(history, id):
                raise InvalidInputError(f"dream {id} is undone already; name another by its id")
            await memory_undo.undo(broker, keys, draft, history, id)

        return await self._change(user, by, edit, id)

    async def _change(
        self, user: str, by: By, edit: Callable[[Draft], Awaitable[None]], run: str = ""
    ) -> tuple[FileInfo, ...]:
        if by not in ("operator", "user"):
            raise InvalidInputError(f'by is "operator" or "user", not {by!r}')
        broker, keys = self._broker, await known(self._broker, user)
        limits = await memory.declared_limits(broker)
        for _ in range(_MOST_TRIES):
            draft = await Draft.open(broker, keys, limits, Writer(by, run), await broker.now())
            await edit(draft)
            if not draft.edited or await _store(broker, keys, draft):
                return tuple(_info(user, path, file) for path, file in draft.edited.items())
        raise ConflictError(f'the memory of "{user}" keeps changing; try again')

    async def _version(self, keys: UserKeys, path: str, revision: str | None) -> File:
        redis = self._broker.redis
        if revision is None:
            if file := await redis.record(keys.index, path, File):
                return file
            raise _no_file(keys.user, path)
        for file in (await memory.history(redis, keys)).get(path, []):
            if file.revision == revision:
                return file
        raise NotFoundError(
            f"{path} has no revision {revision[:80]!r}; see `reveil memory versions`"
        )


async def _store(broker: Broker, keys: UserKeys, draft: Draft) -> bool:
    if await broker.transact(await draft.change()):
        return True
    # A script whose reply was lost is refused the second time, and a new try would append twice.
    history = await memory.history(broker.redis, keys)
    return any(file.revision == draft.revision for files in history.values() for file in files)


def _expect(draft: Draft, path: str, revision: str) -> None:
    latest = draft.files[path].revision if path in draft.files else ""
    if latest != revision:
        state = f"is at revision {latest}" if latest else "has been deleted"
        advice = "read it, merge, and give that revision" if latest else "give no revision"
        raise ConflictError(f"{path} {state}, so nothing was changed; {advice}")


def _no_file(user: str, path: str) -> NotFoundError:
    return NotFoundError(f'"{user}" has no file {path!r}; see `reveil get memory`')


def _info(user: str, path: str, file: File) -> FileInfo:
    return FileInfo(
        id=path,
        user=user,
        size=file.size,
        revision=file.revision,
        summary=file.summary,
        at=moment(memory.written_at(file)),
        by=file.by,
        run=file.run,
        tainted=file.tainted,
        deleted=file.deleted,
    )
