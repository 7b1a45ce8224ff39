"""Opening and closing sessions. A closed one moves to the object store."""

from reveil.actors.agent.prompt import briefing, framing
from reveil.actors.agent.run import is_open_turn
from reveil.actors.agent.session import Session
from reveil.actors.agent.wake import Wake
from reveil.broker.state import requests
from reveil.config.journal import Ended, Heard, Line, Noted, Opened, Replied
from reveil.config.money import nanos
from reveil.config.names import JOB_THREAD, new_id
from reveil.config.records import FORMAT, Decided, Stimulus

_MOST_BYTES = 1_000_000
# Whatever ended such a run is still in its transcript, and would end the next one too.
_SPOILING = {"refused", "too_long", "model_error", "crashed"}


async def prepare(wake: Wake, items: list[Stimulus]) -> str:
    """Have a session for the items, told of its user. Returns the revision of what it was told."""
    session, version = wake.session, wake.persona_of(items[-1]).version
    if session.run:
        return next(session.latest(Heard)).memory
    if not session.entries:
        await _open(wake, version, await _recall(wake), items)
    elif _is_unfit(wake, version) or await _cold_at(wake) == 0:
        recent = briefing.recent_lines(session)
        await _close(wake)
        await _open(wake, version, recent, items)
    elif next(session.latest(Heard)).memory != briefing.revision(wake):
        await wake.inbox.commit()
        text, tainted = await briefing.update(wake)
        wake.record(Noted("changed", framing.encode([framing.note(text)]), tainted))
    return briefing.revision(wake)


async def _open(wake: Wake, version: str, recent: tuple[Line, ...], items: list[Stimulus]) -> None:
    inbox = wake.inbox
    await inbox.commit()  # the briefing reads what this wake has changed so far
    text, tainted = await briefing.opening(wake, recent, items)
    content = framing.encode([framing.note(text)])
    wake.record(
        Opened(FORMAT, new_id(inbox.now()), version, content, inbox.previous, recent, tainted)
    )


async def close_if_cold(wake: Wake) -> int | None:
    """Close a session that has gone cold. Returns when to look again, if ever."""
    if not wake.session.entries:
        return None
    if (cold_at := await _cold_at(wake)) != 0:
        return cold_at
    await _close(wake)
    return None


async def _cold_at(wake: Wake) -> int | None:
    """When the session goes cold: 0 if it has, and None while a request keeps it open."""
    if wake.thread.startswith(JOB_THREAD):  # no second run follows a job
        return 0
    cold_at = next(wake.session.latest(Ended)).at + round(wake.agent.session_idle_seconds * 1000)
    if cold_at > wake.inbox.now():
        return cold_at
    # A request that was just decided is gone from Redis, and its answer is on its way here.
    if any(isinstance(item, Decided) for item in wake.inbox.pending):
        return None
    await wake.inbox.commit()
    waiting = await requests.get_all(wake.broker.redis, wake.keys)
    return None if any(request.thread == wake.thread for request in waiting) else 0


def _is_unfit(wake: Wake, version: str) -> bool:
    session = wake.session
    reply = next(session.latest(Replied), None)
    size = session.size(0)
    # A transcript that takes much of a run's money to read would leave none for the run.
    reading = wake.agent.price(wake.persona.models[0].name).worst_case(size.at_most, 0)
    return (
        session.opened.version != version
        or next(session.latest(Ended)).outcome in _SPOILING
        or len(wake.inbox.journal) > _MOST_BYTES
        or (reply is not None and is_open_turn(reply))
        or size.likely > wake.agent.context_tokens * 0.6
        or reading > nanos(wake.budget.usd_per_run) / 3
    )


async def _close(wake: Wake) -> None:
    await wake.inbox.commit()  # a conflict after the upload would leave a second copy
    ref = await wake.broker.objects.put(wake.user, bytes(wake.inbox.journal))
    wake.inbox.replace_session(ref)
    wake.session = Session()


async def _recall(wake: Wake) -> tuple[Line, ...]:
    previous = wake.inbox.previous
    journal = await wake.broker.objects.get(wake.user, previous) if previous else None
    return briefing.recent_lines(Session(journal)) if journal else ()
