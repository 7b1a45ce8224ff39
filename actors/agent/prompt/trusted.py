"""The words in a session that come from the user or the agent's owner, and from no one else."""

from reveil.actors.agent.prompt import framing
from reveil.actors.agent.wake import Wake
from reveil.broker.memories import memory
from reveil.config.events import Message
from reveil.config.journal import Heard
from reveil.config.records import Arrived, Decided, Fired, Stimulus, Task

_MOST = 20
_MOST_IN_EACH = 4_000


async def trusted_words(wake: Wake) -> list[str]:
    """Standing instructions, and then the latest tasks and messages."""
    file = (await memory.index(wake.broker.redis, wake.keys)).get(memory.INSTRUCTIONS)
    standing = await memory.read(wake.broker, wake.keys, memory.INSTRUCTIONS, file) if file else ""
    given = [
        ("The operator", wake.profile.instructions),
        ("The user, as a standing rule", standing),
    ]
    # Whole, since the rule that forbids a call may be the last.
    return [f"{who}: {framing.data(text)}" for who, text in given if text] + asked(wake)


def asked(wake: Wake) -> list[str]:
    """The latest tasks and messages, which a job inherits from its caller."""
    session = wake.session
    lines = [_line("The user", line.text) for line in session.opened.recent if line.who == "user"]
    for entry in session.entries:
        if isinstance(entry, Heard):
            lines += [line for item in entry.items for line in _of(item)]
    return lines[-_MOST:]


def _of(item: Stimulus) -> list[str]:
    match item:
        case Arrived(event=Message(text=text)) | Decided(text=text, by="") if text:
            return [_line("The user", text)]
        case Decided(text=text) if text:
            return [_line("The approver", text)]
        case Fired(tainted=False):
            return [_line("A task", item.note)]
        case Task():
            return [*item.asked, *([] if item.tainted else [_line("A task", item.text)])]
    return []


def _line(who: str, text: str) -> str:
    return f"{who}: {framing.data(text[:_MOST_IN_EACH])}"
