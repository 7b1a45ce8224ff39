import os
import re
import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from gateways import caller
from prometheus_client.parser import text_string_to_metric_families
from support import Gate, in_turn, make_agent, publish_raw, write

from reveil import Schedule, Stage, metrics
from reveil.local import free_port
from reveil.testing import ApiError, Testbed, call, say
from reveil.testing.testbed import throwaway_servers

RULES = Path(__file__).parent.parent / "deploy/prometheus/alerts.yaml"
READER = "reader-0123456789abcdef"


async def start(bed, agent, roles, **settings):
    """Run roles in a process with a port of its own, and return its URL."""
    before, port = bed.settings, free_port()
    bed.settings = before.model_copy(update={"http_port": port, **settings})
    await bed.start(agent, roles)
    bed.settings = before
    return f"http://127.0.0.1:{port}"


async def scrape(bed, url):
    """A function that sums a metric's samples which have some labels."""
    async with caller(bed, url=url) as http:
        response = await http.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    samples = [s for each in text_string_to_metric_families(response.text) for s in each.samples]

    def total(name, **labels):
        named = (s for s in samples if s.name == f"reveil_{name}")
        return sum(s.value for s in named if labels.items() <= s.labels.items())

    total.text = response.text
    return total


async def test_each_metric_of_the_alerts_moves_when_its_condition_holds(bed, model, monkeypatch):
    soon = datetime.now(UTC) + timedelta(hours=1)
    agent = make_agent(
        schedules=[Schedule(f"{soon.minute} {soon.hour} * * *", "Go.", name="brief")]
    )
    await bed.start(agent)
    await bed.client.publish("ada", {"kind": "profile"})
    await bed.settle()
    await bed.stop()
    url, moved = await start(bed, agent, ["dispatcher"]), set()
    calm = await scrape(bed, url)

    async def moves(url, name, least, **labels):
        assert calm(name, **labels) == 0 and (await scrape(bed, url))(name, **labels) >= least
        moved.add(f"reveil_{name}")

    await publish_raw(bed, "inbox.bob", b"not JSON")
    await bed.set_time(soon + timedelta(hours=1))
    await moves(url, "oldest_waiting_event_seconds", 7000)
    await moves(url, "timer_overdue_seconds", 3600)

    model.script, model.may_refuse = in_turn(ApiError(400, "no"), say("Hi."), say("Hi.")), True
    url = await start(bed, agent, ["agent", "timer"])
    await bed.settle()
    await bed.client.send("cy", "hi")
    await moves(url, "alarm", 1, about="schedule brief")
    await moves(url, "dead_letters", 2)
    await moves(url, "spend_today_usd", (await bed.runs("cy"))[0].usd)
    await moves(url, "model_call_seconds_count", 1, result="error")
    await bed.settle()
    after = await scrape(bed, url)
    assert after("oldest_waiting_event_seconds") == after("timer_overdue_seconds") == 0
    assert after("servers_up") == 1  # the next test takes the servers away
    await bed.client.rollout.apply("extends: agent.py", Stage(fraction=1))
    model.script = lambda request: say("Held.")
    await write(bed, "cy", "hi")
    await bed.settle()
    await bed.advance(minutes=16)
    await moves(url, "oldest_review_seconds", 960)
    named = set(re.findall(r"reveil_\w+", RULES.read_text())) - {"reveil_namespace"}
    assert named == moved | {"reveil_servers_up"}


async def test_a_scrape_during_an_outage_says_so_and_has_the_processs_counts(model, monkeypatch):
    with throwaway_servers() as servers:
        async with Testbed(servers) as bed:
            url = await start(bed, make_agent(), ["agent", "dispatcher"])
            await bed.client.send("ada", "hi")
            monkeypatch.setattr(metrics, "_SECONDS", 0.1)
            os.kill(servers.redis.pid, signal.SIGSTOP)
            try:
                found = await scrape(bed, url)
            finally:
                os.kill(servers.redis.pid, signal.SIGCONT)
    assert re.search(r"^reveil_servers_up\S+ 0.0$", found.text, re.MULTILINE)
    assert found("model_call_seconds_count") == 1 and "reveil_dead_letters" not in found.text


async def test_counts_equal_the_runs_and_name_nothing_of_a_users(bed, model):
    agent, gate = make_agent(), Gate()
    agent.tool(tier="read", name="look")(lambda: "seen")
    model.script = in_turn(call("look"), call("private"), lambda _: gate.hold(say("private")))
    url = await start(bed, agent, ["agent", "dispatcher", "gateway"])
    await write(bed, "private", "private")
    await gate.reached.wait()
    during = await scrape(bed, url)
    assert during("events_held") == 1 and during("oldest_held_event_seconds") > 0
    gate.open.set()
    await bed.settle()

    found, [run] = await scrape(bed, url), await bed.runs()
    assert found("run_seconds_count", outcome="message", version=run.version, agent="helper") == 1
    assert found("run_seconds_bucket", le="300.0") == found("users") == 1
    assert found("run_seconds_sum") == run.seconds
    assert found("model_call_seconds_count", model=run.model, result="ok") == 3
    assert found("usd_total") == pytest.approx(run.usd)
    assert found("tokens_total") == run.input_tokens + run.output_tokens
    assert found("tokens_total", kind="cached") == run.cached_tokens
    assert found("tool_call_seconds_count", tool="look", result="ok") == 1
    assert found("tool_call_seconds_count", tool="unknown", result="error") == 1
    assert found("send_seconds_count", channel="nats", result="ok") == 1
    assert "private" not in found.text and "process_cpu_seconds_total" in found.text


@pytest.mark.parametrize("role", ["timer", "gateway"])
async def test_a_scrape_needs_an_operators_token(bed, role):
    url = await start(bed, make_agent(), [role], read_token=READER)
    tokens = {"": 401, "wrong": 401, bed.client.token("ada"): 401, READER: 200, None: 200}
    for token, status in tokens.items():
        async with caller(bed, token, url) as http:
            assert (await http.get("/metrics")).status_code == status


async def test_with_no_token_set_only_a_loopback_port_serves_metrics(bed):
    url = await start(bed, make_agent(), ["timer"], token=None)
    async with caller(bed, "", url) as http:
        assert (await http.get("/metrics")).status_code == 200
    exposed = bed.settings.model_copy(update={"token": None, "http_host": "0.0.0.0"})
    assert not metrics._may_read(exposed, "Bearer ")
