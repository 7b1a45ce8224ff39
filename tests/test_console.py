"""The console, in Chromium."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import pytest
from consoles import READER, browsing, confirm, go, sign_in
from gateways import caller
from playwright.async_api import expect
from processes import finished
from starlette.applications import Starlette
from starlette.routing import Mount
from support import Gate, in_turn, make_agent, publish_raw, texts, until, write

from reveil import Budget, Gateway, Schedule, Stage
from reveil.actors.gateway.server import serve_http
from reveil.evals import load_cases
from reveil.local import free_port
from reveil.probes import listen
from reveil.runtime import ALL_ROLES
from reveil.testing import Testbed, call, last_text, say

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
# Each of its signs means something in a URL, a shell or a page.
ODD = "-o'b/r?e#n%41&<i$(x)"


@pytest.fixture
async def bed(reveil_servers, model):
    async with Testbed(reveil_servers, read_token=READER) as bed:
        await bed.set_time(datetime(2027, 3, 10, 9, tzinfo=UTC))
        yield bed


def paying(paid, **options):
    agent = make_agent(**options)

    @agent.tool(tier="irreversible")
    def pay(account: int, note: str) -> str:
        """Pay."""
        paid.append((account, note))
        return "Paid."

    return agent


def stat(page, label):
    return page.get_by_role("group", name=label, exact=True).locator("strong")


async def test_a_failed_run_shows_its_cause_and_a_command_that_makes_it_a_case(
    bed, model, tmp_path
):
    agent = make_agent(budget=Budget(steps=2))

    @agent.tool(tier="read")
    def look(id: str) -> str:
        """Look."""
        raise LookupError(f"no order {id}")

    model.script = lambda request: call("look", id=MARKUP)
    await bed.start(agent, ALL_ROLES)
    async with browsing(bed.url) as page:
        await sign_in(page, bed.url, bed.settings.token)
        await expect(stat(page, "Runs")).to_have_text("0")
        await write(bed, ODD, f"Where is it? {MARKUP}")
        await expect(stat(page, "Failed")).to_have_text("1")
        await page.get_by_role("region", name="Latest failures").get_by_text("step limit").click()

        failure = page.get_by_role("region", name="Why it failed")
        await expect(failure).to_contain_text("as many model calls as its budget allows")
        await expect(failure).to_contain_text(f"no order {MARKUP}")
        await page.get_by_role("button", name="What the model saw").nth(1).click()
        for part in ("Be of help.", f"Where is it? {MARKUP}", "no order"):
            await expect(page.get_by_role("dialog")).to_contain_text(part)
        assert await page.locator("main img, main b").count() == 0
        await page.keyboard.press("Escape")
        await failure.get_by_role("button", name="Copy the command").click()
        await expect(page.get_by_text("Copied")).to_be_visible()
        command = await page.evaluate("navigator.clipboard.readText()")
        assert not [url for url in page.asked if bed.settings.token in url]

    environ = bed.environ | {"PATH": Path(sys.executable).parent}
    shell = await finished(command, program=("/bin/sh", "-c"), env=environ, cwd=tmp_path)
    assert shell.status == 0, shell.err
    assert [case.user for case in load_cases(tmp_path)] == [ODD]


async def test_a_chat_and_an_approval_need_only_the_keyboard(bed, model):
    paid, gate, account = [], Gate(), 2**60 + 1
    model.script = in_turn(
        lambda request: gate.hold(call("pay", account=account, note="rent\u202e")), say(MARKUP)
    )
    await bed.start(paying(paid), ALL_ROLES)
    async with browsing(bed.url) as page:
        await sign_in(page, bed.url, f"export REVEIL_TOKEN='{bed.settings.token}' ")
        await page.keyboard.press("/")
        await expect(page.get_by_role("combobox")).to_be_focused()
        await page.keyboard.type("ada\n")
        await expect(page.get_by_label("Message", exact=True)).to_be_focused()
        await page.keyboard.type("Pay my rent\n")
        await expect(page.get_by_text("awake", exact=True)).to_be_visible()
        await page.keyboard.type("half a thought")
        gate.open.set()
        log = page.get_by_role("log")
        await expect(log.get_by_role("button", name="Approve")).to_be_visible()
        await expect(log.get_by_text("Pay my rent")).to_have_count(1)
        await expect(page.get_by_label("Message", exact=True)).to_have_value("half a thought")

        for key in ("Escape", "g", "a"):
            await page.keyboard.press(key)
        await expect(page.get_by_role("heading", name="Requests")).to_be_visible()
        await expect(page.locator("dd")).to_have_text([str(account), "rent\ufffd"])
        for key in ("j", "Tab", "Tab", "Tab", "Tab", "Enter"):
            await page.keyboard.press(key)
        await expect(page.get_by_role("dialog", name="Approve pay as ada?")).to_be_visible()
        assert paid == []
        for key in ("Tab", "Enter"):
            await page.keyboard.press(key)
        await expect(page.get_by_text("Nothing waits for an answer.")).to_be_visible()
        await go(page, "users/ada/chat")
        await expect(log.get_by_text(MARKUP)).to_be_visible()
        assert paid == [(account, "rent\u202e")]


async def test_the_operator_looks_after_a_user(bed, model):
    paid, brief = [], Schedule("0 8 * * *", "Write the brief.", name="brief")
    model.script = in_turn(
        call("set_timer", note="Water the fern", in_seconds=86_400), call("pay", account=1, note="")
    )
    client = await bed.start(paying(paid, schedules=[brief], timezone="Asia/Tokyo"), ALL_ROLES)
    await write(bed, ODD, "Pay up")
    for body in (b'{"kind": "mesage", "text": "Mended"}', b"rubbish"):
        await publish_raw(bed, f"inbox.{ODD}", body)
    await bed.advance(hours=2)
    first = await client.memory.write("/memories/a b/c?.md", "tea\nmilk\n", user=ODD)
    await client.memory.write(first.id, f"tea\n{MARKUP}\n", user=ODD, revision=first.revision)
    model.script = lambda request: say(last_text(request))
    async with browsing(bed.url) as page:
        await sign_in(page, bed.url, bed.settings.token, "users")
        await page.get_by_role("link", name=ODD).click()
        rows = ["Asleep for 18 h", "18:00", "Asleep for 2 h"]
        await expect(page.locator(".day li")).to_contain_text(rows)
        await page.keyboard.press("[")
        await expect(page.get_by_role("region", name="9 March 2027")).to_contain_text("No run")

        tabs = page.get_by_role("navigation", name="About this user")
        await tabs.get_by_text("Memory").click()
        await expect(page.locator(".diff ins")).to_have_text(MARKUP)
        await expect(page.locator(".diff del")).to_have_text("milk")
        await page.get_by_role("region", name="History").get_by_role("link").last.click()
        await confirm(page, "Restore")
        assert (await client.memory.get(first.id, user=ODD)).text == "tea\nmilk\n"

        await tabs.get_by_text("Requests").click()
        await confirm(page, "Deny", Why="Too dear")
        assert "Too dear" in (await texts(bed, ODD))[-1] and paid == []

        await tabs.get_by_text("Timers").click()
        await confirm(page, "Cancel timer")
        assert [timer.id for timer in (await client.timers.page(user=ODD)).items] == ["brief"]
        await confirm(page, "Run now")
        assert "Write the brief." in (await texts(bed, ODD))[-1]

        await go(page, "dead-letters")
        await page.get_by_role("button", name="Retry", exact=True).first.click()
        await page.get_by_role("dialog").get_by_role("button", name="Retry").click()
        await expect(page.get_by_role("alert")).to_contain_text("retry it with a corrected body")
        await page.keyboard.press("Escape")
        await confirm(page, "Retry", correct='{"kind": "message", "text": "Mended"}')
        assert "Mended" in (await texts(bed, ODD))[-1]
        await expect(page.get_by_role("article")).to_have_count(1)
        await confirm(page, "Drop")
        assert await bed.dead_letters(ODD) == []

        await go(page, f"users/{quote(ODD, safe='')}")
        await confirm(page, "Suspend")
        assert (await client.users.get(ODD)).suspended


async def test_the_reader_sees_pages_and_changes_nothing_where_the_gateway_is_mounted(bed, model):
    model.script = lambda request: call("pay", account=1, note="")
    client = await bed.start(agent := paying([]))
    for number in range(60):
        await client.publish(f"user{number:02}", {"kind": "profile", "locale": "fr"})
    await write(bed, "user07", "Pay")
    await bed.settle()
    gateway, port = Gateway(agent, bed.settings), free_port()
    url, app = f"http://127.0.0.1:{port}/my/agent", Starlette(routes=[Mount("/my/agent", gateway)])
    async with serve_http(app, listen("127.0.0.1", port)), browsing(url) as page:
        async with gateway:
            await page.goto(f"{url}/console/")
            for token in ("wrong-but-long-enough", client.token("user07")):
                await page.get_by_label("Token").fill(token)
                async with page.expect_response("**/caller"):
                    await page.keyboard.press("Enter")
                await expect(page.get_by_role("alert")).to_contain_text("neither the operator's")
            await sign_in(page, url, READER, "users")
            await page.get_by_role("button", name="Next").click()
            await expect(page.locator("tbody tr")).to_have_count(10)
            await page.get_by_role("searchbox").fill("user07")
            await expect(page.locator("tbody tr")).to_have_count(1)
            await go(page, "users/user07/chat")
            await page.reload()
            await expect(page.get_by_role("article")).to_contain_text("pay for user07")
            assert await page.locator("main button, main textarea").count() == 0

            def ground():
                return page.evaluate("getComputedStyle(document.body).backgroundColor")

            light = await ground()
            await page.emulate_media(color_scheme="dark")
            assert await ground() != light
            await page.get_by_label("Switch light and dark").click()
            assert await ground() == light
        await expect(page.get_by_text("Reconnecting")).to_be_visible()
        await expect(page.get_by_role("article")).to_be_visible()
        await page.get_by_label("Sign out").click()
        await expect(page.get_by_label("Token")).to_be_visible()
        assert await page.evaluate("sessionStorage.length") == 0


async def test_a_version_goes_from_shadow_through_review_to_everyone_and_back(bed, model):
    model.script = lambda request: say(f"I am {request['system'][0]['text'].split()[0]}.")
    client = await bed.start(make_agent(instructions="old"), ALL_ROLES)
    await client.rollout.apply("extends: agent.py\ninstructions: new", Stage(shadow=True))
    await write(bed, "ada", "Hello")
    async with browsing(bed.url) as page:
        await sign_in(page, bed.url, bed.settings.token, "versions")
        await expect(page.locator(".turn pre")).to_have_text(["I am old.", "I am new."])
        await page.get_by_role("button", name="Change the stage").click()
        await page.get_by_label("Named users").fill("cy, di")
        await page.get_by_label("waits for a reviewer").check()
        await page.get_by_role("dialog").get_by_role("button", name="Change the stage").click()
        await expect(page.get_by_role("dialog")).to_be_hidden()
        assert (await client.rollout.get()).stage == Stage(users=("cy", "di"), fraction=1)

        for user in ("ann", "ben", "bob"):
            await write(bed, user, "Hello")
            await until(lambda user=user: has_review(client, user))
        await page.get_by_role("link", name="Reviews 3").click()
        await confirm(page, "Send", page.get_by_role("article").filter(has_text="ann"))
        await confirm(page, "Send", page.get_by_role("article").filter(has_text="ben"), edit="Hi.")
        await confirm(page, "Reject", page.get_by_role("article").filter(has_text="bob"))
        assert [await texts(bed, each) for each in ("ann", "ben", "bob")] == [
            ["I am new."],
            ["Hi."],
            [],
        ]

        await go(page, "versions")
        await expect(page.get_by_role("row").filter(has_text="reviewed")).to_contain_text(
            "33% of 3"
        )
        await confirm(page, "Promote")
        assert (await client.rollout.get()).stable == "v1"
        await expect(page.get_by_text("Try a new version")).to_be_visible()
        await confirm(page, "Roll back")
        assert (await client.rollout.get()).stable == "base"


async def has_review(client, user):
    return user in {each.user for each in (await client.reviews.page()).items}


async def test_the_files_come_with_a_strict_policy_and_no_others_are_served(bed):
    await bed.start(make_agent(), ["gateway"])
    async with caller(bed, "") as http:
        page = await http.get("/console")
        policy = page.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        again = await http.get("/console", headers={"if-none-match": page.headers["etag"]})
        assert (again.status_code, again.content) == (304, b"")
        assert (await http.get("/console/%2e%2e/pages.py")).status_code == 404
        assert (await http.post("/console")).status_code == 405
