"""The gateway: its API, the feed, and the console's pages in Chromium."""

import shutil
from functools import partial

import aiohttp
from playwright.async_api import Page, async_playwright

from bench.harness import BenchError
from bench.harness.growth import GROWS
from bench.interfaces.prose import prose
from bench.interfaces.world import USER, World

_OWN = f"/users/{USER}"
_LISTS = (
    *("/users", "/runs", "/timers", "/requests", "/dead-letters"),
    *(f"{_OWN}/{kind}" for kind in ("messages", "memory", "timers", "requests")),
)
# A listing's page fills up as the size grows, and a user's day shows all of their runs.
_PLACES = (
    *("", "runs", "users", "requests" + GROWS, "timers", "dead-letters" + GROWS),
    *(f"users/{USER}/{tab}" for tab in ("day" + GROWS, "chat", "memory" + GROWS)),
)


async def measure(world: World) -> None:
    headers = {"authorization": f"Bearer {world.env['REVEIL_TOKEN']}"}
    async with aiohttp.ClientSession(world.url, headers=headers) as session:

        async def ask(path: str, method: str = "GET", json: object = None) -> None:
            async with session.request(method, f"/v1{path}", json=json) as response:
                body = await response.read()
                if not response.ok:
                    raise BenchError(f"{method} {path} gave {response.status}: {body[:300]!r}")

        async def follow() -> None:
            async with session.get(f"/v1{_OWN}/feed?after=0") as feed:
                for _ in range(150 * world.size):
                    if not await feed.content.readuntil(b"\n\n"):
                        raise BenchError(f"the feed ended early, with status {feed.status}")

        calls = {
            **{f"GET {path}": partial(ask, f"{path}?limit=5") for path in _LISTS},
            **{f"GET {path}": partial(ask, path) for path in ("/agent", "/figures", _OWN)},
            "GET /runs/ID": partial(ask, f"/runs/{world.run}"),
            f"GET {_OWN}/memory/search{GROWS}": lambda: ask(f"{_OWN}/memory/search?q={prose(21)}"),
            f"GET {_OWN}/export{GROWS}": partial(ask, f"{_OWN}/export"),
            f"GET {_OWN}/feed, from the start{GROWS}": follow,
            "POST /users/writer/events": lambda: ask(
                "/users/writer/events", "POST", {"kind": "message", "text": prose(200)}
            ),
        }
        for label, work in calls.items():
            await world.time(f"HTTP: {label}", work)


async def measure_console(world: World) -> None:
    if not (chromium := shutil.which("chromium")):
        raise BenchError("there is no `chromium`; run scripts/setup --tests")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page()
        await page.goto(f"{world.url}/console")
        await page.get_by_label("Token").fill(world.env["REVEIL_TOKEN"])
        await page.keyboard.press("Enter")
        await page.get_by_role("navigation", name="Sections").wait_for()
        places = {place: place.removesuffix(GROWS) for place in _PLACES}
        for label, place in (places | {"a run": f"users/{USER}/runs/{world.run}"}).items():
            load = partial(_load, page, f"{world.url}/console#/{place}")
            await world.time(f"console: {label or 'fleet'}", load, repeats=3)
        await browser.close()


async def _load(page: Page, url: str) -> None:
    """From a blank page until nothing is left loading."""
    await page.goto("about:blank")
    await page.goto(url)
    await page.wait_for_function(
        "() => document.querySelector('main h1') && !document.querySelector('.loading')"
    )
    if alerts := await page.locator("main [role=alert]").all_inner_texts():
        raise BenchError(f"{url} shows an error: {alerts[0]}")
