"""Taking a dream's edits back, and keeping those that were made since."""

import asyncio
from difflib import SequenceMatcher

from reveil.broker.broker import Broker
from reveil.broker.keys import UserKeys
from reveil.broker.memories import memory
from reveil.broker.memories.memory import History
from reveil.broker.memories.memory_draft import Draft
from reveil.config.errors import NotFoundError
from reveil.config.records import File


def standing(history: History, dream: str) -> History:
    """The versions that a dream wrote and that were not undone."""
    own = [(path, file) for path, files in history.items() for file in files if file.run == dream]
    undone = max((file.revision for _, file in own if file.by != "dream"), default="")
    found: History = {}
    for path, file in own:
        if file.revision > undone:
            found.setdefault(path, []).append(file)
    return found


async def undo(broker: Broker, keys: UserKeys, draft: Draft, history: History, dream: str) -> None:
    """Add to a draft what takes back all of a dream's edits."""

    async def text_of(path: str, file: File | None) -> str | None:
        return await memory.read(broker, keys, path, file) if file and not file.deleted else None

    texts, tainted = {}, set()
    for path, edits in standing(history, dream).items():
        versions = {file.revision: file for file in history[path]}
        text = await text_of(path, draft.files.get(path))
        for edit in reversed(edits):
            if edit.follows and edit.follows not in versions:
                raise NotFoundError(
                    f"{path} as it was before the dream is no longer kept; restore files one by one"
                )
            was = versions.get(edit.follows)
            before, after = await text_of(path, was), await text_of(path, edit)
            text = await asyncio.to_thread(revert, before, after, text)
            if any(file and file.tainted for file in (was, draft.files.get(path))):
                tainted.add(path)
        texts[path] = text
    # Deletions first, since they make room.
    for path, text in sorted(texts.items(), key=lambda pair: pair[1] is not None):
        if text is not None:
            draft.write(path, text, tainted=path in tainted)
        elif path in draft.files:
            draft.delete(path)


def revert(before: str | None, after: str | None, now: str | None) -> str | None:
    """`now`, without the edit from `before` to `after`. None stands for no file.

    Where a later edit touched the same lines both texts stay, since neither may be lost.
    """
    if now == after:
        return before
    if now is None:
        return None
    base = _lines(after)
    kept_before, restored = _compare(base, _lines(before))
    kept_now, added = _compare(base, _lines(now))
    lines = []
    for place in range(len(base) + 1):
        later = added.get(place, [])
        repeats = set(later)
        lines += [line for line in restored.get(place, []) if line not in repeats] + later
        if place in kept_before and place in kept_now:
            lines.append(base[place])
    return "".join(f"{line}\n" for line in lines) if lines or before is not None else None


def _lines(text: str | None) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _compare(base: list[str], other: list[str]) -> tuple[set[int], dict[int, list[str]]]:
    """The lines of `base` that `other` has too, and its own lines by the place they go before."""
    kept: set[int] = set()
    added = {}
    for kind, start, end, first, last in SequenceMatcher(None, base, other).get_opcodes():
        if kind == "equal":
            kept.update(range(start, end))
        else:
            added[start] = other[first:last]
    return kept, added
