"""What the mocks of Slack and Telegram share: a server on loopback, limits and planned faults."""

import time
from collections import defaultdict

from aiohttp import web


class ChatService:
    """`sent` holds the accepted messages. A test should fail on anything in `refused`.

    `faults` maps the number of a try at sending, from 1, to a response or to an async function,
    which runs once that message has been accepted.
    """

    route = file_route = ""

    def __init__(self):
        self.sent, self.refused, self.calls, self.faults = [], [], [], {}
        self.tries, self.files = 0, {}
        self._arrivals = defaultdict(list)

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post(self.route, self.handle)
        app.router.add_get(self.file_route, self.give_file)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def accept(self, message, limits):
        """None if the message is taken. `limits` has a name, a count and seconds for each."""
        self.tries += 1
        fault, now = self.faults.get(self.tries), time.monotonic()
        if isinstance(fault, web.Response):
            return fault
        for name, count, seconds in limits:
            earlier = self._arrivals[name]
            if len(earlier) >= count and now - earlier[-count] < seconds:
                self.refused.append(f"over the limit of {name}")
                return self.too_many(seconds)
        for name, _, _ in limits:
            self._arrivals[name].append(now)
        self.sent.append(message | {"at": now})
        if fault:
            await fault()
        return None

    def called(self, method):
        return [fields for name, fields in self.calls if name == method]
