"""The buttons under a message, and the event that a press stands for."""

from hashlib import blake2b
from typing import Any, NamedTuple

from msgspec import Struct

from reveil.config.channel import Sendable
from reveil.config.outbound import OutboundRequest
from reveil.config.records import QUESTION

_MOST_BYTES = 64
_YES, _NO, _WORDS, _USEFUL, _NOT_USEFUL = "ynwux"


class Words(Struct, frozen=True, kw_only=True):
    """What a chat channel itself says. Pass your own as `words=`."""

    approve: str = "Approve"
    deny: str = "Deny"
    answer: str = "Reply to this message to answer"
    answer_here: str = "Your answer"
    useful: str = "👍"
    not_useful: str = "👎"
    not_yours: str = "This is for someone else."
    linked: str = "You are linked. Say hello!"
    stranger: str = (
        "I don't know you yet. Ask whoever runs me for a new link code, and send it here."
    )
    unreadable: str = "I can only read text, images and documents here."


class Button(NamedTuple):
    """`data` comes back with a press: what it means, whose it is, and what it is about."""

    label: str
    data: str

    @property
    def wants_words(self) -> bool:
        """Whether it stands for an answer that is typed."""
        return is_question(self.data)


def under(message: Sendable, words: Words) -> list[Button]:
    """A request's buttons, or a rating's for a message that nobody asked for."""
    if isinstance(message, OutboundRequest):
        about, labels = message.request, {_YES: words.approve, _NO: words.deny}
        if message.tool == QUESTION:
            labels = {_WORDS: words.answer}
    elif message.unprompted:
        about, labels = message.id, {_USEFUL: words.useful, _NOT_USEFUL: words.not_useful}
    else:
        return []
    rest = f"{_mark(message.user)}:{about}"
    if len(rest.encode()) >= _MOST_BYTES and _USEFUL in labels:
        return []
    return [Button(label, meaning + rest) for meaning, label in labels.items()]


def is_question(data: str) -> bool:
    """Whether a button's data stands for an answer in words."""
    return data.startswith(_WORDS)


def event_of(data: str, user: str, text: str = "") -> dict[str, Any] | None:
    """What a user's press says. None if the button is another's, or none of these."""
    meaning, (mark, _, about) = data[:1], data[1:].partition(":")
    if mark != _mark(user):
        return None
    if meaning in (_YES, _NO):
        return {"kind": "answer", "request": about, "approved": meaning == _YES}
    if meaning in (_USEFUL, _NOT_USEFUL):
        return {"kind": "rating", "message": about, "useful": meaning == _USEFUL}
    if meaning == _WORDS and text.strip():
        return {"kind": "answer", "request": about, "text": text}
    return None


def _mark(user: str) -> str:
    """Only for telling a person that a button is not theirs: a token works in one inbox alone."""
    return blake2b(user.encode(), digest_size=6).hexdigest()
