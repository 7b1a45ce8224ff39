"""Which model does what."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from reveil.config.errors import ConfigError
from reveil.config.money import nanos
from reveil.config.seams import Model

Purpose = Literal["reasoning", "triage", "drafting", "summary", "review"]

SMALL_MODEL = "claude-haiku-5-5"
# What one use of a server tool is taken to add to the prompt. The API sets no bound.
_TOKENS_PER_USE = 10_000


class Models(Struct, frozen=True, kw_only=True):
    """Models for other purposes than reasoning, which is `Agent(model=…)`.

    Each is that same model unless set, except that an agent whose model is a Claude id triages
    and reviews with the smallest one.

    Args:
        triage: Decides whether an event deserves a wake.
        drafting: Does the work of sub-agents that name no model.
        summary: Summarises the history of a long run.
        review: Judges calls before they run.
        fallback: Reasons while the main model is down. Without one, the work waits.
    """

    triage: str | Model | None = None
    drafting: str | Model | None = None
    summary: str | Model | None = None
    review: str | Model | None = None
    fallback: str | Model | None = None


def model_name(model: str | Model) -> str:
    """A model's id, which must name one version: an alias could change under a running agent."""
    if not isinstance(model, str | Model):
        raise ConfigError("a model is its id, or an object such as FunctionModel(fn)")
    name = model if isinstance(model, str) else model.name
    if name.endswith("-latest"):
        raise ConfigError(f'model "{name}" is an alias; pin the version')
    return name


class ServerTool(Struct, frozen=True):
    """A tool that the API runs itself. Its results are not trusted.

    Args:
        definition: The tool as the Messages API takes it, with `max_uses`.
        usd_per_use: Its fee, on top of the tokens.
    """

    definition: dict[str, Any]
    usd_per_use: float

    def __post_init__(self) -> None:
        if not {"type", "name", "max_uses"} <= self.definition.keys():
            raise ConfigError("a server tool needs a type, a name, and max_uses to bound its cost")

    @classmethod
    def web_search(cls, max_uses: int = 3, **options: Any) -> "ServerTool":
        """Web search, at $10 for a thousand. Options, such as `allowed_domains`, are the API's."""
        definition = {"type": "web_search_20250305", "name": "web_search", "max_uses": max_uses}
        return cls(definition | options, usd_per_use=0.01)

    @property
    def name(self) -> str:
        """The name by which the model calls it."""
        return str(self.definition["name"])


def worst_use(tools: Sequence[ServerTool]) -> tuple[int, int]:
    """The tokens, and the fees in nanodollars, that server tools are taken to add to a call."""
    if not tools:
        return 0, 0
    uses = sum(tool.definition["max_uses"] for tool in tools)
    fees = sum(tool.definition["max_uses"] * nanos(tool.usd_per_use) for tool in tools)
    return uses * _TOKENS_PER_USE, fees
