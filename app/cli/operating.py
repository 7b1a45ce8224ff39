"""The operator's commands."""

from typing import Annotated, Literal

from cyclopts import Parameter

from reveil.cli.options import AgentName, Flag, Output, User

_Kinds = Literal[
    "agents",
    "users",
    "runs",
    "timers",
    "requests",
    "actions",
    "memory",
    "outbox",
    "dead-letters",
    "versions",
    "reviews",
]
_Singulars = Literal[
    "agent", "user", "run", "timer", "request", "action", "dead-letter", "version", "review"
]
AnyKind = Annotated[Literal[_Kinds, _Singulars], Parameter(show_choices=False)]
Suspendable = Literal["user", "users", "agent", "agents"]
Owner = Annotated[str, Parameter(alias="-u", help="The user whom the request waits for.")]


def get(
    kind: AnyKind,
    id: str | None = None,
    /,
    *,
    user: User = None,
    limit: int = 50,
    after: str | None = None,
    all: Flag = False,
    failed: Flag = False,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """List agents, users, runs, timers, requests, versions and more.

    Args:
        kind: Those, or actions, memory, outbox, dead-letters or reviews; the singular works too.
        id: Only this one.
        user: Only this user's.
        limit: The size of a page, up to 1000.
        after: Where to go on, as the last page said.
        all: Every page.
        failed: Only the runs that failed.
    """
    from reveil.cli import looking

    looking.get(agent, kind, id, user, looking.Pages(after, limit, all, failed), output == "json")


def describe(
    kind: AnyKind,
    id: str | None = None,
    /,
    *,
    user: User = None,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Show one thing in full: a run's steps, a file's text, a dead letter's body.

    Args:
        kind: One of agent, user, run, timer, request, action, memory, outbox and dead-letter.
        id: Its id, as `get` shows it.
        user: Whose it is.
    """
    from reveil.cli import looking

    looking.describe(agent, kind, id, user, output == "json")


def watch(
    *, user: User = None, history: Flag = False, output: Output = "table", agent: AgentName = None
) -> None:
    """Follow ended runs, and the default channel's messages and requests, a line for each.

    Args:
        user: Only this user's.
        history: Start from the oldest that is kept.
    """
    from reveil.cli import looking

    looking.watch(agent, user, history, output == "json")


def approve(
    id: str,
    /,
    *,
    user: Owner,
    text: str | None = None,
    input: str | None = None,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Approve a request, or answer a question, in the user's name.

    Args:
        id: The request's id.
        text: The answer to a question, or a word to the model.
        input: A JSON object that replaces the call's arguments.
    """
    from reveil.cli import acting

    acting.perform(agent, output, lambda client: acting.approve(client, id, user, text, input))


def deny(
    id: str,
    /,
    *,
    user: Owner,
    text: str | None = None,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Deny a request in the user's name.

    Args:
        id: The request's id.
        text: The reason, for the model.
    """
    from reveil.cli import acting

    acting.perform(agent, output, lambda client: acting.deny(client, id, user, text))


def undo(
    id: str,
    /,
    *,
    user: Annotated[str, Parameter(alias="-u", help="The user for whom it was taken.")],
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Undo an action, with the undo that its tool declares.

    Args:
        id: The action's id, as `reveil get actions` shows it.
    """
    from reveil.cli import acting

    acting.perform(agent, output, lambda client: acting.undo(client, id, user))


def trigger(
    schedule: str,
    /,
    *,
    user: User = None,
    all: Flag = False,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Fire a schedule now, without moving its next firing.

    Args:
        schedule: Its name.
        user: For this user.
        all: For every user who has it switched on.
    """
    from reveil.cli import acting

    acting.perform(agent, output, lambda client: acting.trigger(client, schedule, user, all))


def retry(
    kind: Literal["dead-letter", "dead-letters"],
    id: str | None = None,
    /,
    *,
    user: User = None,
    all: Flag = False,
    body: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Retry dead letters. Exits with 1 if any has to stay.

    Args:
        kind: What to retry.
        id: The letter's id.
        user: Whose it is.
        all: All of them, or with --user all of that user's.
        body: A corrected event as JSON, or - to read it from standard input.
    """
    from reveil.cli import acting

    acting.perform(agent, output, lambda client: acting.retry(client, id, user, all, body))


def delete(
    kind: Literal["timer", "timers", "dead-letter", "dead-letters", "memory"],
    id: str | None = None,
    /,
    *,
    user: User = None,
    all: Flag = False,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Delete a timer, a dead letter or a memory file.

    Args:
        kind: What to delete.
        id: Its id, as `get` shows it.
        user: Whose it is.
        all: All dead letters, or with --user all of that user's.
    """
    from reveil.cli import acting

    acting.perform(agent, output, lambda client: acting.delete(client, kind, id, user, all))


def suspend(
    kind: Suspendable,
    id: str | None = None,
    /,
    *,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Stop the runs of a user, or of the whole agent, between steps. Events wait.

    Args:
        kind: What to suspend.
        id: The user's id, or the agent's name.
    """
    from reveil.cli import acting

    acting.set_suspended(agent, output, kind, id, suspended=True)


def resume(
    kind: Suspendable,
    id: str | None = None,
    /,
    *,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Carry on with a suspended user or agent.

    Args:
        kind: What to resume.
        id: The user's id, or the agent's name.
    """
    from reveil.cli import acting

    acting.set_suspended(agent, output, kind, id, suspended=False)


COMMANDS = (get, describe, watch, approve, deny, undo, trigger, retry, delete, suspend, resume)
