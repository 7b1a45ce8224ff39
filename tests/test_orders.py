"""examples/orders as its README starts it: the agent, the shop, the page and the publisher."""

import json
import re
import shutil
import sys
from pathlib import Path

from consoles import browsing
from playwright.async_api import expect
from processes import Reveil, finished
from support import in_turn, until, whole

from reveil.local import find_local, free_port
from reveil.testing import call, say, tool_results

EXAMPLE = Path(__file__).parent.parent / "examples" / "orders"
PEERS = Path(__file__).parent / "peers"


def packages(folder):
    return json.loads((folder / "package.json").read_text())["dependencies"].items()


async def test_a_customer_hears_of_a_delay_and_cancels_an_order(model, tmp_path):
    model.script = in_turn(
        call("send_message", text="Your <b>teapot</b> is late."),
        say("Told her."),
        call("ask_user", question="Which one?"),
        call("cancel_order", order=1003),  # Bob's
        call("cancel_order", order=1002),
        say("It is cancelled."),
    )
    assert packages(EXAMPLE) <= packages(PEERS)
    shutil.copy(EXAMPLE / "carrier.mjs", tmp_path)
    (tmp_path / "node_modules").symlink_to(PEERS / "node_modules")
    port = free_port()
    python = {"program": [sys.executable], "cwd": tmp_path, "env": {"SHOP_PORT": port}}

    async with Reveil("up", EXAMPLE / "agent.py", cwd=tmp_path) as up:
        await up.logged("reveil.ready")
        env = {"REVEIL_NATS_URL": find_local(tmp_path).nats_url}
        async with (
            Reveil(EXAMPLE / "shop.py", **python) as shop,
            browsing(url := f"http://127.0.0.1:{port}") as page,
        ):
            await until(lambda: "running on" in shop.err or shop.status is not None, 60)
            links = dict(re.findall(r"^(\w+): (http\S+)", shop.out, re.MULTILINE))
            assert links, shop.err
            lines = page.get_by_role("log").locator("p")

            async def write(text):
                await page.get_by_label("Message").fill(text)
                await page.get_by_role("button", name="Send").click()

            await page.goto(links["ada"])
            for status in ("sorted", "delayed", "delayed"):
                scan = ("carrier.mjs", "ada", 1001, status)
                sent = await finished(*scan, program=["node"], cwd=tmp_path, env=env)
                assert sent.status == 0, sent.err
            said = ["Your <b>teapot</b> is late."]
            await expect(lines).to_have_text(said)
            assert "sorted" in whole(model.requests[0])
            await up.logged("run.ended")

            await write("Cancel an order")
            await expect(page.get_by_text("Which one?")).to_be_visible()
            await write("The lamp")
            await expect(page.get_by_text("Cancel order 1002, Reading lamp?")).to_be_visible()
            assert "1003 is unknown" in str(tool_results(model.requests[-1]))
            await page.reload()
            await page.get_by_role("button", name="Approve").click()
            said += ["Cancel an order", "The lamp", "It is cancelled."]
            await expect(lines).to_have_text(said)
            assert "Order 1002 is cancelled." in whole(model.requests[-1])

            async with page.expect_response("**/bob/conversation") as bobs:
                await page.goto(links["bob"])
            assert await (await bobs.value).json() == []
            await page.goto(f"{url}/#guess")
            await expect(page.get_by_role("alert")).to_contain_text("Open one of the links")

            await page.goto(links["ada"])
            await expect(lines).to_have_text(said)
            await shop.stop()  # with a feed open
            assert "shutdown complete" in shop.err
