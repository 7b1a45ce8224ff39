"""Budgets, prices and usage. Sums are whole nanodollars, so that they add up exactly."""

import re
from functools import cache
from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from reveil.config.errors import ConfigError

NANOS = 1_000_000_000


class Budget(Struct, frozen=True, kw_only=True):
    """Hard limits on the work done for each user.

    Args:
        steps: Model calls in a run.
        seconds: Working time of a run. Waiting for the model to come back does not count.
        usd_per_run: Money for a run.
        usd_per_day: Money for a day, in the user's time zone.
        usd_per_month: Money for a calendar month; by default only the days are capped.
    """

    steps: int = 10
    seconds: float = 300
    usd_per_run: float = 0.50
    usd_per_day: float = 5.00
    usd_per_month: float | None = None

    def __post_init__(self) -> None:
        _check_amounts(self)


class TotalBudget(Struct, frozen=True, kw_only=True):
    """Caps on all users together, by UTC. Work over them waits, and raises an alarm."""

    usd_per_day: float | None = None
    usd_per_month: float | None = None

    def __post_init__(self) -> None:
        _check_amounts(self)


def caps(budget: Budget | TotalBudget, day: str) -> dict[str, int]:
    """A budget's caps on a day and on its month, by period."""
    amounts = {day: budget.usd_per_day, day[:7]: budget.usd_per_month}
    return {period: nanos(usd) for period, usd in amounts.items() if usd is not None}


def _check_amounts(budget: Budget | TotalBudget) -> None:
    for name, default in zip(budget.__struct_fields__, budget.__struct_defaults__, strict=True):
        value = getattr(budget, name)
        if value is None is default:
            continue
        if not isinstance(value, int | float) or not 0 < value <= 9e6:  # Lua counts to 2**53
            raise ConfigError(f"{name}={value!r} must be above 0 and at most 9,000,000")


class CacheWrites(Struct, frozen=True, omit_defaults=True):
    ephemeral_1h_input_tokens: int = 0


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens, under the Messages API's names. `input_tokens` leaves out the cached ones."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: CacheWrites | None = None
    server_tool_use: dict[str, int | None] | None = None

    @property
    def prompt_tokens(self) -> int:
        """All of the prompt, cached or not."""
        cached = (self.cache_read_input_tokens or 0) + (self.cache_creation_input_tokens or 0)
        return self.input_tokens + cached


class Price(Struct, frozen=True, kw_only=True):
    """A model's prices, in dollars for a million tokens.

    Args:
        input: Fresh input. Cache writes cost 1.25 times this, or twice for an hour.
        output: Output, thinking included.
        cache_read: Input read from the cache.
        long_prompt: The prompt size in tokens above which `long_factor` applies.
        long_factor: What the whole call is multiplied by above that size.
    """

    input: float
    output: float
    cache_read: float
    long_prompt: int | None = None
    long_factor: float = 1

    def cost(self, usage: Usage) -> int:
        """What a call cost."""
        hourly = usage.cache_creation.ephemeral_1h_input_tokens if usage.cache_creation else 0
        written = 1.25 * (usage.cache_creation_input_tokens or 0) + 0.75 * hourly
        micros = (
            (usage.input_tokens + written) * self.input
            + (usage.cache_read_input_tokens or 0) * self.cache_read
            + usage.output_tokens * self.output
        )
        return round(micros * 1000 * self._factor(usage.prompt_tokens))

    def worst_case(self, prompt_tokens: int, max_tokens: int) -> int:
        """The most that a call can cost: nothing cached, and every allowed token used."""
        micros = 1.25 * prompt_tokens * self.input + max_tokens * self.output
        return ceil(micros * 1000 * self._factor(prompt_tokens))

    def affordable(self, prompt_tokens: int, nanos: int, wanted: int) -> int:
        """How many of the wanted output tokens a sum is sure to cover."""
        left = nanos - self.worst_case(prompt_tokens, 0)
        each = ceil(self.output * 1000 * self._factor(prompt_tokens))
        return 0 if left < 0 else min(wanted, left // each if each else wanted)

    def _factor(self, prompt_tokens: int) -> float:
        return self.long_factor if self.long_prompt and prompt_tokens > self.long_prompt else 1


PRICES = {
    "claude-fable-5-2": Price(input=8, output=40, cache_read=0.20),
    "claude-opus-5-6": Price(input=4, output=20, cache_read=0.20),
    "claude-sonnet-5-6": Price(input=2, output=10, cache_read=0.10),
    "claude-haiku-5-5": Price(
        input=0.10, output=0.50, cache_read=0.01, long_prompt=100_000, long_factor=5
    ),
}

_CLOUD_IDS = (
    re.compile(r"((?P<region>[a-z-]+)\.)?anthropic\.(?P<model>.+?)(-v\d+(:\d+)?)?"),
    re.compile(r"vertex/(?P<region>[^/]+)/(?P<model>[^@]+)(@.+)?"),
)
_REGIONAL = 1.1


@cache
def listed_price(model: str) -> Price | None:
    """A model's list price. Bedrock and Vertex charge a tenth more, unless they route globally."""
    cloud = next(filter(None, (pattern.fullmatch(model) for pattern in _CLOUD_IDS)), None)
    price = PRICES.get(cloud["model"] if cloud else model)
    if not price or not cloud or cloud["region"] == "global":
        return price
    if cloud["region"] == "us-gov":  # it has prices of its own
        return None
    rates = ("input", "output", "cache_read")
    return replace(price, **{rate: getattr(price, rate) * _REGIONAL for rate in rates})


def nanos(usd: float) -> int:
    """Dollars as nanodollars."""
    return round(usd * NANOS)
