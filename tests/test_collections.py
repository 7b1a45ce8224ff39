"""examples/collections, against a mock of Stripe. Only the proxy's own process has the key."""

import json
import os
import re
import runpy
from pathlib import Path

import pytest
from aiohttp import web
from mocks.peers import http_server, post
from processes import Reveil
from stripe import WebhookSignature

from reveil.broker.secrets.sealing import new_key
from reveil.local import free_port
from reveil.runtime import DEFAULT_ROLES
from reveil.testing import call, last_text, say

EXAMPLE = Path(__file__).parent.parent / "examples" / "collections" / "agent.py"
KEY, SIGNING = "rk_test_planted51Hx", "whsec_of_the_endpoint"


class StripeMock:
    def __init__(self):
        owners = {"in_1": "cus_A", "in_2": "cus_A", "in_3": "cus_A", "in_9": "cus_B"}
        self.sent = []
        self.invoices = {
            id: {
                "id": id,
                "object": "invoice",
                "customer": customer,
                "customer_name": f"{customer[-1]} Ltd",
                "number": f"N-{id[-1]}",
                "status": "open",
                "amount_remaining": 12_000,
                "currency": "eur",
            }
            for id, customer in owners.items()
        }

    async def handle(self, request):
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return web.json_response({"error": {"type": "invalid_request_error"}}, status=401)
        id = request.path.split("/")[3]
        if request.method == "POST":
            assert request.headers["Idempotency-Key"]
            self.sent.append(id)
        return web.json_response(self.invoices[id])


def collector(request):
    """Follows the example's instructions."""
    news = last_text(request)
    if fired := re.search(r'Timer "(\w+)" fired', news):
        return call("get_invoice", invoice=fired[1])
    if "<event" in news or re.search(r"send_reminder \(\w+\) ran", news):
        return call("follow_up")
    if found := re.search(r'"number":"N-(\d)","status":"open"', news):
        return call("send_reminder", invoice=f"in_{found[1]}")
    if asked := re.search(r"Show me (\w+)", news):
        return call("get_invoice", invoice=asked[1])
    return say(news.splitlines()[-1])


@pytest.fixture
async def stripe(bed, model, monkeypatch):
    mock, port = StripeMock(), free_port()
    async with http_server(mock.handle) as url:
        monkeypatch.setenv("STRIPE_URL", url)
        monkeypatch.setenv("STRIPE_NETWORKS", "127.0.0.1")
        monkeypatch.setenv("STRIPE_WEBHOOK_SECRET", SIGNING)
        own = {"STRIPE_API_KEY": KEY, "REVEIL_PROXY_KEYS": new_key(), "REVEIL_PROXY_PORT": port}
        async with Reveil("run", EXAMPLE, "--role", "proxy", env=bed.environ | own) as proxy:
            model.script = collector
            bed.settings = bed.settings.model_copy(update={"proxy_url": f"http://127.0.0.1:{port}"})
            await bed.start(runpy.run_path(str(EXAMPLE))["agent"], [*DEFAULT_ROLES, "gateway"])
            await proxy.logged("reveil.ready")
            yield mock
    assert KEY not in json.dumps([model.requests, dict(os.environ), proxy.err])


async def report(bed, invoice, type="invoice.overdue", secret=SIGNING):
    body = json.dumps(
        {"id": f"evt_{type}{invoice['id']}", "type": type, "data": {"object": invoice}}
    )
    header = WebhookSignature.generate_signature_header(body, secret)
    return (await post(bed, "stripe", body, {"Stripe-Signature": header})).status_code


async def test_only_an_invoice_that_is_still_open_when_the_manager_approves_is_chased(bed, stripe):
    invoices, client = stripe.invoices, bed.client
    for id in ("in_1", "in_1", "in_2", "in_3"):  # Stripe may send an event twice
        assert await report(bed, invoices[id]) == 200
    assert await report(bed, invoices["in_9"], secret="whsec_forged") == 401
    assert await report(bed, invoices["in_9"], type="invoice.created") == 200
    await bed.advance(days=2, hours=23)
    assert sorted(run.thread for run in await bed.runs()) == ["in_1", "in_2", "in_3"]
    assert not await bed.requests()

    invoices["in_3"]["status"] = "paid"
    await bed.advance(hours=2)
    requests = sorted(await bed.requests(), key=lambda request: request.text)
    assert [(request.user, request.text) for request in requests] == [
        ("manager", f"cus_A: Remind A Ltd of invoice N-{n}, for 120.00 EUR?") for n in (1, 2)
    ]
    await client.answer("cus_A", requests[0].request, approved=True)
    await bed.settle()
    assert stripe.sent == []

    invoices["in_2"]["status"] = "paid"
    for request in requests:
        await client.answer("manager", request.request, approved=True)
    await bed.settle()
    assert stripe.sent == ["in_1"]
    actions = (await client.actions.page(user="cus_A")).items
    assert sorted((a.thread, a.by, a.outcome, a.result) for a in actions) == [
        ("in_1", "approver manager", "done", "Sent."),
        ("in_2", "recheck", "refused", "The invoice is paid now."),
    ]
    await bed.advance(days=3, hours=1)
    assert [request.input for request in (await bed.requests())[2:]] == [{"invoice": "in_1"}]

    assert "no such invoice" in (await client.send("cus_A", "Show me in_9")).text
