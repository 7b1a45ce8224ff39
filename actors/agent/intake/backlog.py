"""Overflow: waiting items beyond a few move to the object store, a page at a time."""

from itertools import takewhile

import msgspec
import structlog

from reveil.actors.agent.wake import Wake
from reveil.broker.storage import litter
from reveil.config.records import Decided, Page, Waiting, from_person, is_kept

log = structlog.get_logger()

MOST_BYTES = 128_000
_MOST_ITEMS = 100
_SMALL_BYTES = 4_000


async def spill(wake: Wake, just_queued_bytes: int) -> None:
    """Move the end of the queue out of Redis if it is long. Its head is about to be used."""
    pending = wake.inbox.pending
    if len(pending) < _MOST_ITEMS and just_queued_bytes < _SMALL_BYTES:
        return
    pages = [index for index, item in enumerate(pending) if isinstance(item, Page)]
    start = pages[-1] + 1 if pages else min(wake.agent.max_batch, _MOST_ITEMS // 2)
    tail = pending[start:]
    data = msgspec.json.encode(tail)
    if len(tail) >= _MOST_ITEMS or len(data) > MOST_BYTES:
        ref = await wake.inbox.keep(data)
        wake.inbox.pending = (*pending[:start], Page(ref))


async def refill(wake: Wake) -> None:
    """Bring a page back once only kept events, which start no run, are ahead of it."""
    inbox = wake.inbox
    kept = tuple(takewhile(is_kept, inbox.pending))
    page, *rest = inbox.pending[len(kept) :]
    if not isinstance(page, Page):
        return
    data = await wake.broker.objects.get(wake.user, page.ref)
    if data is None:
        log.error("inbox.page_missing", user=wake.user, ref=page.ref)
    items = msgspec.json.decode(data or b"[]", type=tuple[Waiting, ...])
    inbox.pending = (*kept, *(without_messages(items) if page.cancelled else items), *rest)
    inbox.stage(litter.add(wake.keys, page.ref))
    await inbox.commit()
    await litter.clear(wake.broker, wake.keys.shard, wake.user, page.ref)


def without_messages(pending: tuple[Waiting, ...]) -> tuple[Waiting, ...]:
    """What is left after a cancel: the user's words and approvals go, and other events stay."""
    return tuple(
        Page(item.ref, cancelled=True) if isinstance(item, Page) else item
        for item in pending
        if not from_person(item) or (isinstance(item, Decided) and item.verdict == "denied")
    )
