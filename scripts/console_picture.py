"""Make docs/console.png again: uv run scripts/console_picture.py

The assistant example plays a day for made-up users, with a script in place of the model.
"""

import asyncio
import io
import os
import random
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zoneinfo import ZoneInfo

from PIL import Image
from playwright.async_api import async_playwright

from reveil.loader import load_agent
from reveil.logs import configure_logs
from reveil.testing import MessagesServer, Testbed

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = ROOT / "examples/assistant"
sys.path.insert(0, str(EXAMPLE / "demo"))

from script import respond  # noqa: E402

ZONE = ZoneInfo("Europe/Paris")
MIDNIGHT = datetime(2026, 3, 10, tzinfo=ZONE)
OTHERS = ["bruno", "chloe", "dev", "elif", "farid", "greta", "hana", "ivan", "jo", "kofi", "lena"]
NEWSLETTER = {"kind": "event", "source": "mail", "data": "The Weekly Stack, spring offer"}
APPROVAL = {"kind": "answer", "approved": True}


def message(text: str) -> dict[str, Any]:
    return {"kind": "message", "text": text}


# By the hour of the day.
DAY = {
    9.6: NEWSLETTER,
    11.1: message("Move my 15:00, make it 16:00, and remember: no meetings before 10:00"),
    12.5: message("Confirm the budget figure to Carla, and check on it at 17:00"),
    14.7: APPROVAL,
    18.2: message("What about tomorrow?"),
}


@asynccontextmanager
async def played_day() -> AsyncIterator[Testbed]:
    """A gateway on the evening of that day. The others are at other points of it than Ada."""
    chance = random.Random(1)
    plan = [(hour, "ada", event) for hour, event in DAY.items()]
    for user in OTHERS:
        hours = sorted(chance.uniform(8.5, 16.5) for _ in range(chance.randint(2, 4)))
        plan += [(hour, user, event) for hour, event in zip(hours, DAY.values(), strict=False)]
    with TemporaryDirectory(prefix="reveil-picture-") as home:
        async with Testbed() as bed, MessagesServer(respond) as model:
            os.environ.update(
                ASSISTANT_HOME=home, ANTHROPIC_BASE_URL=model.url, ANTHROPIC_API_KEY="scripted"
            )
            await bed.set_time(MIDNIGHT)
            roles = ("agent", "timer", "dispatcher", "gateway")
            client = await bed.start(load_agent(str(EXAMPLE / "agent.py")), roles)
            for user in ("ada", *OTHERS):
                await client.publish(user, {"kind": "profile", "timezone": ZONE.key})
            for hour, user, event in sorted(plan, key=lambda each: each[0]):
                await bed.advance(to=MIDNIGHT + timedelta(hours=hour))
                if event is APPROVAL:
                    event = event | {"request": (await bed.requests(user))[-1].request}
                await client.publish(user, event)
            await bed.advance(to=MIDNIGHT + timedelta(hours=19.5))
            yield bed


async def main() -> None:
    configure_logs("warning")
    async with played_day() as bed, async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(
            viewport={"width": 1280, "height": 862}, device_scale_factor=1.5, timezone_id=ZONE.key
        )
        await page.goto(f"{bed.url}/console#/users/ada")
        await page.get_by_label("Token").fill(bed.settings.token)
        await page.keyboard.press("Enter")
        await page.get_by_text("What about tomorrow?").wait_for()
        await page.wait_for_load_state("networkidle")
        picture = Image.open(io.BytesIO(await page.screenshot())).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=9).save(
        ROOT / "docs/console.png", optimize=True
    )


if __name__ == "__main__":
    asyncio.run(main())
