"""What the model saw at a step of a run, rebuilt from the journal by the code that sent it."""

from typing import NamedTuple

import msgspec

from reveil.broker.broker import Broker
from reveil.broker.state.definitions import Definitions
from reveil.broker.watching import views
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.journal import (
    Asked,
    Consulted,
    Ended,
    Entry,
    Failed,
    Heard,
    Replied,
    decode_journal,
)
from reveil.config.names import Address
from reveil.config.outbound import RunEnded
from reveil.config.seams import Prompt
from reveil.operations.runs import Runs


class Recorded(NamedTuple):
    """A run in its session: the entries `before` it, and its own, which are its steps from 1."""

    id: str
    address: Address
    ended: RunEnded | None
    before: list[Entry]
    steps: list[Entry]

    def step(self, number: int) -> Entry:
        """The entry with this number."""
        if not 1 <= number <= len(self.steps):
            raise InvalidInputError(
                f"run {self.id} has the steps 1 to {len(self.steps)}, and no step {number}"
            )
        return self.steps[number - 1]

    def journal(self, upto: int) -> bytes:
        """The session as it stood before a step."""
        return msgspec.json.Encoder().encode_lines([*self.before, *self.steps[: upto - 1]])


async def recorded(broker: Broker, id: str, user: str | None) -> Recorded:
    """A run with the session that holds it."""
    run = await Runs(broker).get(id, user=user)
    address = Address(run.user, run.thread)
    async for opened, journal in views.sessions(broker, broker.keys.of(address)):
        if run.ended and run.ended.session != opened.session:
            continue
        entries = decode_journal(journal)
        marks = [i for i, e in enumerate(entries) if isinstance(e, Heard | Ended) and e.run == id]
        if marks:
            end = marks[-1] + 1 if isinstance(entries[marks[-1]], Ended) else None
            return Recorded(id, address, run.ended, entries[: marks[0]], entries[marks[0] : end])
    raise NotFoundError(f"the journal of run {id} is no longer kept")


class Prompts:
    """`client.prompts`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def get(self, run: str, step: int, *, user: str | None = None) -> Prompt:
        """The Messages request of a model call, as it was sent.

        Args:
            step: The number, from 1, of the call's "asked" entry in the run, or of its answer.
        """
        # Only now: they bring the whole agent role, which no other operation needs.
        from reveil.actors.agent.prompt.media import fill_in
        from reveil.actors.agent.session import Session
        from reveil.actors.agent.thinking.think import main_prompt

        broker = self._broker
        found = await recorded(broker, run, user)
        number, asked = _call_at(found, step)
        session = Session(found.journal(number))
        if (prefix := await Definitions(broker).prefix(session.opened.version)) is None:
            raise NotFoundError("the session's system prompt is gone from Redis")
        if (messages := await fill_in(session, broker.objects, found.address.user)) is None:
            raise NotFoundError("an attachment of that prompt is no longer kept")
        return main_prompt(prefix, messages, asked.max_tokens, asked.effort, asked.model)


def _call_at(run: Recorded, step: int) -> tuple[int, Asked]:
    answers = isinstance(run.step(step), Replied | Consulted | Failed)
    number = step - 1 if answers else step
    if not isinstance(asked := run.step(number), Asked):
        calls = [str(n) for n, e in enumerate(run.steps, 1) if type(e) is Asked and not e.aside]
        raise InvalidInputError(
            f"step {step} is no model call; the run has them at: {', '.join(calls) or 'none'}"
        )
    if asked.aside:
        raise NotFoundError(f"step {step} is a summary or a review, whose prompt is not kept")
    return number, asked
