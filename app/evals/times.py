"""Times as a case writes them."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from reveil.config.attention import clock_time
from reveil.config.errors import InvalidInputError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"(\d{1,9}(?:\.\d+)?) *(s|sec|second|m|min|minute|h|hour|d|day|w|week)s?(?![a-z]) *"
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T]+(\d\d?)(?=:))?")
_LONGEST = timedelta(days=3660)


def duration(text: str) -> timedelta:
    """Such as "90m", "1h 30m" or "2 days"."""
    if not re.fullmatch(f"(?:{_PART})+", text) or "ms" in text:
        raise InvalidInputError(f'{text!r} is not a length of time such as "90m" or "2 days"')
    seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_PART, text))
    if seconds > _LONGEST.total_seconds():
        raise InvalidInputError(f"a wait lasts at most {_LONGEST.days} days")
    return timedelta(seconds=seconds)


def moment(text: str, zone: str) -> datetime:
    """A date and a time, in the zone unless it has an offset."""
    try:
        found = datetime.fromisoformat(_YEAR_FIRST.sub(_padded, text))
    except ValueError:
        raise InvalidInputError(
            f'{text!r} is not a time such as "2026-03-10 09:00", with the year first'
        ) from None
    if not 2000 <= found.year < 2200:
        raise InvalidInputError(f"{text!r} is not in the years 2000 to 2199")
    return found if found.tzinfo else found.replace(tzinfo=ZoneInfo(zone))


def next_moment(text: str, zone: str, now: datetime) -> datetime:
    """As `moment`, or when the zone's clocks next show a time of day such as "08:05"."""
    if re.search("[-/]", text) or _YEAR_FIRST.match(text):
        return moment(text, zone)
    local, on_the_clock = now.astimezone(ZoneInfo(zone)), clock_time(text)
    today = datetime.combine(local.date(), on_the_clock, local.tzinfo)
    return (today if today > local else today + timedelta(days=1)).astimezone(UTC)


def _padded(found: re.Match[str]) -> str:
    year, month, day, hour = found.groups()
    return f"{year}-{month:0>2}-{day:0>2}" + (f" {hour:0>2}" if hour else "")
