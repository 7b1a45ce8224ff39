"""The console in a real browser."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

READER = "only-for-reading-0123"
expect.set_options(timeout=30_000)


@asynccontextmanager
async def browsing(gateway):
    """A page. It fails on an error of a script, and on a request to anywhere but the gateway."""
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH; run scripts/setup --tests"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path)
        page = await browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        faults, page.asked = [], []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: page.asked.append(request.url))
        yield page
        await browser.close()
    assert faults == []
    assert [url for url in page.asked if not url.startswith(f"{gateway}/")] == []


async def sign_in(page, gateway, token, place=""):
    await page.goto(f"{gateway}/console#/{place}")
    await page.get_by_label("Token").fill(token)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("navigation", name="Sections")).to_be_visible()


async def go(page, place):
    await page.evaluate("place => { location.hash = place }", f"#/{place}")


async def confirm(page, label, within=None, **fields):
    """Press a button, fill in what its dialog asks for, and confirm."""
    await (within or page).get_by_role("button", name=label, exact=True).first.click()
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        await dialog.get_by_label(name).fill(value)
    await dialog.get_by_role("button", name=label, exact=True).click()
    await expect(dialog).to_be_hidden()
