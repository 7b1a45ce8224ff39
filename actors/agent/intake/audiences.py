"""A run has one reply, so what is answered in a group shares no run with what is private."""

from reveil.actors.agent.wake import Wake
from reveil.config.events import Event
from reveil.config.records import Arrived, Decided, Stimulus, Waiting, is_kept


def group_of(wake: Wake, item: Waiting) -> str:
    """Where an item is answered, if that is not the user's own address on its channel."""
    words = item.event if isinstance(item, Arrived) else item
    if not isinstance(item, Arrived | Decided) or not (place := getattr(words, "reply_to", None)):
        return ""
    own = wake.profile.addresses.get(getattr(words, "source", ""))
    return "" if own in (None, place, str(place).partition(":")[0]) else str(place)


def may_join(wake: Wake, item: Waiting, batch: list[Stimulus]) -> bool:
    """Whether an item has the audience of the open run and of the batch before it."""
    if not wake.profile.addresses:
        return True
    every = (item, *batch, *(wake.session.run.items if wake.session.run else ()))
    return len({group_of(wake, each) for each in every if not _goes_along(wake, each)}) < 2


def _goes_along(wake: Wake, item: Waiting) -> bool:
    """A kept event starts no run, and a chat's event is what the message after it quotes."""
    if isinstance(item, Arrived) and isinstance(item.event, Event):
        return is_kept(item) or item.event.source in wake.profile.addresses
    return False
