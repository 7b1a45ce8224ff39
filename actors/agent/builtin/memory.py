"""Anthropic's memory tool, over one user's files."""

from typing import Any

import msgspec
from msgspec import Struct

from reveil.actors.agent.acting.deferral import defer
from reveil.actors.agent.acting.results import Result
from reveil.actors.agent.prompt import framing
from reveil.actors.agent.run import Call
from reveil.actors.agent.wake import Wake
from reveil.broker.memories import memory
from reveil.broker.memories.memory_draft import Draft, Writer, confine
from reveil.config.dreaming import DREAM_THREAD
from reveil.config.errors import NotFoundError, ToolError
from reveil.config.journal import Returned
from reveil.config.tools import Tool

DEFINITION = {"type": "memory_20250818", "name": "memory"}


class _Command(Struct, tag_field="command", tag=str.lower):
    pass


class View(_Command):
    path: str
    view_range: tuple[int, int] | None = None


class Create(_Command):
    path: str
    file_text: str


class Replace(_Command, tag="str_replace"):
    path: str
    old_str: str
    new_str: str = ""


class Insert(_Command):
    path: str
    insert_line: int
    insert_text: str


class Delete(_Command):
    path: str


class Rename(_Command):
    old_path: str
    new_path: str


def tool_for(call: Call) -> Tool:
    """The tool as policies see it: its tier depends on the command."""
    is_view = isinstance(_command(call.input), View)
    return Tool("memory", "read" if is_view else "write", run, DEFINITION)


async def run(wake: Wake, call: Call) -> Result:
    """Carry out one command. One that fails changes nothing."""
    command, inbox = _command(call.input), wake.inbox
    # A policy may have had another approver allow it, or a rename, which shows no text.
    vouched = call.approved == "user" and not isinstance(command, Rename)
    tainted = wake.session.tainted and not vouched
    writer = Writer("dream" if wake.thread == DREAM_THREAD else "run", wake.run.id, tainted)
    draft = await Draft.open(wake.broker, wake.keys, wake.agent.limits, writer, inbox.now())
    try:
        result = await _Files(wake, draft).carry_out(command)
        # Whatever the command: a rename of a folder can put a file there too.
        if memory.INSTRUCTIONS in draft.edited and not vouched and _is_suspect(wake, draft):
            return await _ask_first(wake, call)
        if draft.edited:
            inbox.stage(await draft.change())
            inbox.fields[memory.REVISION] = draft.revision
    except NotFoundError as error:
        raise ToolError(str(error)) from None
    return result


def _command(input: Any) -> Any:
    try:
        return msgspec.convert(input, View | Create | Replace | Insert | Delete | Rename)
    except msgspec.ValidationError as error:
        raise ToolError(f"Invalid arguments for memory: {error}") from None


def _is_suspect(wake: Wake, draft: Draft) -> bool:
    return wake.session.tainted or draft.edited[memory.INSTRUCTIONS].tainted


async def _ask_first(wake: Wake, call: Call) -> Result:
    if wake.run.task:
        raise ToolError("Only the user can allow a change to their standing instructions now.")
    if call.input.get("command") == "rename":  # the user could not see what they approve
        raise ToolError("Write the standing instructions out, rather than renaming a file.")
    return await defer(wake, "memory", call.input, wake.word("instructions"))


class _Files:
    def __init__(self, wake: Wake, draft: Draft) -> None:
        self._wake = wake
        self._draft = draft

    async def carry_out(self, command: Any) -> Result:
        match command:
            case View():
                return await self._view(confine(command.path), command.view_range)
            case Create():
                return await self._create(confine(command.path), command.file_text)
            case Replace() | Insert():
                return await self._edit(confine(command.path), command)
            case Delete():
                return self._delete(confine(command.path))
        return await self._rename(confine(command.old_path), confine(command.new_path))

    async def _view(self, path: str, lines: tuple[int, int] | None) -> Result:
        files = self._draft.files
        if path not in files:
            inside = self._draft.under(path)
            listing = "".join(f"\n{files[file].size}\t{file}" for file in inside)
            text = await framing.bounded(self._wake, f"Files in {path}:{listing or ' none'}")
            return Result(text, tainted=any(files[file].tainted for file in inside))
        first, last = lines or (1, -1)
        every = (await self._draft.read(path)).split("\n")
        if not 1 <= first <= len(every) or (last != -1 and last < first):
            raise ToolError(f"view_range must be within 1 to {len(every)}.")
        wanted = enumerate(every[first - 1 : None if last == -1 else last], first)
        shown = "\n".join(f"{number:6}\t{line}" for number, line in wanted)
        saw = {path: files[path].revision}
        text = await framing.bounded(self._wake, f"{path}:\n{shown}")
        return Result(text, saw=saw, tainted=files[path].tainted)

    async def _create(self, path: str, text: str) -> Result:
        # Written over unseen, another writer's lines would be lost.
        if path in self._draft.files and not self._is_known(path):
            now = await self._view(path, None)
            words = "Conflict: the file has content that you have not seen, so nothing was written."
            return now._replace(text=f"{words} Merge and write again. {now.text}", error=True)
        self._draft.write(path, text)
        return Result(f"Wrote {path}.", saw={path: self._draft.revision})

    async def _edit(self, path: str, command: Replace | Insert) -> Result:
        text, known = await self._draft.read(path), self._is_known(path)
        if self._wake.thread == DREAM_THREAD:
            self._check_unchanged(path)
        self._draft.amend(path, _edited(text, command))
        return Result(f"Edited {path}.", saw={path: self._draft.revision} if known else None)

    def _delete(self, path: str) -> Result:
        for file in self._inside(path):
            self._check_unchanged(file)
            self._draft.delete(file)
        return Result(f"Deleted {path}.")

    async def _rename(self, old: str, new: str) -> Result:
        draft = self._draft
        moves = {file: new + file.removeprefix(old) for file in self._inside(old)}
        if taken := next((target for target in moves.values() if target in draft.files), None):
            raise ToolError(f"{taken} exists already.")
        saw = {target: draft.revision for file, target in moves.items() if self._is_known(file)}
        for file, target in moves.items():
            text, tainted = await draft.read(file), draft.files[file].tainted
            draft.delete(file)
            draft.write(target, text, tainted=tainted)
        return Result(f"Renamed {old} to {new}.", saw=saw)

    def _inside(self, path: str) -> list[str]:
        if path == memory.ROOT:
            raise ToolError(f"{path} itself cannot be changed. Name a file in it.")
        return self._draft.under(path)

    def _check_unchanged(self, path: str) -> None:
        """A dream must have read what it changes, or it could undo an edit made as it ran."""
        must_know = self._seen(path) or self._wake.thread == DREAM_THREAD
        if must_know and not self._is_known(path):
            raise ToolError(f"Conflict: {path} has content that you have not seen. View it first.")

    def _seen(self, path: str) -> str | None:
        results = self._wake.session.latest(Returned)
        return next((r.saw[path] for r in results if r.saw and path in r.saw), None)

    def _is_known(self, path: str) -> bool:
        return self._seen(path) == self._draft.files[path].revision


def _edited(text: str, command: Replace | Insert) -> str:
    if isinstance(command, Replace):
        if not command.old_str or (count := text.count(command.old_str)) != 1:
            found = f"{count} times" if command.old_str else "everywhere"
            raise ToolError(f"old_str must appear exactly once, and it appears {found}.")
        return text.replace(command.old_str, command.new_str)
    lines = text.removesuffix("\n").split("\n") if text else []
    if not 0 <= command.insert_line <= len(lines):
        raise ToolError(f"insert_line must be within 0 to {len(lines)}.")
    lines.insert(command.insert_line, command.insert_text.removesuffix("\n"))
    return "\n".join(lines) + "\n"
