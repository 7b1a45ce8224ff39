"""Reveil: a runtime for always-on agents.

The public names are those in `__all__` here and in `backup`, `channels`, `doctor`, `evals`,
`replay`, `sources`, `testing` and `webhooks`. Those here are imported when first used, so that the
command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reveil.client import Client as Client
    from reveil.client import Reply as Reply
    from reveil.client import agents as agents
    from reveil.client import connect as connect
    from reveil.config.agent import Agent as Agent
    from reveil.config.alarm import Alarm as Alarm
    from reveil.config.attention import Attention as Attention
    from reveil.config.context import Context as Context
    from reveil.config.credentials import Basic as Basic
    from reveil.config.credentials import FromEnv as FromEnv
    from reveil.config.credentials import Header as Header
    from reveil.config.credentials import OAuth as OAuth
    from reveil.config.credentials import Query as Query
    from reveil.config.credentials import Stored as Stored
    from reveil.config.dreaming import Dreaming as Dreaming
    from reveil.config.errors import ConfigError as ConfigError
    from reveil.config.errors import ConflictError as ConflictError
    from reveil.config.errors import GiveUpError as GiveUpError
    from reveil.config.errors import InvalidInputError as InvalidInputError
    from reveil.config.errors import NotFoundError as NotFoundError
    from reveil.config.errors import OutcomeUnknownError as OutcomeUnknownError
    from reveil.config.errors import PostponeError as PostponeError
    from reveil.config.errors import RetryError as RetryError
    from reveil.config.errors import ReveilError as ReveilError
    from reveil.config.errors import ToolError as ToolError
    from reveil.config.errors import UnavailableError as UnavailableError
    from reveil.config.events import Attachment as Attachment
    from reveil.config.events import Event as Event
    from reveil.config.gates import Drop as Drop
    from reveil.config.gates import Keep as Keep
    from reveil.config.gates import Wake as Wake
    from reveil.config.limits import Limits as Limits
    from reveil.config.limits import Rate as Rate
    from reveil.config.models import Models as Models
    from reveil.config.models import ServerTool as ServerTool
    from reveil.config.money import Budget as Budget
    from reveil.config.money import Price as Price
    from reveil.config.money import TotalBudget as TotalBudget
    from reveil.config.outbound import OutboundMessage as OutboundMessage
    from reveil.config.outbound import OutboundRequest as OutboundRequest
    from reveil.config.outbound import RunEnded as RunEnded
    from reveil.config.output import Output as Output
    from reveil.config.passes import ProxyError as ProxyError
    from reveil.config.plans import Plan as Plan
    from reveil.config.policy import Ask as Ask
    from reveil.config.policy import Deny as Deny
    from reveil.config.policy import ToolCall as ToolCall
    from reveil.config.rollout import Stage as Stage
    from reveil.config.sandbox import Sandbox as Sandbox
    from reveil.config.schedule import Schedule as Schedule
    from reveil.config.services import Rule as Rule
    from reveil.config.services import Service as Service
    from reveil.config.settings import Settings as Settings
    from reveil.config.subagents import SubAgent as SubAgent
    from reveil.connectors.claude import Claude as Claude
    from reveil.connectors.identity import Identity as Identity
    from reveil.connectors.identity import verify_identity as verify_identity
    from reveil.connectors.mcp import MCP as MCP
    from reveil.connectors.skills import Skills as Skills
    from reveil.http.mounted import Gateway as Gateway
    from reveil.runtime import serve as serve

_HOMES = {
    name: module
    for module, names in {
        "client": "Client Reply agents connect",
        "config.agent": "Agent",
        "config.alarm": "Alarm",
        "config.events": "Attachment Event",
        "config.gates": "Drop Keep Wake",
        "config.models": "Models ServerTool",
        "config.output": "Output",
        "config.plans": "Plan",
        "config.subagents": "SubAgent",
        "config.attention": "Attention",
        "config.policy": "Ask Deny ToolCall",
        "config.context": "Context",
        "config.dreaming": "Dreaming",
        "config.errors": "ConfigError GiveUpError InvalidInputError PostponeError RetryError "
        "ConflictError NotFoundError OutcomeUnknownError ReveilError ToolError UnavailableError",
        "config.limits": "Limits Rate",
        "config.money": "Budget Price TotalBudget",
        "config.outbound": "OutboundMessage OutboundRequest RunEnded",
        "config.credentials": "Basic FromEnv Header OAuth Query Stored",
        "config.passes": "ProxyError",
        "config.services": "Rule Service",
        "connectors.identity": "Identity verify_identity",
        "config.rollout": "Stage",
        "config.sandbox": "Sandbox",
        "config.schedule": "Schedule",
        "config.settings": "Settings",
        "connectors.claude": "Claude",
        "connectors.mcp": "MCP",
        "connectors.skills": "Skills",
        "http.mounted": "Gateway",
        "runtime": "serve",
    }.items()
    for name in names.split()
}

if not TYPE_CHECKING:  # a type checker that saw these would accept any misspelt name
    __all__ = sorted(_HOMES)

    def __dir__():
        return __all__

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'reveil' has no attribute {name!r}")
        return getattr(import_module(f"reveil.{_HOMES[name]}"), name)
