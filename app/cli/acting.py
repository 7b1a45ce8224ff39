"""The commands that change something."""

import sys
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec

from reveil.cli import printing
from reveil.cli.connecting import run_with_client
from reveil.cli.kinds import Kind, one_agent
from reveil.cli.terminal import counted, show
from reveil.client import Client
from reveil.config.errors import InvalidInputError

_LETTER = Kind("dead-letter")


class Done(NamedTuple):
    """What a command did: in words, and as the value that `-o json` prints."""

    words: str
    value: object
    shortfall: str = ""


def perform(agent: str | None, output: str, work: Callable[[Client], Awaitable[Done]]) -> None:
    """Do the work and say so. A shortfall makes the exit code 1."""
    words, value, shortfall = run_with_client(agent, work)
    printing.as_json(value) if output == "json" else show(words)
    if shortfall:
        raise InvalidInputError(shortfall)


async def approve(client: Client, id: str, user: str, text: str | None, input: str | None) -> Done:
    """Store an approval."""
    try:
        edited = None if input is None else msgspec.json.decode(input, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInputError(f"--input must be a JSON object: {error}") from None
    request = await client.requests.approve(id, user=user, text=text, input=edited)
    return Done(f"request {id} ({request.tool}): approval stored", request)


async def deny(client: Client, id: str, user: str, text: str | None) -> Done:
    """Store a refusal."""
    request = await client.requests.deny(id, user=user, text=text)
    return Done(f"request {id} ({request.tool}): denial stored", request)


async def undo(client: Client, id: str, user: str) -> Done:
    """Undo an action, and wait to hear how that went."""
    action = await client.actions.undo(id, user=user)
    shortfall = "" if action.outcome == "done" else f"the undo did not go through: {action.result}"
    return Done(f"action {id} ({action.tool}): undo {action.outcome}", action, shortfall)


async def trigger(client: Client, schedule: str, user: str | None, all: bool) -> Done:
    """Fire a schedule for one user or for all."""
    if all == (user is not None):
        raise InvalidInputError("say for whom, with either --user or --all")
    if user is not None:
        await client.timers.trigger(schedule, user=user)
        return Done(f"schedule {schedule} triggered for {user}", {"users": 1})
    with printing.progress("Triggering") as report:
        count = await client.timers.trigger_all(schedule, report=report)
    return Done(f"schedule {schedule} triggered for {counted(count, 'user')}", {"users": count})


async def retry(
    client: Client, id: str | None, user: str | None, all: bool, body: str | None
) -> Done:
    """Retry one dead letter, or all."""
    if not all:
        id, user = _LETTER.identify(id, user)
        corrected = sys.stdin.buffer.read() if body == "-" else body
        letter = await client.dead_letters.retry(id, user=user, body=corrected)
        return Done(f"dead-letter {id} retried", letter)
    if id is not None or body is not None:
        raise InvalidInputError("--all takes no id and no --body")
    with printing.progress("Retrying") as report:
        tally = await client.dead_letters.retry_all(user=user, report=report)
    kept = f"{counted(tally.kept, 'dead letter')} kept; retry each by its id to see why"
    return Done(f"{counted(tally.done, 'dead letter')} retried", tally, kept if tally.kept else "")


async def delete(client: Client, word: str, id: str | None, user: str | None, all: bool) -> Done:
    """Delete one thing, or all dead letters."""
    kind = Kind.named(word)
    if not all:
        id, user = kind.identify(id, user)
        remove = client.dead_letters.discard if kind == _LETTER else kind.operations(client).delete
        return Done(f"{kind.name} {id} deleted", await remove(id, user=user))
    if id is not None or kind != _LETTER:
        raise InvalidInputError("--all is for dead letters, and takes no id")
    with printing.progress("Deleting") as report:
        tally = await client.dead_letters.discard_all(user=user, report=report)
    return Done(f"{counted(tally.done, 'dead letter')} deleted", tally)


def set_suspended(
    agent: str | None, output: str, word: str, id: str | None, *, suspended: bool
) -> None:
    """Suspend or resume a user or the agent."""
    past = "suspended" if suspended else "resumed"

    async def whole_agent(client: Client) -> Done:
        info = await (client.agent.suspend if suspended else client.agent.resume)()
        return Done(f"agent {info.id} {past}", info)

    async def one_user(client: Client) -> Done:
        if id is None:
            raise InvalidInputError("name the user by their id; see `reveil get users`")
        info = await (client.users.suspend if suspended else client.users.resume)(id)
        if not suspended and (await client.agent.get()).suspended:
            printing.remark("The agent is suspended, so the user's work still waits.")
        return Done(f"user {id} {past}", info)

    if Kind.named(word).name == "agent":
        perform(one_agent(id, agent), output, whole_agent)
    else:
        perform(agent, output, one_user)
