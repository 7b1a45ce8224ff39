"""How much a model call may spend, so that even its worst case stays within every cap."""

from typing import NamedTuple

from reveil.actors.agent.wake import Wake
from reveil.broker.state import ledger
from reveil.config.cron import local
from reveil.config.models import ServerTool, worst_use
from reveil.config.money import Price, Usage, caps, nanos
from reveil.config.outbound import Outcome
from reveil.config.seams import Model

# With less room than this a reply would be cut short, and its cost wasted.
_LEAST_TOKENS = 256


class Allowance(NamedTuple):
    """What the next call gets. With no `max_tokens` it cannot be made.

    Attributes:
        nanos: Its worst case.
        caps: The user's caps, by period.
        limit: The cap that lowered `max_tokens`, if one did.
        waits_for: The period whose end would make room for it, if any would.
    """

    model: Model
    price: Price
    server_tools: tuple[ServerTool, ...]
    day: str
    caps: dict[str, int]
    prompt_tokens: int
    max_tokens: int
    nanos: int
    limit: Outcome | None = None
    waits_for: str | None = None

    def cost(self, usage: Usage) -> int:
        """What the call cost, with the fees of server tools."""
        cost = self.price.cost(usage)
        for tool in self.server_tools:
            uses = (usage.server_tool_use or {}).get(f"{tool.name}_requests") or 0
            cost += uses * nanos(tool.usd_per_use)
        return cost


def affordable_prompt(wake: Wake) -> int:
    """The tokens whose worst case takes two thirds of what the open or the next run has left."""
    persona, run = wake.persona, wake.session.run
    price, (fetched, fees) = (
        wake.agent.price(persona.models[0].name),
        worst_use(persona.server_tools),
    )
    left = nanos(wake.budget.usd_per_run) - (run.nanos if run else 0)
    left -= fees + price.worst_case(fetched, 0)
    return left * 2 // 3 // max(price.worst_case(1, 0), 1)


def allow(
    wake: Wake,
    model: Model,
    prompt_tokens: int,
    wanted: int,
    server_tools: tuple[ServerTool, ...] = (),
) -> Allowance:
    """Lower the wanted `max_tokens` until the call fits what is left of the run, day and month."""
    budget, price, run = wake.budget, wake.agent.price(model.name), wake.session.run
    day = local(wake.inbox.now(), wake.profile.timezone).date().isoformat()
    fetched, fees = worst_use(server_tools)
    prompt_tokens += fetched
    whole = caps(budget, day)
    of_run = nanos(budget.usd_per_run) - (run.nanos if run else 0)
    if total := wake.agent.total_budget:  # a call larger than the whole of it would wait for ever
        of_run = min([of_run, *caps(total, day).values()])
    left = {period: cap - ledger.spent(wake.inbox, period) for period, cap in whole.items()}
    granted = price.affordable(prompt_tokens, min(of_run, *left.values()) - fees, wanted)
    worst = price.worst_case(prompt_tokens, granted) + fees
    allowance = Allowance(model, price, server_tools, day, whole, prompt_tokens, granted, worst)
    if granted == wanted:
        return allowance
    least = min(wanted, _LEAST_TOKENS)
    needed = price.worst_case(prompt_tokens, least) + fees
    # The month first, since the next day is no help if the month is spent too.
    period = min(left, key=lambda each: (max(left[each], needed - 1), each))
    by_period: Outcome = "day_budget" if period == day else "month_budget"
    return allowance._replace(
        max_tokens=granted if granted >= least else 0,
        limit="run_budget" if of_run <= min(left.values()) else by_period,
        waits_for=period if needed <= min(of_run, *whole.values()) else None,
    )
