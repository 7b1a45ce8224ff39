"""The commands that store versions, roll them out, and review what they say."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from reveil.cli.options import AgentName, Flag, Output, User

Users = Annotated[
    list[str] | None,
    Parameter(alias="-u", negative=(), help="This user gets it, unreviewed; repeatable."),
]
Fraction = Annotated[
    str | None, Parameter(help='So many users get it, or are shadowed: "10%" or 0.1.')
]
Shadow = Annotated[
    bool,
    Parameter(negative=(), show_default=False, help="Run it on copies of events; nothing leaves."),
]
Review = Annotated[bool, Parameter(help="The fraction's messages wait for a reviewer.")]
Cap = Annotated[float | None, Parameter(help="The most that the shadow may spend; by default 5.")]
Whose = Annotated[str | None, Parameter(alias="-u", help="The user whom it is for.")]


def apply(
    file: Path,
    /,
    *,
    user: Users = None,
    shadow: Shadow = False,
    fraction: Fraction = None,
    everyone: Flag = False,
    review: Review = True,
    usd_per_day: Cap = None,
    dry_run: Flag = False,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Store a manifest as a version, which workers take up at once; refuse it if they cannot.

    Args:
        file: The YAML manifest.
        everyone: Everyone gets it. That is the default, unless a version is on trial.
        dry_run: Only ask the workers whether they can load it.
    """
    from reveil.cli import staging

    stage = staging.stage(user, shadow, fraction, review, usd_per_day, everyone)
    staging.apply(agent, output, file, stage, dry_run)


def rollout(
    version: str | None = None,
    /,
    *,
    user: Users = None,
    shadow: Shadow = False,
    fraction: Fraction = None,
    review: Review = True,
    usd_per_day: Cap = None,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Show who has which version, with figures; or move a version to a stage.

    Args:
        version: By default the one on trial.
    """
    from reveil.cli import staging

    stage = staging.stage(user, shadow, fraction, review, usd_per_day)
    staging.move(agent, output, version, stage)


def promote(
    version: str | None = None, /, *, output: Output = "table", agent: AgentName = None
) -> None:
    """Give everyone a version.

    Args:
        version: By default the one on trial. "base" is the workers' own definition.
    """
    from reveil.cli import staging

    staging.report(agent, output, lambda client: client.rollout.promote(version))


def rollback(*, output: Output = "table", agent: AgentName = None) -> None:
    """End the trial; if there is none, give everyone the version that they had before."""
    from reveil.cli import staging

    staging.report(agent, output, lambda client: client.rollout.rollback())


def shadow(
    version: str | None = None,
    /,
    *,
    user: User = None,
    limit: int = 20,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Show what a shadow would have said, beside what was said.

    Args:
        version: By default the newest that has a shadow.
        user: Only this user's runs.
        limit: How many of the latest runs.
    """
    from reveil.cli import staging

    staging.compare(agent, output, version, user, limit)


def accept(
    id: str | None = None,
    /,
    *,
    user: Whose = None,
    text: str | None = None,
    all: Flag = False,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Let a message of `reveil get reviews` go.

    Args:
        id: The message.
        text: Send these words in its place.
        all: Every waiting message, or all of a user's.
    """
    from reveil.cli import staging

    staging.decide(agent, output, "accept", id, user, all, text)


def reject(
    id: str | None = None,
    /,
    *,
    user: Whose = None,
    reason: str | None = None,
    all: Flag = False,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Drop a message of `reveil get reviews`.

    Args:
        id: The message.
        reason: What its agent is told.
        all: Every waiting message, or all of a user's.
    """
    from reveil.cli import staging

    staging.decide(agent, output, "reject", id, user, all, reason)


COMMANDS = (apply, rollout, shadow, accept, reject, promote, rollback)
