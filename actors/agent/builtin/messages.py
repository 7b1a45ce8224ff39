"""Speaking without being spoken to."""

from reveil.actors.agent import attention, counting
from reveil.actors.agent.builtin.timers import read_time
from reveil.actors.agent.wake import Wake
from reveil.broker.queues import timers
from reveil.config.cron import instant, spoken
from reveil.config.errors import ToolError
from reveil.config.names import new_id
from reveil.config.records import Later

_MOST_AHEAD_MS = 7 * 86_400_000


async def send_message(
    wake: Wake, text: str, urgency: attention.Urgency = "normal", at: str | None = None
) -> str:
    """Send the user a message.

    Args:
        urgency: Low ones wait for the digest. Urgent ones pass quiet hours.
        at: A local time within a week; by default now.
    """
    if not (text := text.strip()):
        raise ToolError("The text is blank.")
    now, zone, asked_for = wake.inbox.now(), wake.profile.timezone, wake.run.speaks
    if at and (due := instant(read_time(at), zone)) > now:
        if due > now + _MOST_AHEAD_MS:
            raise ToolError("That is more than a week away. Set a timer instead.")
        parcel = timers.Parcel(
            Later(text, urgency, asked_for, wake.session.tainted, wake.under_review)
        )
        wake.inbox.stage(timers.post(wake.keys, wake.thread, new_id(now), parcel, due))
        return f"It will go on {spoken(due, zone)}."
    if not asked_for:
        return attention.offer(wake, text, urgency)
    counting.reply(wake, text)
    return "Sent."
