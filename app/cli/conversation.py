"""A conversation on the terminal."""

import asyncio
import json
import os
import shlex
import sys
import threading
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from reveil.broker.state import requests
from reveil.cli.terminal import show
from reveil.client import Client
from reveil.config.errors import InvalidInputError, UnavailableError
from reveil.config.names import check_address
from reveil.config.outbound import SUCCESSES, Outbound, OutboundMessage, OutboundRequest, RunEnded
from reveil.config.records import QUESTION, Request

_VERDICTS = {"y": True, "yes": True, "n": False, "no": False}


async def send_and_print(client: Client, user: str, text: str, thread: str, timeout: float) -> bool:
    """Send a message and print what follows. False if the agent could not answer it."""
    with _explaining_timeout(timeout):
        reply = await client.send(user, text, thread=thread, timeout=timeout)
    for message in reply.messages:
        show(message.text)
    for request in reply.requests:
        chat = shlex.join(["reveil", "chat", user, "--agent", client.broker.agent])
        show(f"{_describe(request)}\n(answer with `{chat}`)")
    return reply.run is not None and reply.run.outcome in SUCCESSES


class Chat:
    """Lines typed go to the agent; what it says is printed as it comes, asked for or not.

    Requests are put one at a time, so that a "y" can only mean the one that was shown last.
    """

    def __init__(self, client: Client, user: str, thread: str = "") -> None:
        self._client = client
        self._address = check_address(user, thread)
        self._waiting: list[Request] = []
        self._shown: Request | None = None
        self._decided: set[str] = set()
        self._unanswered: set[str] = set()
        self._heard = asyncio.Event()

    async def hold(self, timeout: float = 330) -> None:
        """Chat until the input ends. Each piped line waits `timeout` seconds for its reply."""
        user = self._address.user
        async with self._client.listen(user) as feed:
            if sys.stdin.isatty():
                show(f"Chatting with {self._client.broker.agent} as {user}. Ctrl-D leaves.")
            await self._load_requests()
            tasks = [asyncio.create_task(w) for w in (self._print(feed), self._read(timeout))]
            try:
                # Either may fail, and a chat that went on with no feed would be deaf.
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                # Again and again, since nats-py's own time-out can swallow a cancellation.
                while tasks := [task for task in tasks if task.cancel()]:
                    await asyncio.wait(tasks, timeout=0.1)

    async def _read(self, timeout: float) -> None:
        async for line in _lines():
            if line.strip():
                await self._publish(self._event(line.strip()))
            # Piped lines are all there at once, and a "y" must wait for its request.
            if not sys.stdin.isatty():
                with _explaining_timeout(timeout):
                    await asyncio.wait_for(self._all_answered(), timeout)

    async def _all_answered(self) -> None:
        while self._unanswered:
            self._heard.clear()
            await self._heard.wait()

    def _event(self, line: str) -> dict[str, Any]:
        request, verdict = self._shown, _VERDICTS.get(line.lower().rstrip(".!"))
        if line == "/cancel":
            self._shown = None
            show("Cancelling.")
            return {"kind": "cancel"}
        if request is None or (request.tool != QUESTION and verdict is None):
            return {"kind": "message", "text": line}
        self._decided.add(request.id)
        self._show_request()
        answer = {"text": line} if request.tool == QUESTION else {"approved": verdict}
        return {"kind": "answer", "request": request.token, **answer}

    async def _publish(self, event: dict[str, Any]) -> None:
        user, thread = self._address
        id = uuid.uuid4().hex
        if event["kind"] != "cancel":
            self._unanswered.add(id)  # first, since the reply can overtake the acknowledgement
        try:
            await self._client.publish(user, {**event, "id": id}, thread=thread)
        except InvalidInputError as error:
            self._unanswered.discard(id)
            show(f"Not sent: {error}")

    async def _print(self, feed: AsyncIterator[Outbound]) -> None:
        async for item in feed:
            if isinstance(item, OutboundMessage):
                show(f"{self._client.broker.agent}: {item.text}")
            else:
                await self._load_requests()
            if isinstance(item, RunEnded) or getattr(item, "code", None):
                self._unanswered.difference_update(item.events)
                self._heard.set()

    async def _load_requests(self) -> None:
        """From the store, since the feed does not tell of one that was withdrawn or has expired."""
        broker = self._client.broker
        self._waiting = await requests.get_all(broker.redis, broker.keys.of(self._address))
        self._show_request()

    def _show_request(self) -> None:
        undecided = [request for request in self._waiting if request.id not in self._decided]
        if self._shown in undecided:
            return
        self._shown = request = min(undecided, key=lambda r: r.expires, default=None)
        if request:
            hint = "" if request.tool == QUESTION else "\nApprove? [y/n]"
            show(f"{self._client.broker.agent}: {_describe(request)}{hint}")


@contextmanager
def _explaining_timeout(seconds: float) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise UnavailableError(
            f"no reply in {seconds:g} s. The message is stored; is the agent running?"
        ) from None


def _describe(request: OutboundRequest | Request) -> str:
    if request.tool == QUESTION:
        return request.text
    return f"{request.text}\n{json.dumps(request.input, indent=2, ensure_ascii=False)}"


async def _lines() -> AsyncIterator[str]:
    """Standard input's lines, read by a thread that does not keep the process alive."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str | None] = asyncio.Queue()

    def read() -> None:
        # A copy, since Python cannot exit while a thread is reading sys.stdin itself.
        with suppress(RuntimeError), open(os.dup(0), errors="replace") as typed:  # noqa: PTH123
            for line in typed:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    while (line := await lines.get()) is not None:
        yield line
