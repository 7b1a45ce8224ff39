"""Time: cron expressions and zones. Instants are milliseconds since the epoch."""

from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import islice, pairwise
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from reveil.config.errors import InvalidInputError

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def local(at: int, zone: str) -> datetime:
    """An instant as the clock on the wall shows it."""
    return datetime.fromtimestamp(at / 1000, ZoneInfo(zone))


def instant(when: datetime, zone: str) -> int:
    """The instant of a time, which is read in `zone` if it has none of its own."""
    return round((when if when.tzinfo else when.replace(tzinfo=ZoneInfo(zone))).timestamp() * 1000)


def spoken(at: int, zone: str) -> str:
    """An instant as the model and the user are told it."""
    return f"{local(at, zone):%A %Y-%m-%d %H:%M} ({zone})"


def next_period(period: str, at: int, zone: str) -> int:
    """The start of the next day or month in a zone, after a period such as "2027-03"."""
    return next_occurrence("0 0 * * *" if period.count("-") == 2 else "0 0 1 * *", zone, at)


def check_zone(name: str) -> str:
    """Return a zone's IANA name in its proper case, or refuse it."""
    if zone := _zones().get(str(name).strip().lower()):
        return zone
    raise InvalidInputError(
        f'unknown time zone {str(name)[:80]!r}; use an IANA name such as "Europe/Paris"'
    )


@lru_cache(1024)  # each reading of the declaration checks it again, and a rare cron takes 15 ms
def check_cron(expression: str, shortest_seconds: float = 0) -> str:
    """Return a five-field cron expression in its plain form, or refuse it."""
    cron = _ALIASES.get(expression.strip().lower(), " ".join(expression.split()))
    # A sixth field would be read as seconds, and fire sixty times too often.
    if len(cron.split()) != 5:
        raise InvalidInputError(
            f"cron {expression!r} needs five fields: minute, hour, day of month, month, day of week"
        )
    try:
        times = list(islice(CronSim(cron, datetime(2028, 1, 1, tzinfo=UTC)), 62))
    except CronSimError as error:
        raise InvalidInputError(f"cron {expression!r} is not valid: {error}") from None
    if not times:
        raise InvalidInputError(f"cron {expression!r} never fires")
    if any(b - a < timedelta(seconds=shortest_seconds) for a, b in pairwise(times)):
        raise InvalidInputError(
            f"cron {expression!r} fires too often; leave at least {shortest_seconds:g} seconds"
        )
    return cron


def next_occurrence(cron: str, zone: str, after: int, offset: int = 0) -> int:
    """The first firing later than an instant, where each comes `offset` after its cron time."""
    # Started inside a repeated hour, CronSim can yield a time that has passed.
    firings = (instant(when, zone) + offset for when in CronSim(cron, local(after - offset, zone)))
    return next(at for at in firings if at > after)


def follow(cron: str, due: int, old_zone: str, new_zone: str, now: int, offset: int = 0) -> int:
    """When the firing planned for `due` comes, for a user who has moved to another zone.

    It keeps its place on the wall clock, so a daily brief is neither skipped nor repeated.
    """
    moved = instant(local(due, old_zone).replace(tzinfo=None), new_zone)
    period = next_occurrence(cron, old_zone, due, offset) - due
    if due > now and moved - due > period:  # a half-hourly check must not pause for hours
        return next_occurrence(cron, new_zone, now, offset)
    return moved


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
