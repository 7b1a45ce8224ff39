"""Declared schedules."""

from collections.abc import Mapping, Sequence
from zlib import crc32

from msgspec import Struct, field
from msgspec.structs import force_setattr, replace

from reveil.config.cron import check_cron
from reveil.config.errors import ConfigError
from reveil.config.names import as_id, check_address, check_name
from reveil.config.output import Output
from reveil.config.rollout import BASE, Rollout


class Schedule(Struct, frozen=True):
    """A task that recurs in each user's time zone.

    Args:
        cron: Five fields, such as "0 8 * * *".
        task: What the agent is told to do.
        name: Its identity across deployments, by which a user switches it off.
        users: Only these users; by default everyone.
        quiet: A periodic check: the final text stays private, and it comes less often for users
            who have gone silent.
        spread_seconds: Each user's comes at their own fixed point within this window.
        output: What the run must produce.
    """

    cron: str
    task: str
    name: str = ""
    users: Sequence[str] | None = None
    quiet: bool = False
    spread_seconds: float = 0
    output: Output | None = None

    def __post_init__(self) -> None:
        # One made from the task would change with its words, and undo each user's switching off.
        if not self.name:
            raise ConfigError(
                f"the schedule at {self.cron!r} has no name, by which users switch it off; "
                'pass one such as name="brief"'
            )
        check_name("schedule", self.name)
        force_setattr(self, "cron", check_cron(self.cron))
        if not self.task.strip():
            raise ConfigError(f'schedule "{self.name}" has no task; say what the agent should do')
        if self.spread_seconds < 0:
            raise ConfigError(f'schedule "{self.name}": spread_seconds cannot be negative')
        if isinstance(self.users, str):
            raise ConfigError(f'schedule "{self.name}": pass users=[{self.users!r}], a list')
        if self.users is not None:
            users = tuple(check_address(as_id(user)).user for user in self.users)
            force_setattr(self, "users", users)

    def offset(self, user: str) -> int:
        """Milliseconds from each occurrence to a user's."""
        return round(crc32(f"{self.name} {user}".encode()) / 2**32 * self.spread_seconds * 1000)


class Declaration(Struct, frozen=True):
    """The schedules and versions in force. Stored, so that old and new workers agree on them.

    Attributes:
        schedules: Those of the stable version, as are `timezone`, `plans` and `prefix`.
        since: Its revision.
        plans: The schedules of each plan that names them; "" is for users with no plan.
        prefix: That of a stored version's sessions.
        changed: The last revision that changed anyone's schedules.
        rollout: None until a stored version is first put in force.
        versions: The declarations of the workers' own definition and of the rollout's versions,
            the earlier ones too, so that a rollback needs no worker.
    """

    schedules: tuple[Schedule, ...] = ()
    timezone: str = "UTC"
    since: int = 0
    plans: dict[str, tuple[str, ...] | None] = field(default_factory=dict)
    prefix: str = ""
    changed: int = 0
    rollout: Rollout | None = None
    versions: dict[str, "Declaration"] = field(default_factory=dict)

    def of(self, user: str) -> "Declaration":
        """The declaration of a user's version."""
        return self.versions[self.rollout.version_for(user)] if self.rollout else self

    def offered(self, user: str, plan: str = "") -> dict[str, Schedule]:
        """The schedules meant for a user, whether switched on or not."""
        own = self.of(user)
        names = own.plans.get(plan, own.plans.get(""))
        return {
            schedule.name: schedule
            for schedule in own.schedules
            if (schedule.users is None or user in schedule.users)
            and (names is None or schedule.name in names)
        }

    def revised(
        self, rollout: Rollout | None, known: Mapping[str, "Declaration"], now: int
    ) -> "Declaration":
        """With a rollout, and with what is now known of some versions; itself if nothing is new."""
        every = {BASE: Declaration(), **self.versions, **known}
        kept = (BASE, *rollout.earlier, *rollout.versions) if rollout else (BASE,)
        versions = {name: every[name] for name in kept}
        if (rollout, versions) == (self.rollout, self.versions):
            return self
        stable, since = versions[rollout.stable if rollout else BASE], max(now, self.since + 1)
        new = replace(stable, since=since, rollout=rollout, versions=versions)
        is_same = self.changed and new._who_has_what() == self._who_has_what()
        return replace(new, changed=self.changed if is_same else since)

    def _who_has_what(self) -> tuple[object, ...]:
        own, rollout = (self.schedules, self.timezone, self.plans), self.rollout
        if not (rollout and rollout.candidate):
            return own
        other, stage = self.versions[rollout.candidate]._who_has_what(), rollout.stage
        return own if other == own else (own, other, stage.users, stage.live_fraction)
