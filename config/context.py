"""What a tool knows about its call."""

from collections.abc import Generator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Protocol

from reveil.config.cron import check_cron, instant, next_occurrence, spoken
from reveil.config.errors import InvalidInputError, ToolError
from reveil.config.limits import MAX_TIMER_DAYS, MAX_TIMER_NOTE, Limits
from reveil.config.names import new_id
from reveil.config.records import Profile, Timer

if TYPE_CHECKING:
    import httpx2

_MAX_KEY = 128


class TimerKey(str):
    """A timer's key. Async tools may await it: an error then would come after their effects."""

    __slots__ = ()

    def __await__(self) -> Generator[None, None, str]:
        yield from ()
        return str(self)


class ProxyAccess(Protocol):
    """One call's way to the proxy."""

    @property
    def url(self) -> str:
        """Where the proxy listens."""

    @property
    def token(self) -> str:
        """For `Proxy-Authorization`. A tool's ends with its call."""

    @property
    def http(self) -> "httpx2.AsyncClient":
        """A client that sends the token."""

    @property
    def sync_http(self) -> "httpx2.Client":
        """The same, for a thread."""


@dataclass(frozen=True, slots=True)
class Context:
    """Given to a tool that has a parameter of this type.

    Attributes:
        user: The id of the user whom the call is for.
        thread: The thread's name; empty in the main inbox.
        profile: The user's time zone, locale, plan, and the operator's `data` about them.
        now: When the call began, in the user's zone. Tests can move this clock.
        idempotency_key: The same each time this call is tried, and for no other call.
        deps: What `Agent(lifespan=…)` yielded.
        state: For a gate, what it keeps for this user: change it in place.
        proxy: The proxy's URL and this call's token; None if the agent has no services.
    """

    user: str
    thread: str
    profile: Profile
    now: datetime
    idempotency_key: str
    deps: Any
    limits: Limits = field(default=Limits(), repr=False)
    state: dict[str, Any] = field(default_factory=dict)
    timers: dict[str, Timer | None] = field(default_factory=dict, repr=False)
    """The timers that this call has set, and with None those that it has cancelled."""
    proxy: ProxyAccess | None = field(default=None, repr=False)

    @property
    def http(self) -> "httpx2.AsyncClient":
        """A client for the agent's services, by their real URLs. The proxy adds credentials."""
        return self._access().http

    @property
    def sync_http(self) -> "httpx2.Client":
        """`http` for a plain function."""
        return self._access().sync_http

    def _access(self) -> ProxyAccess:
        if self.proxy is None:
            raise ToolError("No service may be called: the agent has no services=[Service(…)].")
        return self.proxy

    def set_timer(
        self,
        note: str,
        *,
        in_seconds: float | timedelta | None = None,
        at: datetime | str | None = None,
        cron: str | None = None,
        remind: bool = False,
        key: str | None = None,
    ) -> TimerKey:
        """Wake the agent later. It takes effect with the call's result, unless the tool raises.

        Args:
            note: What the agent is told then.
            in_seconds: Once, after this long.
            at: Once, at this time; in the user's zone if it has none.
            cron: Again and again, in the user's zone.
            remind: The user asked for it, so the final text of that run is sent.
            key: Replaces the user's timer with this key. By default a new one is made.

        Returns:
            The timer's key.
        """
        zone = self.profile.timezone
        now = instant(self.now, zone)
        if sum(when is not None for when in (in_seconds, at, cron)) != 1:
            raise InvalidInputError("give exactly one of in_seconds, at and cron")
        if not note.strip() or len(note) > MAX_TIMER_NOTE:
            raise InvalidInputError(f"a timer's note has 1 to {MAX_TIMER_NOTE} characters")
        if key is not None and not (0 < len(key) <= _MAX_KEY and key.isprintable()):
            raise InvalidInputError(f"a timer's key has 1 to {_MAX_KEY} printable characters")
        if isinstance(in_seconds, timedelta):
            in_seconds = in_seconds.total_seconds()
        if isinstance(at, str):
            at = datetime.fromisoformat(at)
        due: float
        if cron is not None:
            cron = check_cron(cron, self.limits.shortest_schedule_seconds)
            due = next_occurrence(cron, zone, now)
        else:
            due = instant(at, zone) if at else now + (in_seconds or 0) * 1000
        if not now <= due <= now + MAX_TIMER_DAYS * 86_400_000:
            raise InvalidInputError(
                f"a timer must be in the next {MAX_TIMER_DAYS} days; it is now {spoken(now, zone)}"
            )
        key = str(key or new_id(now)[-8:])
        self.timers[key] = Timer(round(due), cron or "", zone, note, self.thread, remind)
        return TimerKey(key)

    def cancel_timer(self, key: str) -> TimerKey:
        """Cancel the user's timer with this key, if any. It takes effect like `set_timer`."""
        self.timers[str(key)] = None
        return TimerKey(key)
