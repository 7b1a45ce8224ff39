"""Many calls, a few at a time: all at once, they would stall the loop or flood a connection."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """The items in lists of this size; the last may be shorter."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


async def for_each(items: Iterable[T], call: Callable[[T], Awaitable[R]], at_once: int) -> list[R]:
    """The result of a call for each item, in their order."""
    results: list[R] = []
    for batch in batches(items, at_once):
        # One alone is the usual case, and needs no task.
        results += await asyncio.gather(*map(call, batch)) if batch[1:] else [await call(batch[0])]
    return results
