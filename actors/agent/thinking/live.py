"""Showing a run to whoever has its user's feed open: its text as it comes, and its tool calls."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec

from reveil.actors.agent.wake import Wake
from reveil.broker.state import presence
from reveil.config.journal import Returned
from reveil.config.live import Live, Text, ToolActivity
from reveil.config.seams import Model, Prompt, Response, StreamingModel


def narrated(wake: Wake, models: Sequence[Model]) -> Sequence[Model]:
    """The models, publishing their text if it is watched. Under a contract, text is not sent."""
    if not _is_watched(wake) or wake.contract:
        return models
    return [_Narrator(wake, each) if isinstance(each, StreamingModel) else each for each in models]


async def show_calls(wake: Wake, act: Callable[[Wake], Awaitable[None]]) -> None:
    """Act, and if it is watched, say which calls begin and how each has ended."""
    if not _is_watched(wake):
        return await act(wake)
    names = {id: call.name for id, call in wake.run.calls.items()}
    before = len(wake.session.entries)
    for id in [id for id in names if id not in wake.run.delegated]:
        await _publish(wake, ToolActivity, call=id, tool=names[id], state="started")
    await act(wake)
    for entry in wake.session.entries[before:]:
        if isinstance(entry, Returned):
            state = "failed" if entry.error else "waiting" if entry.request else "done"
            await _publish(wake, ToolActivity, call=entry.call, tool=names[entry.call], state=state)
    return None


def _is_watched(wake: Wake) -> bool:
    """In a run that does not speak, the model's text is a private note."""
    if wake.reviewed:  # the user would read what a reviewer has not seen
        return False
    return presence.is_watched(wake.inbox.fields, wake.inbox.now()) and wake.run.speaks


class _Narrator:
    def __init__(self, wake: Wake, model: StreamingModel) -> None:
        self.name = model.name
        self._wake = wake
        self._model = model
        self._offset = 0

    async def reply(self, prompt: Prompt) -> Response:
        return await self._model.stream(prompt, self._hear)

    async def _hear(self, text: str) -> None:
        await _publish(self._wake, Text, offset=self._offset, text=text)
        self._offset += len(text)


async def _publish(wake: Wake, kind: type[Live], **fields: Any) -> None:
    body = msgspec.json.encode(kind(user=wake.user, thread=wake.thread, run=wake.run.id, **fields))
    await wake.broker.nats.tell(wake.broker.subjects.live(wake.user), body)
