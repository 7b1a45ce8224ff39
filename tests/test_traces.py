import json
import os
import signal
import sys
import threading
from pathlib import Path

import nats
import pytest
from gateways import caller, home
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from processes import Reveil
from support import Gate, in_turn, keys_of, make_agent, texts, until

from reveil import ConfigError, SubAgent
from reveil.broker.watching import tracing
from reveil.channels import Channel
from reveil.config.sources import Webhook
from reveil.sources import Subject
from reveil.testing import ApiError, call, reply, say, tool_use, verdict

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{SPAN}-01"


@pytest.fixture
def bed(collector, bed):
    """It stops before the collector does."""
    return bed


async def publish(bed, headers, text="hi", user="ada"):
    broker = bed.client.broker
    body = json.dumps({"kind": "message", "text": text}).encode()
    await broker.nats.client.request(
        f"{broker.subjects.root}.inbox.{user}", body, 20, headers=headers
    )


def with_tools(**options):
    agent = make_agent(**options)

    @agent.tool(tier="read")
    def look() -> str:
        return f"in {trace.get_current_span().get_span_context().span_id:016x}"

    @agent.tool(tier="read")
    def crash(why: str) -> str:
        raise ValueError(why)

    agent.tool(tier="irreversible", name="pay")(lambda: "paid")
    return agent


async def test_one_trace_leads_from_a_nats_header_to_the_delivery(bed, model, collector):
    calls = [tool_use("look"), tool_use("crash", why="private"), tool_use("private")]
    model.script = in_turn(reply(*calls), say("private"))
    broker = (await bed.start(with_tools(instructions="private"))).broker
    await publish(bed, {"Traceparent": PARENT}, "private", "private.person")
    [run], [sent] = await collector.got("invoke_agent"), await collector.got("send nats")
    await bed.settle()

    [ended] = await bed.runs()
    assert (run.name, run.parent, run.service) == ("invoke_agent helper", SPAN, "reveil")
    assert ended.traceparent == f"00-{TRACE}-{run.id}-01"
    assert run.attributes.items() >= {
        ("gen_ai.operation.name", "invoke_agent"),
        ("gen_ai.agent.version", ended.version),
        ("gen_ai.request.model", "claude-sonnet-5-6"),
        ("reveil.run", ended.id),
        ("reveil.outcome", "message"),
        ("reveil.usd", ended.usd),
    }
    assert {span.trace for span in collector.spans()} == {TRACE}
    assert sorted((s.name, s.failed) for s in collector.spans() if s.parent == run.id) == [
        ("chat claude-sonnet-5-6", False),
        ("chat claude-sonnet-5-6", False),
        ("execute_tool crash", True),
        ("execute_tool look", False),
        ("execute_tool unknown", True),
        ("send nats", False),
    ]
    chats = [span.attributes for span in collector.spans("chat")]
    assert [c["gen_ai.response.finish_reasons"] for c in chats] == [["tool_use"], ["end_turn"]]
    assert sum(c["gen_ai.usage.input_tokens"] for c in chats) == ended.input_tokens
    assert f"in {collector.spans('execute_tool look')[0].id}" in str(model.requests[-1])
    stored = await broker.nats.read(broker.subjects.outbox_stream, 1)
    assert f"traceparent: 00-{TRACE}-{sent.id}-01".encode() in stored.hdrs
    assert "private" not in collector.raw
    assert not await broker.redis.call("HEXISTS", keys_of(bed, "private.person").state, "trace:")


async def test_http_a_webhook_and_a_subject_go_on_with_their_callers_trace(bed, collector):
    class Ping(Webhook):
        name = "ping"

        async def receive(self, request, inlet):
            await inlet.publish("bob", {"kind": "event"})

    subject = f"shop{os.urandom(4).hex()}.sold"
    agent = make_agent(sources=[Ping(), Subject(subject, user=lambda *_: "cy", lossy=True)])
    await bed.start(agent, ["agent", "dispatcher", "gateway"])
    headers = {"traceparent": PARENT}
    async with caller(bed) as http, await nats.connect(bed.settings.nats_url) as shop:
        posted = await http.post(f"{home('ada')}/events", json={"kind": "event"}, headers=headers)
        assert posted.is_success and (await http.post("/hooks/ping", headers=headers)).is_success
        await shop.publish(subject, b"{}", headers=headers)
        runs = await collector.got("invoke_agent", 3)
        await http.post("/hooks/ping")
    *sends, alone = await collector.got("send inbox", 4)
    assert [(span.trace, span.parent) for span in sends] == [(TRACE, SPAN)] * 3
    assert {run.parent for run in runs} == {span.id for span in sends}
    assert alone.trace != TRACE


async def test_a_batch_has_one_parent_and_links_to_the_rest(bed, collector):
    client = await bed.start(make_agent(), ["dispatcher"])
    await client.agent.suspend()
    await publish(bed, {"traceparent": "00-nonsense"})
    for text in "abc":
        await client.publish("ada", {"kind": "message", "text": text})
    await bed.start(make_agent())
    await bed.settle()
    await client.agent.resume()
    first, *others = await collector.got("send inbox", 3)
    [run] = await collector.got("invoke_agent")
    assert (run.trace, run.parent, run.links) == (first.trace, first.id, [s.id for s in others])


async def test_an_approved_call_and_a_subagent_stay_in_the_trace(bed, model, collector):
    helper = SubAgent(name="research", description="Finds.", instructions="Find.", tools=["look"])
    model.script = in_turn(call("pay"), call("research", task="Why?"), say("So."), say("Done."))
    client = await bed.start(with_tools(subagents=[helper]))
    [request] = (await client.send("ada", "pay")).requests
    await bed.advance(hours=2)
    await client.answer("ada", request.request, approved=True)

    asking, waiting, job, ending = await collector.got("invoke_agent", 4)
    asked, answered = collector.spans("send inbox")
    assert {span.trace for span in collector.spans() if span != answered} == {asked.trace}
    assert (waiting.parent, ending.parent, job.parent) == (asking.id, asking.id, waiting.id)
    assert (job.name, ending.links) == ("invoke_agent research", [answered.id])
    tools = [(s.name, s.attributes["reveil.result"]) for s in collector.spans("execute_tool")]
    assert [result for _, result in tools] == ["deferred", "ok", "delegated"]


async def test_a_run_with_no_traced_cause_keeps_its_trace_when_its_worker_is_killed(
    bed, model, collector, tmp_path
):
    source = "from test_traces import with_tools\nagent = with_tools()\n"
    (tmp_path / "traced.py").write_text(source)
    gate = Gate()
    model.script = in_turn(call("look"), lambda _: gate.hold(say("Lost.")), say("Done."))
    await bed.start(with_tools(), ["dispatcher"])
    env = bed.environ | {"PYTHONPATH": Path(__file__).parent, "OTEL_SERVICE_NAME": "first"}
    async with Reveil("run", tmp_path / "traced.py", "--role", "agent", env=env) as worker:
        await publish(bed, None)
        await until(gate.reached.is_set, 60)
        [tool] = await collector.got("execute_tool")
        await worker.stop(signal.SIGKILL)
    gate.open.set()
    await bed.start(with_tools(), ["agent"])
    assert await texts(bed) == ["Done."]
    await bed.stop()
    assert (tool.service, collector.spans("send nats")[0].service) == ("first", "reveil")
    assert collector.spans("invoke_agent")[-1].attributes["reveil.outcome"] == "message"
    assert {span.trace for span in collector.spans()} == {tool.trace}


async def test_failures_are_marked_by_their_kind_alone(bed, model, collector):
    class Flaky(Channel):
        name, tries = "flaky", 0

        async def send(self, message):
            self.tries += 1
            if self.tries == 1:
                raise OSError("private")

    model.script, model.may_refuse = in_turn(ApiError(400, "private")), True
    client = await bed.start(make_agent(channels=[Flaky()]))
    await client.publish("ada", {"kind": "message", "text": "hi"})
    await collector.got("send flaky", 2)
    await collector.got("invoke_agent")
    assert [
        (s.name.split()[0], s.attributes["error.type"]) for s in collector.spans() if s.failed
    ] == [
        ("invoke_agent", "model_error"),
        ("chat", "GiveUpError"),
        ("send", "OSError"),
    ]
    assert "private" not in collector.raw


async def test_triage_follows_its_event_and_is_counted_as_a_run(bed, model, collector):
    model.script = in_turn(verdict("drop"))
    agent = make_agent()
    agent.triage("Drop all.")
    client = await bed.start(agent)
    await client.publish("ada", {"kind": "event"})
    [chat], [sent] = await collector.got("chat"), await collector.got("send inbox")
    await bed.settle()
    assert chat.parent == sent.id and not collector.spans("invoke_agent")
    assert (await client.figures.get()).total.outcomes == {"triaged": 1}


async def test_an_unsampled_trace_stays_so(bed, collector):
    await bed.start(make_agent())
    await publish(bed, {"traceparent": f"00-{TRACE}-{SPAN}-00"})
    assert await texts(bed) == ["re: hi"]
    await bed.stop()
    assert not collector.spans()


async def test_the_applications_own_provider_is_used_if_it_has_one(bed, collector, monkeypatch):
    provider, exported = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exported))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    client = await bed.start(make_agent())
    with provider.get_tracer("shop").start_as_current_span("checkout"):
        await client.send("ada", "hi")
    await bed.stop()
    spans = exported.get_finished_spans()
    assert len(spans) == 5 and len({span.context.trace_id for span in spans}) == 1
    assert not collector.spans()


@pytest.mark.parametrize("off", [("SDK_DISABLED", "True"), ("EXPORTER_OTLP_ENDPOINT", "")])
async def test_with_tracing_off_nothing_is_stored_or_sent(bed, collector, monkeypatch, off):
    monkeypatch.setenv(f"OTEL_{off[0]}", off[1])
    broker = (await bed.start(make_agent())).broker
    await publish(bed, {"traceparent": PARENT})
    assert await texts(bed) == ["re: hi"]
    assert TRACE.encode() not in await broker.redis.call("GET", keys_of(bed).journal)
    await bed.stop()
    assert not collector.seen and not (await bed.runs())[0].traceparent


async def test_what_cannot_be_exported_is_refused_with_the_remedy(bed, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(ConfigError, match=r"pip install .reveil\[otel\]"):
        await bed.start(make_agent())
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    with pytest.raises(ConfigError, match="http/protobuf"):
        await bed.start(make_agent())


async def test_an_exit_does_not_wait_for_an_export_that_hangs(collector, monkeypatch):
    release, ended = threading.Event(), []
    monkeypatch.setattr(tracing, "_FLUSH_SECONDS", 0.01)
    monkeypatch.setattr(TracerProvider, "shutdown", lambda _: ended.append(release.wait(30)))
    async with tracing.find_tracer() as tracer:
        assert tracer
    assert not ended
    release.set()
