"""A change to memory in the making: the rules on paths and sizes, the same for every writer."""

import posixpath
from typing import NamedTuple, Self

from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.broker.keys import UserKeys
from reveil.broker.memories import memory
from reveil.broker.memories.memory import INSTRUCTIONS, ROOT
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.limits import Limits
from reveil.config.names import new_id, time_of
from reveil.config.records import Author, File

_MOST_IN_PATH = 200
_MOST_IN_SUMMARY = 80
_MOST_IN_INSTRUCTIONS = 8_000  # they are part of every wake's prompt


class Writer(NamedTuple):
    """Who writes, as `File` records it."""

    by: Author
    run: str = ""
    tainted: bool = False


def confine(path: str) -> str:
    """A path in its plain form. One outside the memory folder is refused."""
    plain = posixpath.normpath(path)
    if ".." in path.split("/") or not f"{plain}/".startswith(f"{ROOT}/"):
        raise InvalidInputError(f"the path must be inside {ROOT}")
    if len(plain) > _MOST_IN_PATH or not plain.isprintable():
        raise InvalidInputError(f"a path has at most {_MOST_IN_PATH} printable characters")
    return plain


class Draft:
    """A user's files with one writer's edits, which share a revision and are stored as one.

    Attributes:
        files: The entry of each file, edits included.
        edited: The entry of each path that was edited, deletions included.
    """

    def __init__(
        self,
        broker: Broker,
        keys: UserKeys,
        limits: Limits,
        writer: Writer,
        now: int,
        base: str,
        stored: dict[str, File],
    ) -> None:
        self._broker = broker
        self._keys = keys
        self._limits = limits
        self._writer = writer
        self._now = now
        self._base = base
        self._stored = stored
        self._texts: dict[str, str] = {}
        self.files = dict(stored)
        self.edited: dict[str, File] = {}
        # Or two writes within a millisecond could sort in the wrong order.
        self.revision = new_id(max(now, time_of(base) + 1))

    @classmethod
    async def open(
        cls, broker: Broker, keys: UserKeys, limits: Limits, writer: Writer, now: int
    ) -> Self:
        """Begin with the files as they are."""
        base = await memory.revision(broker.redis, keys)
        return cls(broker, keys, limits, writer, now, base, await memory.index(broker.redis, keys))

    def under(self, path: str) -> list[str]:
        """The file at a path, or those in the folder there."""
        found = [file for file in self.files if f"{file}/".startswith(f"{path}/")]
        if not found and path != ROOT:
            raise NotFoundError(f"the path {path} does not exist")
        return found

    async def read(self, path: str) -> str:
        """A file's text."""
        if path not in self.files:
            raise NotFoundError(f"there is no file {path}")
        if path in self._texts:
            return self._texts[path]
        return await memory.read(self._broker, self._keys, path, self.files[path])

    def write(self, path: str, text: str, *, tainted: bool = False) -> None:
        """Create or replace a file. With `tainted`, the text comes from a version that was."""
        self._check_place(confine(path))
        size = self._check_size(path, text)
        first_line = next((line for line in map(str.strip, text.splitlines()) if line), "")
        self.files[path] = self._edit(path, size, first_line[:_MOST_IN_SUMMARY], tainted, False)
        self._texts[path] = text

    def amend(self, path: str, text: str) -> None:
        """Write a text that was made from the file's own, and so keeps its mark."""
        self.write(path, text, tainted=path in self.files and self.files[path].tainted)

    def delete(self, path: str) -> None:
        """Remove a file."""
        self._edit(path, 0, "", False, True)
        del self.files[path]

    async def change(self) -> Change:
        """The edits. They conflict with any other change since the draft was opened."""
        change = memory.revise(self._keys, self._base, self.revision, self._now)
        for path, file in self.edited.items():
            text, was = self._texts.get(path, ""), self._stored.get(path)
            change += await memory.store(self._broker, self._keys, path, file, text, was)
        return change

    def _edit(self, path: str, size: int, summary: str, tainted: bool, deleted: bool) -> File:
        by, run, suspect = self._writer
        if by == "dream" and f"{path}/".startswith(f"{INSTRUCTIONS}/"):
            raise InvalidInputError(f"a dream cannot change {INSTRUCTIONS}")
        follows = self._stored[path].revision if path in self._stored else ""
        file = File(self.revision, size, summary, by, run, follows, tainted or suspect, deleted)
        self.edited[path] = file
        return file

    def _check_place(self, path: str) -> None:
        if path == ROOT or any(file.startswith(f"{path}/") for file in self.files):
            raise InvalidInputError(f"{path} is a folder; name a file in it")
        if file := next((file for file in self.files if path.startswith(f"{file}/")), None):
            raise InvalidInputError(f"{file} is a file, not a folder")

    def _check_size(self, path: str, text: str) -> int:
        try:
            size = len(text.encode())
        except UnicodeEncodeError:
            raise InvalidInputError("a memory file holds text, and this is not UTF-8") from None
        if path == INSTRUCTIONS and len(text) > _MOST_IN_INSTRUCTIONS:
            raise InvalidInputError(f"{path} holds at most {_MOST_IN_INSTRUCTIONS} characters")
        # Memory that is over a limit which was lowered can still be pruned.
        if path in self.files and size <= self.files[path].size:
            return size
        limits = self._limits
        others = [file.size for name, file in self.files.items() if name != path]
        if path not in self.files and len(others) >= limits.memory_files:
            raise InvalidInputError(
                f"memory holds at most {limits.memory_files} files; merge or delete some"
            )
        if sum(others) + size > limits.memory_bytes:
            raise InvalidInputError(f"memory holds at most {limits.memory_bytes} bytes; prune it")
        return size
