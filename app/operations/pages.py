"""What the operations share: pages, their cursors, and times."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from reveil.broker.watching.indexes import Mark
from reveil.config.base64url import from_text, to_text
from reveil.config.errors import InvalidInputError

T = TypeVar("T")

LIMIT = 50
MAX_LIMIT = 1000
_MOST_PASSED = 1000

Report = Callable[[int], object]
"""Hears how many items long work has done so far."""


class Page(Struct, Generic[T], frozen=True):
    """Part of a listing. Pass `next` as `after` for the part that follows; None at the end."""

    items: tuple[T, ...]
    next: str | None


class Paging:
    """A caller's `after` and `limit`, checked."""

    def __init__(self, after: str | None, limit: int) -> None:
        if not 1 <= limit <= MAX_LIMIT:
            raise InvalidInputError(f"the limit is {limit}; choose one from 1 to {MAX_LIMIT}")
        self.limit = limit
        self.after = _parse(after) if after else Mark()

    async def load(
        self,
        marks: AsyncIterator[Mark],
        load: Callable[[Mark], Awaitable[T | None]],
        wanted: Callable[[Mark], bool] | None = None,
    ) -> Page[T]:
        """A page of an index. A record that has gone since the index was read is left out."""
        found = await self.take(((mark, mark) async for mark in marks), wanted)
        items = await asyncio.gather(*map(load, found.items))
        return Page(tuple(item for item in items if item is not None), found.next)

    async def take(
        self, marked: AsyncIterator[tuple[Mark, T]], wanted: Callable[[T], bool] | None = None
    ) -> Page[T]:
        """A page of items that come in order, from the cursor on.

        It ends short once many were not `wanted`, or rare ones would cost a search of everything.
        """
        found, passed = [], 0
        async for mark, item in marked:
            if wanted is None or wanted(item):
                found.append((mark, item))
                if len(found) > self.limit:
                    break
            elif (passed := passed + 1) == _MOST_PASSED:
                return Page(self._page(found).items, _cursor(mark))
        return self._page(found)

    def cut(self, marked: Iterable[tuple[Mark, T]]) -> Page[T]:
        """A page of items that are all at hand."""
        following = (pair for pair in marked if pair[0] > self.after)
        return self._page(sorted(following, key=lambda pair: pair[0]))

    def _page(self, found: list[tuple[Mark, T]]) -> Page[T]:
        items = tuple(item for _, item in found[: self.limit])
        if len(found) <= self.limit:
            return Page(items, None)
        return Page(items, _cursor(found[self.limit - 1][0]))


async def every(page: Callable[..., Awaitable[Page[T]]]) -> AsyncIterator[T]:
    """The items of all pages of a listing, such as `client.users.page`."""
    after = None
    while True:
        found = await page(after=after, limit=MAX_LIMIT)
        for item in found.items:
            yield item
        if (after := found.next) is None:
            return


def _cursor(mark: Mark) -> str:
    return to_text(msgspec.json.encode(mark))


def _parse(cursor: str) -> Mark:
    try:
        mark = msgspec.json.decode(from_text(cursor), type=Mark)
    except ValueError:
        mark = None
    if mark is None or not math.isfinite(mark.score):
        raise InvalidInputError(f"{cursor[:80]!r} is not a cursor; use the one that a page gave")
    return mark


def moment(milliseconds: int) -> datetime:
    """A stored time."""
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)
