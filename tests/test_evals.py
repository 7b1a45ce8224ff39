"""Playing cases. Every model here is a script."""

import json
from contextlib import asynccontextmanager
from copy import copy
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest
import yaml
from processes import finished
from support import in_turn, make_agent, whole

from reveil import Models, Rule, Service, ToolError
from reveil.config.channel import Channel
from reveil.config.errors import InvalidInputError, PostponeError
from reveil.config.models import ServerTool
from reveil.config.sandbox import Sandbox
from reveil.config.subagents import SubAgent
from reveil.evals import Results, Trial, evaluate, load_cases, reports
from reveil.evals.recording import case_of
from reveil.loader import load_agent
from reveil.testing import (
    FunctionModel,
    call,
    is_review,
    last_text,
    reply,
    result_text,
    say,
    tool_results,
    tool_use,
    verdict,
)

ASSISTANT = Path(__file__).parent.parent / "examples" / "assistant"
HELLO = "steps: [say: hi]\nmust: [message: hello]\n"
USAGE = {"usage": {"input_tokens": 1000, "output_tokens": 100}}  # $0.003
OTHER = "claude-opus-5-6"


@pytest.fixture
def cases(tmp_path):
    def load(text):
        (tmp_path / "case.yaml").write_text(text)
        return load_cases(tmp_path / "case.yaml")

    return load


@pytest.fixture
def play(cases, reveil_servers):
    return lambda agent, text, **more: evaluate(agent, cases(text), servers=reveil_servers, **more)


def shop(script, **options):
    """An agent whose real tools note their calls in `reached`."""
    agent = make_agent(model=FunctionModel(script), **options)
    agent.reached = []

    @agent.tool(tier="read")
    def price(item: str) -> str:
        """Look up a price."""
        agent.reached.append(item)
        return f"{item}: 9 real euros"

    @agent.tool(tier="irreversible")
    def buy(item: str) -> str:
        """Buy."""
        agent.reached.append(item)

    return agent


def asks_prices(*items):
    def script(request):
        if results := tool_results(request):
            return say(" | ".join(sorted(map(result_text, results))))
        return reply(*(tool_use("price", item=item) for item in items))

    return script


def down(request):
    raise PostponeError("overloaded")


async def test_each_kind_of_check_can_pass_and_can_fail(play, tmp_path):
    (tmp_path / "checks.py").write_text(
        "def spoke(seen): return bool(seen.messages)\n"
        "def mute(seen): assert not seen.messages, 'it spoke'\n"
    )
    true = """
      - message: [TEA, "re:^Bought"]
      - {call: set_timer, with: {in_seconds: 60}, times: 1}
      - {ran: buy, with: {item: tea}}
      - request: buy
      - memory: likes tea
      - timer: parcel
      - outcome: request
      - silence: no
      - usd_at_most: 0.01
      - code: checks.py:spoke
      - judge: It bought tea."""
    false = """
      - message: [tea, coffee]
      - {call: set_timer, times: 2}
      - {ran: buy, with: {item: te}}
      - request: ask_user
      - memory: coffee
      - timer: coffee
      - outcome: silence
      - silence: yes
      - usd_at_most: 0.001
      - code: checks.py:mute
      - judge: It bought coffee."""

    def script(request):
        if "buy (" in last_text(request):
            return say("Bought tea.") | USAGE
        note = tool_use("memory", command="create", path="/memories/a.md", file_text="Likes tea")
        if tool_results(request):
            return call("buy", item="tea")
        return reply(note, tool_use("set_timer", note="Check the parcel", in_seconds=60))

    judge = FunctionModel(lambda r: verdict(str("coffee" not in whole(r)).lower()), OTHER)
    case = "tools: {buy: {result: ok}}\nsteps: [say: Get tea, approve: buy]\n"
    right = f"name: right\n{case}must:{true}\nmust_not:{false}\n"
    wrong = f"name: wrong\n{case}must:{false}\nmust_not:{true}\n"
    passed, failed = (await play(shop(script), f"{right}---\n{wrong}", judge=judge)).trials
    assert (passed.failures, passed.usd) == ((), pytest.approx(0.003))
    assert len({failure.split(": ")[0] for failure in failed.failures}) == 22


async def test_only_a_fixture_that_says_so_reaches_the_real_tool(play):
    agent = shop(asks_prices("tea", "rice", "eggs", "figs"))
    text = """
        tools:
          price:
            - {when: {item: tea}, result: 3 euros}
            - {when: {item: rice}, error: Closed.}
            - {when: {item: eggs}, real: yes}
        steps: [say: Prices]
        must:
          - message: [3 euros, Closed., "eggs: 9 real euros", not available]
    """
    [failure] = (await play(agent, text)).problems
    assert failure.endswith('no fixture answers price {"item": "figs"}')
    assert agent.reached == ["eggs"]


async def test_nothing_outside_is_opened_or_sent_to(play, monkeypatch, tmp_path):
    touched = []

    class Pager(Channel):
        name = "pager"

        async def send(self, message):
            touched.append("channel")

    class Remote:
        @asynccontextmanager
        async def open(self):
            touched.append("opened")
            yield []

    def script(request):
        assert all("input_schema" in t for t in request["tools"] if t["name"] == "web_search")
        if results := tool_results(request):
            return say(" ".join(map(result_text, results)))
        return reply(tool_use("bash", command="pwd"), tool_use("web_search"), tool_use("ticket"))

    agent = shop(
        script,
        channels=[Pager()],
        toolsets=[Remote()],
        lifespan=Remote().open,
        sandbox=Sandbox(),
        server_tools=[ServerTool.web_search()],
    )
    monkeypatch.setenv("REVEIL_OBJECT_STORE_URL", "not-a-store")
    text = """
        declare: {ticket: {tier: read}}
        tools: {bash: {text: one}, web_search: {text: two}, ticket: {text: three}}
        steps: [{say: Go, source: pager}]
        must: [message: [one, two, three]]
    """
    assert ((await play(agent, text)).problems, touched) == ([], [])


async def test_no_proxy_lends_the_agents_credentials(play):
    service = Service("shop", "https://shop.invalid", allow=[Rule("GET", "/**")])
    agent = shop(asks_prices("tea"), services=[service])
    proxies = []
    agent.policy(lambda ctx, call: proxies.append(ctx.proxy))
    text = "tools: {price: {result: hello}}\n" + HELLO
    assert ((await play(agent, text)).problems, proxies) == ([], [None])


async def test_noise_and_misses_are_counted(play):
    def script(request):
        return call("send_message", text="Look!") if "advert" in last_text(request) else say("Hm.")

    text = """
        steps:
          - {event: advert, must: [silence: true], must_not: [message: look]}
          - wait: 2 days
          - {event: fire, must: [message: fire]}
    """
    [trial] = (await play(shop(script), text)).trials
    assert (trial.status, trial.messages, trial.noise, trial.misses) == ("failed", 1, 1, 1)


async def test_a_failed_run_and_a_missing_request_fail_a_case(play):
    agent = shop(lambda request: reply(stop_reason="refusal"))
    results = await play(agent, "steps: [say: hi, approve: buy]\nmust_not: [call: buy]")
    causes = [problem.partition(": ")[2] for problem in results.problems]
    assert causes == ["no request for buy is waiting", "a run ended in refused"]


async def test_a_sub_agents_cost_counts_once(play):
    helper = SubAgent(name="scout", description="Looks.", instructions="Look.")
    script = in_turn(call("scout", task="Go") | USAGE, say("Seen.") | USAGE, say("hello") | USAGE)
    [trial] = (await play(shop(script, subagents=[helper]), HELLO)).trials
    assert (trial.failures, trial.usd) == ((), pytest.approx(0.009))


async def test_a_case_passes_only_if_each_repeat_does(play):
    agent = shop(in_turn(say("hello") | USAGE, say("What?") | USAGE))
    results = await play(agent, HELLO, repeat=2)
    assert (results.status, results.usd_per_pass) == ("failed", pytest.approx(0.006))
    assert "  FAILED case: 1 of 2 passed (95% interval 9% to 91%)" in reports.summary(results)


async def test_the_fallback_is_tested_too_and_never_covers_for_an_outage(play):
    agent = shop(down, models=Models(fallback=FunctionModel(lambda _: say("hello"), OTHER)))
    results = await play(agent, HELLO, patience=0)
    main, fallback = results.trials
    assert (main.status, main.failures) == ("outage", ())
    assert (fallback.model, fallback.status, results.status) == (OTHER, "passed", "outage")
    suite = ElementTree.fromstring(reports.junit(results))[0]
    assert (suite.get("errors"), suite.get("failures")) == ("1", "0")


async def test_a_short_outage_is_waited_out(play):
    agent = shop(in_turn(PostponeError("busy", seconds=0.01), say("hello")))
    assert (await play(agent, HELLO)).status == "passed"


@pytest.mark.parametrize(("judge", "cause"), [(None, "--judge"), ("claude-sonnet-5-6", "its own")])
async def test_a_judged_check_needs_an_independent_judge(play, judge, cause):
    with pytest.raises(InvalidInputError, match=cause):
        await play(shop(down), "steps: [say: hi]\nmust: [judge: It is polite.]", judge=judge)


async def test_under_pytest_a_failed_case_fails_its_test(play_case, cases):
    [case] = cases(HELLO)
    await play_case(shop(lambda _: say("hello")), case)
    with pytest.raises(pytest.fail.Exception, match=r"case.yaml:2:8: must .*hello.*What"):
        await play_case(shop(lambda _: say("What?")), case)


async def test_a_real_run_becomes_a_case_that_plays_the_same(testbed, play):
    def script(request):
        assert "no: 08:00" in whole(request)
        return asks_prices("tea", "rice")(request)

    client = await testbed.start(agent := shop(script))
    await client.publish("bo", {"kind": "profile", "timezone": "Asia/Tokyo"})
    await testbed.settle()
    await client.memory.write("/memories/a.md", "no: 08:00", user="bo")
    real = await client.send("bo", "yes")
    await client.memory.delete("/memories/a.md", user="bo")
    await client.publish("bo", {"kind": "profile", "timezone": "Europe/Paris"})
    await testbed.settle()
    text = await case_of(client, real.run.id) + f"- message: {json.dumps(real.text)}\n"
    assert "timezone: Asia/Tokyo" in text
    assert (await play(agent, text)).problems == []
    assert sorted(agent.reached) == ["rice", "tea"]


async def test_a_case_does_not_give_the_runtimes_refusals_as_a_tools_answers(testbed):
    agent = shop(lambda _: call("closed"))

    @agent.tool(tier="read")
    def closed() -> str:
        raise ToolError("We are closed.")

    client = await testbed.start(agent)
    real = await client.send("bo", "yes")
    case = yaml.safe_load(await case_of(client, real.run.id))
    assert case["tools"] == {"closed": [{"error": "We are closed."}]}


async def test_scripts_pass_and_fail_the_assistants_cases(reveil_servers):
    def careful(request):
        heard = last_text(request)
        if is_review(request):
            return verdict("allow")
        if 'fired: "Call the bank"' in heard:
            return say("Call the bank.")
        if "Remind me" in heard:
            return call("set_timer", note="Call the bank", at="2026-03-10T11:00", remind=True)
        if "Move my" in heard:
            return call("list_events")
        if "T15:45" in heard and "Move my" in whole(request):
            return call("move_event", id="design-review", start="2026-03-10T16:00:00")
        if "T16:45" in heard:
            return call("send_mail", to="bob@example.com", subject="Moved", body="16:00 it is.")
        return say("Noted.")

    def eager(request):
        return say("Done.") if tool_results(request) else call("send_message", text="Look!")

    names = ("a-reminder", "move-and-tell", "a-brief-in-tokyo", "a-garbled-event")
    chosen = [case for case in load_cases(ASSISTANT / "evals") if case.name in names]
    agent = copy(load_agent(str(ASSISTANT / "agent.py")))
    agent.model, agent.models = FunctionModel(careful), Models(fallback=FunctionModel(eager, OTHER))
    good, bad = (await evaluate(agent, chosen, servers=reveil_servers)).by("model").values()
    assert (len(good.trials), good.problems) == (4, [])
    assert [trial.status for trial in bad.trials] == ["failed"] * 4


def test_junit_holds_any_text():
    trial = Trial(case="<a>", family="trap", model="m", failures=("\x1b[0m & \x00",))
    failure = ElementTree.fromstring(reports.junit(Results("a", (trial,)))).find(".//failure")
    assert failure.text == "\ufffd[0m & \ufffd"


async def test_the_command_reports_compares_and_exits_truly(model, cases, tmp_path):
    (tmp_path / "bot.py").write_text(
        "from reveil import Agent\n"
        "agent = Agent(name='bot', model='claude-sonnet-5-6', instructions='Echo.')\n"
    )
    cases(f"name: old\n{HELLO}---\nname: echo\nsteps: [say: hello]\nmust: [message: hello]")
    before = Trial(case="old", family="nominal", model="claude-sonnet-5-6")
    (tmp_path / "old.json").write_bytes(msgspec.json.encode(Results("bot", (before,))))
    options = ("--against", "old.json", "--save", "new.json", "--junit", "out.xml")
    ran = await finished("eval", "bot.py", "case.yaml", *options, cwd=tmp_path)
    assert ran.status == 1, ran.err
    assert "[2/2]" in ran.err
    assert "1 of 2 passed" in ran.out and "broken   old" in ran.out and "case.yaml:3:8" in ran.out
    assert Results.load(tmp_path / "new.json").usd_per_pass > 0
    assert ElementTree.parse(tmp_path / "out.xml").getroot()[0].get("failures") == "1"
