"""Which version of the definition each user has."""

from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from reveil.config.errors import InvalidInputError
from reveil.config.names import as_id, check_address

BASE = "base"
"""The definition that the workers were started with. Stored versions are v1, v2 and so on."""

MOST_NAMED = 1000
SHADOW_USD_PER_DAY = 5.0

_MOST_EARLIER = 20


def version_of(prefix: str) -> str:
    """The version that a session's prefix belongs to: "v2" for "v2.<hash>"."""
    return prefix.rpartition(".")[0] or BASE


class Stage(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Who gets a version that is on trial.

    Args:
        users: These users get it, unreviewed. If left out, those named before keep it.
        fraction: This part of the other users gets it, from 0 to 1. A user who is in a fraction is
            in every larger one.
        review: That fraction's messages wait for a reviewer.
        shadow: The fraction, by default all, keeps its version, and this one runs on copies of
            their events.
        usd_per_day: The most that the shadow may spend.
    """

    users: tuple[str, ...] | None = None
    fraction: float | None = None
    review: bool = True
    shadow: bool = False
    usd_per_day: float = SHADOW_USD_PER_DAY

    def __post_init__(self) -> None:
        if isinstance(self.users, str):
            raise InvalidInputError(f"pass users=[{self.users!r}], a list")
        if self.users is not None:
            if len(self.users) > MOST_NAMED:
                raise InvalidInputError(f"name at most {MOST_NAMED} users; use a fraction for more")
            named = (check_address(as_id(user)).user for user in self.users)
            force_setattr(self, "users", tuple(sorted(set(named))))
        if self.fraction is not None and not 0 < self.fraction <= 1:
            raise InvalidInputError(f"the fraction {self.fraction} must be above 0 and at most 1")
        if not 0 < self.usd_per_day <= 9e6:
            raise InvalidInputError("a shadow's usd_per_day must be above 0 and at most 9,000,000")

    @property
    def live_fraction(self) -> float:
        """The part of the users who really get the version."""
        return 0 if self.shadow else self.fraction or 0

    def names(self, user: str) -> bool:
        """Whether a user is one of the named."""
        return user in (self.users or ())

    def shadows(self, user: str) -> bool:
        """Whether a user's events are copied to the shadow."""
        return self.shadow and not self.names(user) and _place(user) < (self.fraction or 1)


class Rollout(Struct, frozen=True, omit_defaults=True):
    """The versions in force.

    Attributes:
        stable: Everyone's version, apart from those whom the stage gives the candidate.
        earlier: The stable ones before it, oldest first.
        reviewed: The versions whose messages wait for a reviewer. One stays so when it is rolled
            back or replaced, for the runs that it still has under way.
    """

    stable: str = BASE
    candidate: str = ""
    stage: Stage = Stage()
    earlier: tuple[str, ...] = ()
    reviewed: tuple[str, ...] = ()

    @property
    def versions(self) -> list[str]:
        """The stable version, and the candidate if there is one."""
        return [self.stable, *filter(None, [self.candidate])]

    def version_for(self, user: str) -> str:
        """The version of a user's next run."""
        stage = self.stage
        tries = self.candidate and (stage.names(user) or _place(user) < stage.live_fraction)
        return self.candidate if tries else self.stable

    def holds(self, version: str, user: str) -> bool:
        """Whether what a version says to a user waits for a reviewer."""
        return version in self.reviewed and not self.stage.names(user)

    def trying(self, version: str, stage: Stage) -> "Rollout":
        """With a version on trial, in place of any other."""
        if version == self.stable:
            raise InvalidInputError(f"everyone has {version} already; there is nothing to try")
        if stage.users is None:
            stage = replace(stage, users=self.stage.users)
        if not (stage.users or stage.fraction or stage.shadow):
            raise InvalidInputError("the stage has no one in it; name users, a fraction or shadow")
        reviewed = self.reviewed
        if stage.live_fraction:
            reviewed = (self._reviewed_without(version) + (version,) * stage.review)[
                -_MOST_EARLIER:
            ]
        return replace(self, candidate=version, stage=stage, reviewed=reviewed)

    def promoting(self, version: str) -> "Rollout":
        """With a version for everyone, and none on trial."""
        earlier = self.earlier if version == self.stable else (*self.earlier, self.stable)
        return Rollout(
            version, earlier=earlier[-_MOST_EARLIER:], reviewed=self._reviewed_without(version)
        )

    def rolled_back(self) -> "Rollout":
        """Without the candidate; if there is none, with the version before the stable one."""
        if self.candidate:
            return replace(self, candidate="", stage=Stage())
        if self.stable == BASE and not self.earlier:
            raise InvalidInputError("there is nothing to roll back: no stored version is in force")
        *earlier, stable = self.earlier or [BASE]
        return Rollout(stable, earlier=tuple(earlier), reviewed=self._reviewed_without(stable))

    def without(self, user: str) -> "Rollout":
        """With no mention of a user."""
        named = tuple(each for each in self.stage.users or () if each != user)
        return replace(self, stage=replace(self.stage, users=named))

    def _reviewed_without(self, version: str) -> tuple[str, ...]:
        return tuple(each for each in self.reviewed if each != version)


def _place(user: str) -> float:
    """Not by the shards' checksum, or a small fraction would fall on a few shards."""
    return int.from_bytes(blake2b(user.encode(), digest_size=6).digest()) / 2**48
