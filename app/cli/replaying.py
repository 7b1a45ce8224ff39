"""Commands that play a user's past again. Nothing live is changed, and no tool runs."""

from typing import Annotated

from cyclopts import Parameter

from reveil.cli.options import AgentName, Flag, Output, User
from reveil.config.errors import InvalidInputError

With = Annotated[str | None, Parameter(name="--with")]


def replay(
    run: str | None = None,
    /,
    *,
    user: User = None,
    step: int | None = None,
    since: str | None = None,
    until: str | None = None,
    file: With = None,
    hooks: Flag = False,
    most_usd: float = 10,
    all: Flag = False,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Show a run again, or give a user's recorded events to another definition and compare.

    `reveil replay RUN` calls no model. `reveil replay --user U --since T --with FILE` calls that
    definition's, and exits with 3 if it had to stop early.

    Args:
        run: The run's id, from `reveil get runs`.
        user: Whose past it is.
        step: Print the request that the model was sent at this step of the run.
        since: A time such as "2027-03-01 09:00", in UTC unless it has an offset, or "3d" for ago.
        until: Likewise; by default now.
        file: The other definition's Python file, manifest or module[:name].
        hooks: Run its lifespan, gates and policies too. Whatever they reach is reached.
        most_usd: Stop once the model calls have cost more.
        all: Also show what is the same on both sides.
    """
    from reveil.cli import rewinding

    if run and not (since or until or file):
        rewinding.show_run(agent, run, user, step, output == "json")
    elif user and since and file and not run and step is None:
        options = rewinding.Options(agent, file, hooks, most_usd, output == "json")
        rewinding.replay_user(options, user, since, until, all)
    else:
        raise InvalidInputError(
            "give a RUN, or else --user, --since and --with; "
            "to try a run with another definition, use `reveil fork RUN --at 1 --with FILE`"
        )


def fork(
    run: str,
    /,
    *,
    at: int,
    user: User = None,
    file: With = None,
    result: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    error: str | None = None,
    hooks: Flag = False,
    most_usd: float = 10,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Branch a run at a step, and see how it goes from there. It calls the model.

    Args:
        run: The run's id, from `reveil get runs`.
        at: The first step to take again, as `reveil replay RUN` numbers them.
        user: Its user, with which it is found sooner.
        file: The definition that carries on; by default the run's own prompt, tools and model.
        result: What the call whose result is at that step gives instead.
        error: The words with which it fails instead.
        hooks: Run the definition's lifespan and policies too. Whatever they reach is reached.
        most_usd: Stop once the model calls have cost more.
    """
    from reveil.cli import rewinding

    options = rewinding.Options(agent, file, hooks, most_usd, output == "json")
    rewinding.fork_run(options, run, at, user, result, error)


COMMANDS = (replay, fork)
