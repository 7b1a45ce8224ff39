"""The holder's loop: take, think, act, record, until the inbox has nothing more to do."""

from collections.abc import Callable

from reveil.actors.agent.acting.act import act
from reveil.actors.agent.dreaming import gives_way
from reveil.actors.agent.end import end
from reveil.actors.agent.intake.admit import admit, room, settles_at, wants_a_run
from reveil.actors.agent.intake.schedules import follow_declaration
from reveil.actors.agent.intake.screen import screen
from reveil.actors.agent.intake.take import take
from reveil.actors.agent.prompt.sessions import close_if_cold
from reveil.actors.agent.run import Act, End, Rest, Step, Think, next_step
from reveil.actors.agent.thinking.live import show_calls
from reveil.actors.agent.thinking.outages import tell_who_waits
from reveil.actors.agent.thinking.think import think
from reveil.actors.agent.wake import Wake
from reveil.broker.queues import timers
from reveil.broker.state import users
from reveil.config.errors import ConflictError


async def drain(wake: Wake, enough: Callable[[], bool]) -> bool:
    """Work until the baton is released (True), or until `enough` says so between steps (False)."""
    try:
        return await _go_round(wake, enough)
    finally:
        if wake.spans:
            wake.spans.close()


async def _go_round(wake: Wake, enough: Callable[[], bool]) -> bool:
    wake.inbox.unless_news()
    while not enough():
        try:
            await take(wake)
            await wake.shared.versions.follow(wake)
            await follow_declaration(wake)
            match await _plan(wake):
                case Think() if not await gives_way(wake):
                    await think(wake)
                case Act():
                    await show_calls(wake, act)
                case End(outcome, cause):
                    await end(wake, outcome, cause)
                case Rest(until) if _is_up_to_date(wake):
                    wake.inbox.stage(timers.wake_at(wake.keys, until))
                    if wake.inbox.suspended and (wake.inbox.pending or wake.inbox.journal):
                        wake.inbox.stage(timers.park(wake.keys))
                    await wake.inbox.release()
                    return True
        except ConflictError:
            wake.reload()
    return False


async def _plan(wake: Wake) -> Step | None:
    """The next step; None if there is none yet, though items are waiting."""
    inbox = wake.inbox
    if inbox.suspended:
        return Rest()
    if until := settles_at(wake):
        return Rest(until)
    if free := room(wake):
        if wake.agent.gates and await screen(wake):
            return None
        await admit(wake, free)
    if run := wake.session.run:
        tell_who_waits(wake)
        return next_step(run, wake.budget, inbox.now())
    return None if wants_a_run(wake) else Rest(await close_if_cold(wake))


def _is_up_to_date(wake: Wake) -> bool:
    """A commit on the way may have brought news, which the release would no longer notice."""
    return not wake.reader.behind and users.declared(wake.inbox) == wake.inbox.declared
