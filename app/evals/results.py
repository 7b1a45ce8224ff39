"""What came of the cases, and the figures that follow from it."""

from collections import defaultdict
from math import sqrt
from pathlib import Path
from typing import Literal, Self

import msgspec
from msgspec import Struct

from reveil.config.errors import InvalidInputError
from reveil.evals.cases import Family

Status = Literal["passed", "failed", "outage"]

_Z = 1.96


class Trial(Struct, frozen=True, kw_only=True):
    """One case, played once against one model.

    Attributes:
        failures: What went wrong, each with its place in the case.
        outage: Why a model gave no answer. The trial has then neither passed nor failed.
        messages: Messages and requests sent.
        noise: Those of them that a check forbade.
        misses: Silences where a check required a message or a request.
    """

    case: str
    family: Family
    model: str
    failures: tuple[str, ...] = ()
    outage: str = ""
    usd: float = 0
    judge_usd: float = 0
    seconds: float = 0
    messages: int = 0
    noise: int = 0
    misses: int = 0

    @property
    def status(self) -> Status:
        """With an outage, it has neither passed nor failed."""
        return "outage" if self.outage else "failed" if self.failures else "passed"


class Results(Struct, frozen=True):
    """Trials: of a whole eval, or those of one model, family or case."""

    agent: str
    trials: tuple[Trial, ...]

    @classmethod
    def load(cls, path: Path) -> Self:
        """Results that were saved."""
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise InvalidInputError(f"{path} is not a result of --save: {error}") from None

    def by(self, field: Literal["model", "family", "case"]) -> "dict[str, Results]":
        """The trials in groups."""
        groups = defaultdict(list)
        for trial in self.trials:
            groups[getattr(trial, field)].append(trial)
        return {key: Results(self.agent, tuple(trials)) for key, trials in groups.items()}

    @property
    def status(self) -> Status:
        """Passed only if every trial did. A failure stands, whatever an outage hid."""
        found = {trial.status for trial in self.trials}
        return "failed" if "failed" in found else "outage" if "outage" in found else "passed"

    @property
    def problems(self) -> list[str]:
        """Each failure and outage, once."""
        found = (each for trial in self.trials for each in (*trial.failures, trial.outage))
        return [*dict.fromkeys(filter(None, found))]

    @property
    def usd_per_pass(self) -> float | None:
        """All that passed and failed trials cost, for each that passed."""
        passed = sum(trial.status == "passed" for trial in self.trials)
        spent = sum(trial.usd for trial in self.trials if not trial.outage)
        return spent / passed if passed else None


def interval(passed: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval of a share."""
    middle = (passed + _Z**2 / 2) / (total + _Z**2)
    half = _Z * sqrt(passed * (total - passed) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0, middle - half), min(1, middle + half)
