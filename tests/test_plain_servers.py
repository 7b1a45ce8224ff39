"""Messages servers that are plainer than the API, and tools as people first write them."""

import json
from datetime import timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from msgspec import Raw
from pydantic import BaseModel
from support import in_turn, keys_of, make_agent

from reveil import Context
from reveil.broker.broker import connect_servers
from reveil.broker.queues import timers
from reveil.broker.servers.nats import Nats, checked
from reveil.config.seams import CutOffError, Prompt
from reveil.connectors.claude import Claude
from reveil.testing import FunctionModel, call, last_text, say

CALL = {"type": "tool_use", "id": "t1", "name": "find", "input": {"order": 7}}
TEXT = {"type": "text", "text": ""}


def streamed(block, *deltas):
    events = [
        {"type": "message_start", "message": {"role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return web.Response(text=body, content_type="text/event-stream")


def in_one_piece(*blocks):
    return web.json_response({"content": blocks, "stop_reason": "end_turn"})


@pytest.fixture
async def reply_to(monkeypatch):
    waiting = []

    async def answer(request):
        return waiting.pop()

    async def reply(response):
        waiting.append(response)
        return await claude.reply(Prompt("", 100, Raw(b"[]"), Raw(b"[]")))

    async with RawTestServer(answer) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", str(server.make_url("")))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "plain")
        async with Claude("claude-sonnet-5-6") as claude:
            yield reply


async def test_call_keeps_its_input_however_it_comes(reply_to):
    for response in (
        streamed(CALL),
        streamed(CALL, {"type": "input_json_delta", "partial_json": ""}),
        in_one_piece(CALL),
        in_one_piece(CALL | {"input": '{"order": 7}', "text": None}),
    ):
        assert (await reply_to(response)).content == [CALL]


async def test_calls_get_ids_of_their_own_and_a_broken_one_never_runs(reply_to):
    response = await reply_to(in_one_piece(CALL, CALL, CALL | {"id": None}))
    assert len({block["id"] for block in response.content}) == 3
    for broken in ({"input": [7]}, {"input": '{"order'}, {"name": None}):
        response = await reply_to(in_one_piece(CALL | broken))
        assert response.stop_reason == "schema_enforcement_failed"
    with pytest.raises(CutOffError):
        await reply_to(web.json_response({"error": "busy"}))


async def test_character_cut_in_two_is_joined_and_no_usage_is_not_free(reply_to):
    halves = [{"type": "text_delta", "text": half} for half in ("\ud83e", "\udd89", "\ud83e")]
    response = await reply_to(streamed(TEXT, *halves))
    assert response.content[0]["text"] == "\N{OWL}\N{REPLACEMENT CHARACTER}"
    assert response.usage.input_tokens and response.usage.output_tokens


class Booking(BaseModel):
    key: str


async def test_numeric_user_awaited_timers_and_a_pydantic_result(bed):
    script = in_turn(call("book"), lambda request: say(last_text(request)))
    agent = make_agent(model=FunctionModel(script))

    @agent.tool(tier="write", trusted=True)
    async def book(ctx: Context) -> list[Booking]:
        await ctx.cancel_timer(ctx.set_timer("Never.", at=str(ctx.now + timedelta(days=1))))
        return [Booking(key=await ctx.set_timer("Ask.", in_seconds=timedelta(hours=1), key="k"))]

    client = await bed.start(agent)
    assert (await client.send(42, "Book it.")).text == '[{"key":"k"}]'
    assert list(await timers.get_all(client.broker.redis, keys_of(bed, "42"))) == ["t:k"]


async def test_process_that_loses_the_race_to_make_a_stream_starts(bed, monkeypatch):
    """Now and then NATS 2.9 tells it that its subjects overlap with the winner's."""
    api = Nats.api

    async def second(self, call, body=None):
        reply = await api(self, call, body)
        if call.startswith("STREAM.CREATE"):
            checked(b'{"error": {"code": 400, "err_code": 10065, "description": "overlap"}}')
        return reply

    monkeypatch.setattr(Nats, "api", second)
    client = await bed.start(make_agent())
    assert (await client.send("ada", "hi")).text == "re: hi"


async def test_closing_amid_a_reconnection_cancels_no_caller(bed):
    async with connect_servers(bed.settings, 5) as servers:
        # What nats-py's reconnection leaves behind, when `close` cancels it at that point.
        transport = servers.nats.client._transport
        writer = transport._io_writer
        writer._protocol._get_close_waiter(writer).cancel()
    assert servers.nats.client.is_closed
