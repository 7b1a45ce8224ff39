"""The public names. A release fixes them, so a change here belongs in the changelog."""

import ast
import inspect
import re
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest
from support import make_agent

import reveil

ROOT = Path(__file__).parent.parent
PUBLIC = {
    "reveil": """
        Agent Alarm Ask Attachment Attention Basic Budget Claude Client ConfigError ConflictError
        Context Deny Dreaming Drop Event FromEnv Gateway GiveUpError Header Identity
        InvalidInputError Keep Limits MCP Models NotFoundError OAuth OutboundMessage OutboundRequest
        OutcomeUnknownError Output Plan PostponeError Price ProxyError Query Rate Reply RetryError
        ReveilError Rule RunEnded Sandbox Schedule ServerTool Service Settings Skills Stage Stored
        SubAgent ToolCall ToolError TotalBudget UnavailableError Wake
        agents connect serve verify_identity""",
    "reveil.backup": "Contents back_up restore",
    "reveil.channels": "Channel Nats SignedWebhook Slack Smtp Telegram Words",
    "reveil.doctor": "Finding diagnose",
    "reveil.evals": "Case Results Seen Trial evaluate load_cases",
    "reveil.replay": "Act Comparison Episode Fork Playback Scene Totals fork play_back replay",
    "reveil.sources": "Inlet Mailbox Poller Subject",
    "reveil.testing": """
        ApiError BrokenStream FunctionModel MessagesServer Testbed call is_review last_text reply
        result_text say thinking throwaway_servers tool_results tool_use verdict""",
    "reveil.webhooks": """
        GitHub Gmail HookRequest HookResponse Inlet Secrets Standard Stripe UnauthenticError Webhook
        check_time""",
}
NAMES = {module: names.split() for module, names in PUBLIC.items()}


def undocumented(thing):
    """The names, of it and of its public methods and properties, that have no docstring."""
    own = thing.__doc__ or ""
    if not own or own.startswith(f"{thing.__name__}("):  # a dataclass makes one up
        yield thing.__name__
    for name, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        home = getattr(function, "__module__", None) or ""
        is_ours = inspect.isroutine(function) and home.startswith("reveil.")
        if is_ours and not name.startswith("_") and not inspect.getdoc(member):
            yield f"{thing.__name__}.{name}"


@pytest.mark.parametrize("name", NAMES)
def test_public_names_are_these_and_each_has_a_docstring(name):
    module = import_module(name)
    assert sorted(module.__all__) == NAMES[name]
    assert [gap for each in NAMES[name] for gap in undocumented(getattr(module, each))] == []


async def test_each_operation_of_a_client_has_a_docstring(bed):
    client = await bed.start(make_agent(), roles=[])
    groups = [type(group) for name, group in vars(client).items() if name != "broker"]
    assert len(groups) > 10
    assert [gap for group in groups for gap in undocumented(group)] == []


def test_a_name_has_one_home():
    counts = Counter(name for names in NAMES.values() for name in names)
    # A webhook and a poller are each given one.
    assert [name for name, count in counts.items() if count > 1] == ["Inlet"]


def test_type_checkers_and_completion_see_the_names_that_are_imported_lazily():
    tree = ast.parse((ROOT / "app/__init__.py").read_text())
    typed = {
        alias.asname: getattr(import_module(node.module), alias.name)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("reveil.")
        for alias in node.names
    }
    assert typed == {name: getattr(reveil, name) for name in NAMES["reveil"]}
    assert dir(reveil) == NAMES["reveil"]


def test_the_manual_and_the_examples_import_only_public_names():
    patterns = "README.md", "docs/*.md", "examples/**/*.md", "examples/**/*.py", "deploy/**/*.py"
    # What `scripts/demo` runs is part of the command line, and no example to follow.
    files = [f for each in patterns for f in ROOT.glob(each) if f.name != "__main__.py"]
    imported = {
        (module, name)
        for file in files
        for module, names in re.findall(
            r"from (reveil[\w.]*) import (\([^)]*|.*)", file.read_text()
        )
        for name in re.findall(r"\w+", names)
    }
    assert ("reveil", "Agent") in imported
    assert {
        (module, name) for module, name in imported if name not in NAMES.get(module, ())
    } == set()
