"""What becomes of a request: answered, denied, approved or expired, and in each case once."""

from hmac import compare_digest

import msgspec
import structlog
from msgspec import Struct
from msgspec.structs import replace

from reveil.actors.agent import counting
from reveil.actors.agent.acting import auditing
from reveil.actors.agent.acting.deferral import tell
from reveil.actors.agent.wake import Wake
from reveil.broker.privacy import tombstones
from reveil.broker.queues import timers
from reveil.broker.state import requests
from reveil.config.events import Answer, Posted
from reveil.config.names import Address
from reveil.config.records import QUESTION, Decided, Request

log = structlog.get_logger()


class _News(Struct, frozen=True):
    ask: Request | None = None
    void: Request | None = None
    decided: Decided | None = None


async def answer(wake: Wake, given: Answer, at: int, trace: str = "") -> None:
    """Apply an answer, judged by the time at which the stream stored it."""
    event = "" if given.id is None else str(given.id)
    token = given.request.strip()
    request = await _load(wake, token.partition("-")[0])
    if (
        request is None
        or request.approver
        or not compare_digest(request.token.encode(), token.encode())
    ):
        wake.acknowledge(given, "already_decided")
        return
    decided = replace(_expired(request), source=given.source, reply_to=given.reply_to)
    if trace:
        decided = replace(decided, trace=f"{request.trace} {trace}")
    if at > request.expires:
        wake.acknowledge(given, "request_expired")
    elif request.tool == QUESTION:
        text = given.text or {True: "Yes.", False: "No.", None: ""}[given.approved]
        decided = replace(decided, verdict="answered", text=text, event=event)
    else:
        edited = given.approved is True and given.input not in (None, request.input)
        decided = replace(
            decided,
            verdict="approved" if given.approved is True else "denied",
            input=given.input if edited else request.input,
            edited=edited,
            text=given.text or "",
            event=event,
        )
    _decide(wake, request, decided)
    if request.owner and decided.verdict != "expired":
        wake.acknowledge(given, "decided")


async def receive(wake: Wake, posted: Posted) -> None:
    """Apply word from another user's inbox, where one of them approves for the other."""
    try:
        news = msgspec.convert(posted.news, _News)
    except msgspec.ValidationError as error:  # raised, it would stop the inbox at each takeover
        log.warning("posted.malformed", user=wake.user, cause=str(error)[:300])
        return
    match news:
        case _News(ask=Request() as copy) if copy.owner == posted.sender != "":
            if await tombstones.is_gone(wake.broker, wake.broker.keys.of(Address(copy.owner))):
                return  # it was on its way when its owner was erased
            wake.inbox.stage(requests.add(wake.keys, copy))
            wake.ask(copy)
        case _News(void=Request(id=id)):
            if (mine := await _load(wake, id)) and mine.owner == posted.sender:
                wake.inbox.stage(requests.close(wake.keys, mine))
        case _News(decided=Decided() as decided) if decided.by == posted.sender != "":
            if (mine := await _load(wake, decided.request)) and mine.approver == posted.sender:
                _decide(wake, mine, decided)


async def expire(wake: Wake, key: str) -> None:
    """Close a request whose time is up."""
    request = await _load(wake, key.removeprefix(timers.EXPIRY))
    if request is None:
        wake.inbox.stage(timers.silence(wake.keys, wake.thread, key))
    elif wake.inbox.now() >= request.expires:
        _decide(wake, request, _expired(request))


async def _load(wake: Wake, id: str) -> Request | None:
    await wake.inbox.commit()  # an earlier answer of this very batch may have closed it
    return await requests.get(wake.broker.redis, wake.keys, id)


def _expired(request: Request) -> Decided:
    return Decided(
        request.id,
        request.tool,
        request.input,
        "expired",
        tainted=request.tainted,
        trace=request.trace,
    )


def _decide(wake: Wake, request: Request, decided: Decided) -> None:
    inbox = wake.inbox
    inbox.stage(requests.close(wake.keys, request))
    if request.owner:
        # Where the approver answered from is theirs, and stays out of the owner's journal.
        word = replace(decided, by=wake.user, event="", source=None, reply_to=None)
        tell(wake, request.owner, decided=word)
        return
    counting.request_decided(wake, request, decided)
    if decided.verdict == "denied":
        auditing.note_denial(wake, request, decided)
    if request.thread == wake.thread:
        inbox.pending += (decided,)
    else:
        parcel = timers.Parcel(decided)
        inbox.stage(timers.post(wake.keys, request.thread, request.id, parcel, inbox.now()))
