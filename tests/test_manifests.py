"""Agents written as YAML, and what a stored one may name."""

import sys

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from support import in_turn, texts, whole, write
from test_mcp import EVERYTHING

from reveil import Agent, Attention, Budget, Plan, ReveilError, Schedule, SubAgent
from reveil.loader import load_agent
from reveil.manifests.reading import parse_manifest, read_manifest, stored_form
from reveil.manifests.stored import revise
from reveil.testing import call, say

SHOP = '''
from shutil import which

from reveil import Context

def find(ctx: Context, id: int) -> str:
    """Look an order up."""
    return "shipped"

def refund(id: int) -> str:
    """Refund an order."""

def spare() -> str:
    """No definition has this one."""

def _private() -> str: ...

def wanted(ctx, event): ...
'''
PYTHON = """
import shop
from reveil import Agent, Budget, Dreaming, Schedule

agent = Agent(
    name="support",
    model="claude-sonnet-5-6",
    instructions="Help.",
    budget=Budget(usd_per_day=1),
    dreaming=Dreaming(),
    schedules=[Schedule("0 8 * * *", "Brief.", name="brief")],
)
agent.tool(tier="read")(shop.find)
agent.tool(tier="irreversible")(shop.refund)
agent.gate(shop.wanted)
agent.policy(shop.wanted)
"""
HEAD = "name: support\nmodel: claude-sonnet-5-6\ninstructions: Help.\n"
WHOLE = f"""{HEAD}\
locale: no
budget: {{steps: 12, usd_per_day: "2.50"}}
attention:
  digest_at: 18:30
tools:
  - {{use: "shop:find", tier: read}}
  - use: shop.py:refund
    tier: irreversible
    idempotent: Yes
subagents:
  - {{name: clerk, description: Finds., instructions: Find., tools: find}}
schedules:
  - name: brief
    cron: 0 8 * * *
    task: Brief.
    users: [007]
plans:
  free: {{tools: [find]}}
gates:
  - {{use: shop.wanted, source: github}}
channels:
  - use: Telegram
    with:
      token: ${{BOT_TOKEN}}
      rate: {{use: Rate, with: {{count: 3}}}}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(SHOP)
    (tmp_path / "agent.py").write_text(PYTHON)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("BOT_TOKEN", "123:abcdef")
    yield tmp_path
    sys.modules.pop("shop", None)


@pytest.fixture
def load(folder):
    def load(text, encoding="utf-8"):
        (folder / "agent.yaml").write_bytes(text.encode(encoding))
        return load_agent("agent.yaml")

    return load


def stored(base, text):
    return revise(base, stored_form(parse_manifest(text, "new.yaml"))[0])


@pytest.mark.parametrize(("ends", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16")])
def test_a_manifest_is_the_agent_that_python_would_make(load, ends, encoding):
    agent = load(WHOLE.replace("\n", ends), encoding)
    assert (type(agent), agent.locale) == (Agent, "no")
    assert agent.budget == Budget(steps=12, usd_per_day=2.5)
    assert agent.attention == Attention(digest_at="18:30")
    assert agent.schedules == [Schedule("0 8 * * *", "Brief.", "brief", ["007"])]
    assert agent.plans == {"free": Plan(tools=("find",))}
    clerk = SubAgent(name="clerk", description="Finds.", instructions="Find.", tools=("find",))
    assert agent.subagents == [clerk]
    tools = [(tool.name, tool.tier, tool.idempotent) for tool in agent.tools.values()]
    assert tools == [("find", "read", False), ("refund", "irreversible", True)]
    assert [(gate.name, gate.source) for gate in agent.gates] == [("wanted", "github")]
    assert (agent.channels[0].name, agent.channels[0].rate.count) == ("telegram", 3)
    assert "abcdef" not in stored_form(agent.manifest[0])[0]


def test_a_manifest_that_extends_python_changes_only_what_it_names(load, folder):
    (folder / "prompt.md").write_bytes(b"\xef\xbb\xbfBe kind.\r\n")
    text = """\
extends: agent.py
instructions_file: prompt.md
budget: {steps: 20}
without: refund
tools: [{name: find, description: Find it.}]
schedules: [{name: brief, cron: 0 9 * * *}]
"""
    local, base = load(text), load_agent("agent.py")
    on_worker = revise(base, stored_form(read_manifest(folder / "agent.yaml"))[0])
    for agent in (local, on_worker):
        assert (agent.instructions, agent.budget) == ("Be kind.\n", Budget(steps=20, usd_per_day=1))
        assert [tool.definition["description"] for tool in agent.tools.values()] == ["Find it."]
        schedules = [(each.name, each.cron) for each in agent.schedules]
        assert schedules == [("brief", "0 9 * * *"), ("dreaming", "0 3 * * *")]
        assert ([gate.name for gate in agent.gates], len(agent.policies)) == (
            ["dreaming", "wanted"],
            1,
        )
    assert (list(base.tools), base.schedules[0].cron) == (["find", "refund"], "0 8 * * *")


@pytest.mark.parametrize(
    ("more", "error"),
    [
        ("tool: []", "4:1: there is no key 'tool' here; did you mean \"tools\""),
        ("locale: en\ntimezone: Paris", "5:1: .*Paris"),
        ("budget:\n  steps: 0", "4:1: steps=0 must be above 0"),
        ("budget:\n  usd_per_day: $5", "5:16: expected a number"),
        ("models: {triage: gpt}", '4:1: model "gpt" has no known price'),
        ("effort:", "4:8: expected one of"),
        ("settle_seconds: inf", "4:1: settle_seconds: give a finite number"),
        ("tools:\n- use: shop:find", '5:3: "tier" is missing'),
        ("tools:\n- {use: shop:fnd, tier: read}", '5:3: the module "shop" has no "fnd"'),
        ("tools:\n- {use: shopp:find, tier: read}", '5:3: cannot import "shopp"'),
        ("tools:\n- {use: find, tier: read}", "5:3: 'find' is no import path"),
        ("tools:\n- &a {use: shop:find, tier: read}\n- *a", '5:3: "find" is in this list already'),
        ("schedules:\n- {name: a, task: b}", '5:3: "cron" is missing'),
        ("schedules:\n- {name: a, task: b, cron: 0 25 * * *}", "5:3: .*0 25"),
        ("schedules:\n- name: a\n  task: Post in #general", "6: what follows # is a comment"),
        ("plans: {free: {schedules: [x]}}", '4:1: plan "free": there is no schedule "x"'),
        ("plans: {free: {tools: [x]}}", '4:1: plan "free": there is no tool "x"'),
        ("without: find", '4:1: without: there is no .* "find"'),
        ("channels:\n- use: Telegramm", '5:3: Reveil has no "Telegramm"'),
        ("channels:\n- use: shop:find", "5:3: shop:find is no channel"),
        ("channels:\n- use: Nats\n  with: {speed: 1}", "5:3: Nats does not take these"),
        ("channels:\n- use: Slack\n  with:\n    token: ${NOPE}", "5:3: .* NOPE is not set"),
        ("channels:\n- use: Slack\n  with:\n    token: xoxb-1", "6:3: with: token looks like"),
        ("mcp:\n- url: https://a:b@c.example", "5:3: url: the URL's password looks like"),
        ("mcp:\n- url: https://c.example?api_key=1", "5:3: url: api_key looks like"),
        ("mcp:\n- command: [x, --token, abc]", "5:3: command: --token looks like"),
        ("mcp:\n- command: x --token abc", "5:3: command: --token looks like"),
        ("mcp:\n- command: x\n  env: {GH_TOKEN: abc}", "6:3: env: GH_TOKEN looks like"),
        ("mcp:\n- allow: [x]", "5:3: an MCP server has either a url or a command"),
        (f"---\n{HEAD}", "5:1: a second agent"),
    ],
)
def test_a_wrong_manifest_gets_its_file_place_and_cause(load, more, error):
    with pytest.raises(ReveilError, match=f"^agent.yaml:{error}"):
        load(HEAD + more)


def test_a_damaged_manifest_is_loaded_or_refused_by_its_place(load):
    @seed(3)
    @settings(max_examples=150, deadline=None, database=None)
    @given(st.integers(0, len(WHOLE)), st.integers(0, 12), st.text(":-[]{}\n #*&1x", max_size=3))
    def damage(at, cut, added):
        try:
            outcome = load(WHOLE[:at] + added + WHOLE[at + cut :])
        except ReveilError as error:
            outcome = str(error)
        assert isinstance(outcome, Agent) or outcome.startswith("agent.yaml:")

    damage()


@pytest.mark.parametrize(
    ("more", "error"),
    [
        ("tools: [{use: shop:spare, tier: read}]", "do not offer shop:spare as a tool"),
        ("tools: [{use: shop:wanted, tier: read}]", "do not offer shop:wanted as a tool"),
        ("tools: [{use: marker:x, tier: read}]", "do not offer marker:x"),
        ("tools: [{name: find, undo: shop:refund}]", "do not offer shop:refund as an undo"),
        ("tools: [{name: refund, tier: write}]", 'loosen the tool "refund" .a lower tier'),
        ("tools: [{use: shop:refund, name: peek, tier: read}]", 'loosen the tool "refund"'),
        ("tools: [{name: find, trusted: true}]", 'loosen the tool "find" .trusted'),
        ("mcp: [{command: [node, server.js]}]", "no entry like this"),
        ("skills: {folders: [.]}", "no entry like this"),
        ("channels: [{use: marker:x}]", 'cannot change "channels"'),
        ("lifespan: marker:x", 'cannot change "lifespan"'),
        ("offers: [marker]", 'cannot change "offers"'),
        ("policies: []", 'cannot change "policies"'),
        ("total_budget: {usd_per_day: 9}", 'cannot change "total_budget"'),
        ("name: other", 'these workers run the agent "support"'),
    ],
)
def test_a_stored_manifest_can_name_only_what_the_deployment_offers(folder, more, error):
    (folder / "marker.py").write_text("x = 1")
    with pytest.raises(ReveilError, match=rf"^new.yaml:2:\d+: .*{error}"):
        stored(load_agent("agent.py"), f"extends: marker.py\n{more}")
    assert not [name for name in sys.modules if name.endswith("_marker") or name == "marker"]


def test_an_offered_module_gives_its_own_public_functions_only(load):
    base = load(f"{WHOLE}offers: [shop]")
    version = stored(base, f"{HEAD}tools: [{{use: shop:spare, tier: read}}]")
    assert (list(version.tools), version.channels) == (["spare"], base.channels)
    assert list(stored(base, f"{WHOLE}offers: [shop]").tools) == ["find", "refund"]
    for name in ("which", "_private", "Context"):
        with pytest.raises(ReveilError, match="do not offer"):
            stored(base, f"{HEAD}tools: [{{use: shop:{name}, tier: read}}]")


async def test_versions_share_the_mcp_server_of_the_workers_manifest(bed, model, load):
    server = f"mcp:\n- command: node {EVERYTHING}\n  allow: echo\n  tiers: {{echo: read}}\n"
    model.script = in_turn(call("echo", message="ping"), say("Done."), say("None left."))
    client = await bed.start(load(HEAD + server))
    await client.rollout.apply(HEAD.replace("Help", "Echo") + server)
    await write(bed, "ada", "Echo")
    assert await texts(bed) == ["Done."]
    assert "Echo: ping" in whole(model.requests[-1])
    await client.rollout.apply(HEAD)
    await client.send("ada", "Again")
    assert "echo" not in [tool["name"] for tool in model.requests[-1]["tools"]]
