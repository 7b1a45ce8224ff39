"""Commands that test an agent on cases."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from reveil.cli.options import AgentName, Flag, User
from reveil.cli.terminal import counted, plain, show
from reveil.config.errors import InvalidInputError

if TYPE_CHECKING:
    from reveil.evals import Results

_EXIT = {"passed": 0, "failed": 1, "outage": 3}


def eval(
    file: str,
    /,
    *cases: Path,
    only: Annotated[str, Parameter(alias="-k")] = "",
    repeat: int = 1,
    jobs: int = 4,
    judge: str | None = None,
    fallback: bool = True,
    patience: float = 60,
    save: Path | None = None,
    against: Path | None = None,
    junit: Path | None = None,
    check: Flag = False,
    agent: AgentName = None,
) -> None:
    """Play cases against an agent, on throwaway servers, with tools that answer from fixtures.

    Exits with 0 if all passed, with 1 if one failed, and with 3 if a model's outage left some open.

    Args:
        file: The agent's Python file, manifest or module[:name].
        cases: YAML files, or folders of them.
        only: Only the cases of this family, or with this in their name.
        repeat: Play each case so often. It passes only if it does each time.
        jobs: How many cases are played at once.
        judge: The model for `judge:` checks.
        fallback: Play the cases against the agent's fallback model too.
        patience: The seconds to wait for a model that is down.
        save: Write the results to this JSON file.
        against: Compare with results that were saved.
        junit: Write JUnit XML to this file.
        check: Only see that the cases are well formed and fit the agent. No model is called.
    """
    import itertools

    import msgspec
    import uvloop

    from reveil.cli.printing import remark
    from reveil.cli.signals import until_stopped
    from reveil.evals import Results, Trial, evaluate, load_cases, reports
    from reveil.evals.loading import check_fit
    from reveil.loader import load_agent
    from reveil.logs import configure_logs

    configure_logs("error")
    chosen = [each for each in load_cases(*cases) if only == each.family or only in each.name]
    if not chosen:
        raise InvalidInputError(f"no case fits {only!r}" if cases else "name the cases' folder")
    definition, saved = load_agent(file, agent), Results.load(against) if against else None
    for path in filter(None, (save, junit)):  # now, and not after the models were paid
        _write(path, b"", "ab")
    if check:
        for each in chosen:
            check_fit(each, definition)
        return show(f"{counted(len(chosen), 'case')} fit {definition.name}.")
    numbers = itertools.count(1)

    def report(trial: Trial, total: int) -> None:
        remark(f"[{next(numbers)}/{total}] {trial.status:<6} {trial.case} ({trial.model})")

    async def work() -> int:
        results = await evaluate(
            definition,
            chosen,
            repeat=repeat,
            jobs=jobs,
            judge=judge,
            fallback=fallback,
            patience=patience,
            report=report,
        )
        if save:
            _write(save, msgspec.json.format(msgspec.json.encode(results)))
        if junit:
            _write(junit, reports.junit(results))
        _show(results, saved)
        return _EXIT[results.status]

    sys.exit(uvloop.run(until_stopped(work())))


def case(run: str, /, *, user: User = None, agent: AgentName = None) -> None:
    """Print a real run as a case for `reveil eval`.

    Args:
        run: The run's id, from `reveil get runs`.
        user: Its user, with which it is found sooner.
    """
    from reveil.cli.connecting import run_with_client
    from reveil.evals.recording import case_of

    text = run_with_client(agent, lambda client: case_of(client, run, user))
    print(plain(text) if sys.stdout.isatty() else text, end="")


def _show(results: "Results", saved: "Results | None") -> None:
    from reveil.evals import reports

    for line in (*reports.summary(results), *(reports.comparison(results, saved) if saved else ())):
        show(line)


def _write(path: Path, data: bytes, mode: str = "wb") -> None:
    try:
        with path.open(mode) as file:
            file.write(data)
    except OSError as error:
        raise InvalidInputError(f"cannot write {path}: {error.strerror}") from None


COMMANDS = (eval, case)
