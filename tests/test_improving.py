"""The walk of docs/improving.md, with its files and commands, in real processes and Chromium."""

import os
import re
import sys
from pathlib import Path

from consoles import browsing, sign_in
from playwright.async_api import expect
from processes import Reveil, finished
from support import until

from reveil import connect
from reveil.local import free_port
from reveil.testing import call, say

PAGE = (Path(__file__).parent.parent / "docs" / "improving.md").read_text()
FIXED = "I cannot find that order. Please check its number."


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def stubborn(request):
    """It looks again and again, unless its instructions say when to stop."""
    has_looked = request["messages"][-1]["content"][-1]["type"] == "tool_result"
    if has_looked and "say so" in request["system"][0]["text"]:
        return say(FIXED)
    return call("find_order", id=1042)


async def test_a_failed_run_becomes_a_case_a_fix_a_shadow_and_everyones_version(
    bed, model, tmp_path
):
    model.script, port = stubborn, free_port()
    (tmp_path / "agent.py").write_text(blocks("python")[0])
    (tmp_path / "fix.yaml").write_text(blocks("yaml")[0])
    commands, ids = "".join(blocks("sh")).splitlines(), {}
    env = bed.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    async def then(start, status=0):
        """Run the page's next command."""
        command = commands.pop(0)
        assert command.startswith(f"reveil {start}")
        command = re.sub("RUN|MESSAGE", lambda word: ids[word[0]], command)
        done = await finished(command, program=("/bin/sh", "-c"), env=env, cwd=tmp_path)
        assert done.status == status, done.out + done.err
        return done.out

    async with Reveil("up", "agent.py", env=env | {"REVEIL_HTTP_PORT": port}, cwd=tmp_path) as up:
        await up.logged("reveil.ready")
        apology = await then("send ada", status=1)

        async with browsing(gateway := f"http://127.0.0.1:{port}") as page:
            await sign_in(page, gateway, bed.settings.token)
            await (
                page.get_by_role("region", name="Latest failures").get_by_text("step limit").click()
            )
            failure = page.get_by_role("region", name="Why it failed")
            await expect(failure).to_contain_text("There is no order 1042.")
            await page.get_by_role("button", name="What the model saw").first.click()
            await expect(page.get_by_role("dialog")).to_contain_text("Never give up")
            await page.keyboard.press("Escape")
            await failure.get_by_role("button", name="Copy the command").click()
            await expect(page.get_by_text("Copied")).to_be_visible()
            ids["RUN"] = (await page.evaluate("navigator.clipboard.readText()")).split()[2]

        await then("case")
        assert "step_limit" in await then("eval agent.py", status=1)
        await then("eval fix.yaml")

        assert "fix.yaml is v1, loaded by 1 worker" in await then("apply")
        assert await then("send bob", status=1) == apology
        async with connect("support", bed.settings) as client:

            async def listed(pages):
                return (await pages()).items

            await until(lambda: listed(client.versions.shadow_runs))
            assert f"live    {apology}  shadow  {FIXED}" in await then("shadow")

            assert "25% reviewed" in await then("rollout --fraction")
            assert await then("send", status=1) == ""
            await until(lambda: listed(client.reviews.page))
            ids["MESSAGE"] = (row := (await then("get reviews")).splitlines()[1]).split()[0]
            assert row.endswith(FIXED)
            await then("accept")
            [sent] = await until(lambda: listed(lambda: client.messages.page(user="eve")))
            assert sent.text == FIXED
            assert re.search(r"^v1 +100(\.0)?% +1 ", await then("rollout"), re.MULTILINE)

            await then("promote")
            assert await then("send ada") == f"{FIXED}\n"
            await then("rollback")
            assert (await client.send("ada", "And now?")).run.outcome == "step_limit"
    assert commands == []
