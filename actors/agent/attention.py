"""Unprompted messages: within the allowance and outside quiet hours, or else in a digest."""

from datetime import datetime, time, timedelta
from typing import Literal

from msgspec.structs import replace

from reveil.actors.agent import counting
from reveil.actors.agent.wake import Wake
from reveil.broker.queues import timers
from reveil.broker.state import attention, figures
from reveil.broker.state.attention import Allowance
from reveil.config.attention import clock_time, quiet_span
from reveil.config.cron import instant, local, spoken
from reveil.config.events import Rating

Urgency = Literal["low", "normal", "urgent"]

_MOST_IN_DIGEST = 50
_MOST_UNJUDGED = 10
_UNDER_REVIEW = "digest_review"
_REPLY_WITHIN_MS = 4 * 3_600_000


def left(wake: Wake) -> str:
    """What the model is told before it decides whether to speak."""
    today = _today(wake)
    quiet = " It is quiet hours." * bool(_quiet_until(wake, wake.inbox.now()))
    return f"Messages left today: {max(0, today.daily - today.used)}; more go in a digest.{quiet}"


def offer(wake: Wake, text: str, urgency: Urgency, *, tainted: bool = False) -> str:
    """Send a message that nobody asked for, or hold it. Returns what became of it."""
    today, now = _today(wake), wake.inbox.now()
    quiet_until = _quiet_until(wake, now)
    has_room = urgency != "low" and today.used < today.daily
    if urgency == "urgent" and today.urgent < wake.agent.attention.urgent:
        today = replace(today, urgent=today.urgent + 1)
    elif has_room and not quiet_until:
        today = replace(today, used=today.used + 1)
    else:
        due = quiet_until if quiet_until and has_room else _next_digest(wake)
        attention.hold(wake.inbox, text)
        if prefix := wake.under_review:
            wake.inbox.swap_field(_UNDER_REVIEW, prefix)
        wake.inbox.stage(timers.ring_by(wake.keys, timers.DIGEST, due))
        return f"Held for a digest, by {spoken(due, wake.profile.timezone)}."
    _note_sent(wake, today, wake.say(text, tainted=tainted, unprompted=True))
    return "Sent."


async def send_digest(wake: Wake) -> None:
    """Send what was held, as one message."""
    inbox = wake.inbox
    await inbox.commit()
    if until := _quiet_until(wake, inbox.now()):
        inbox.stage(timers.ring_at(wake.keys, "", timers.DIGEST, until))
        return
    texts, more = await attention.release(inbox, _MOST_IN_DIGEST)
    if texts:
        lines = "\n".join("- " + text.replace("\n", "\n  ") for text in texts)
        whole = texts[0] if len(texts) == 1 else f"{wake.word('digest')}\n\n{lines}"
        with wake.written_earlier(inbox.fields.get(_UNDER_REVIEW, "")):
            _note_sent(wake, _today(wake), wake.say(whole, "digest", tainted=True, unprompted=True))
    if more:
        inbox.stage(timers.ring_at(wake.keys, "", timers.DIGEST, inbox.now()))
    else:
        inbox.stage(timers.silence(wake.keys, "", timers.DIGEST) + attention.no_more(inbox, texts))
        inbox.swap_field(_UNDER_REVIEW, "")


def on_reply(wake: Wake) -> None:
    """The user writes: soon after an unprompted message, that shows it was welcome."""
    if (stored := attention.get(wake.inbox)) and stored.unjudged:
        id, at, _ = stored.unjudged[-1]
        if wake.inbox.now() - at < _REPLY_WITHIN_MS and not _today(wake).welcomed:
            on_rating(wake, Rating(message=id, useful=True))


def on_rating(wake: Wake, rating: Rating) -> None:
    """The allowance grows by one for a useful message, and halves for one that was not."""
    today, limits = _today(wake), wake.agent.attention
    others = tuple(sent for sent in today.unjudged if sent[0] != rating.message)
    if others == today.unjudged:
        return
    daily = (
        min(today.daily + 1, limits.most) if rating.useful else max(today.daily // 2, limits.least)
    )
    welcomed = today.welcomed or rating.useful
    attention.put(wake.inbox, replace(today, daily=daily, welcomed=welcomed, unjudged=others))
    attention.count(wake.inbox, "useful", int(rating.useful))
    # With the message that it rates, so that no hour's or version's share is above one.
    _, at, version = next(sent for sent in today.unjudged if sent not in others)
    wake.inbox.stage(figures.add(wake.keys.shard, at, version, {"useful": int(rating.useful)}))


def _today(wake: Wake) -> Allowance:
    """A day on which the whole allowance was used and none of it welcomed lowers it by one."""
    limits, day = wake.agent.attention, str(local(wake.inbox.now(), wake.profile.timezone).date())
    last = attention.get(wake.inbox) or Allowance(limits.daily, day)
    if last.day >= day:
        return last
    daily = last.daily - (last.used >= last.daily and not last.welcomed)
    return Allowance(min(max(daily, limits.least), limits.most), day, unjudged=last.unjudged)


def _note_sent(wake: Wake, today: Allowance, id: str | None) -> None:
    if id:
        now, version = wake.inbox.now(), counting.version(wake)
        unjudged = (*today.unjudged, (id, now, version))[-_MOST_UNJUDGED:]
        attention.put(wake.inbox, replace(today, unjudged=unjudged))
        attention.count(wake.inbox, "unprompted")
        wake.inbox.stage(figures.add(wake.keys.shard, now, version, {"unprompted": 1}))


def _quiet_until(wake: Wake, at: int) -> int | None:
    """When the quiet hours end that an instant is in."""
    own = wake.profile.quiet_hours
    span = quiet_span(wake.agent.attention.quiet_hours if own is None else own)
    if span is None:
        return None
    (start, end), now = span, local(at, wake.profile.timezone).time()
    inside = start <= now < end if start <= end else not end <= now < start
    return _next(wake, end, at) if inside else None


def _next_digest(wake: Wake) -> int:
    due = _next(wake, clock_time(wake.agent.attention.digest_at), wake.inbox.now())
    return _quiet_until(wake, due) or due


def _next(wake: Wake, on_the_clock: time, after: int) -> int:
    zone = wake.profile.timezone
    today = datetime.combine(local(after, zone).date(), on_the_clock)
    times = (instant(today + timedelta(days), zone) for days in range(3))
    return next(at for at in times if at > after)
