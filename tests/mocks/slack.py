"""Slack's Web API and its requests to an app. slack_sdk signs the one and checks the other."""

import json
import time
from itertools import count
from urllib.parse import urlencode

import aiohttp
from aiohttp import web
from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier

from .chat_service import ChatService

TOKEN, SECRET = "xoxb-a-secret-key", "a-signing-secret"


def refusal(error):
    return web.json_response({"ok": False, "error": error})


def signed(body, secret=SECRET, age=0):
    stamp = str(int(time.time()) - age)
    signature = SignatureVerifier(secret).generate_signature(timestamp=stamp, body=body)
    return {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": signature}


def elements_of(message):
    rich = [block for block in message["blocks"] if block["type"] == "rich_text"]
    return [e for block in rich for section in block["elements"] for e in section["elements"]]


def shown(message):
    return "".join(element["text"] for element in elements_of(message))


def flaw_of(message):
    blocks = message.get("blocks") or []
    if len(message.get("text", "")) > 4000 or len(blocks) > 50:
        return "msg_too_long"
    try:
        for block in blocks:
            Block.parse(block).to_dict()
    except (SlackObjectFormationError, AttributeError):
        return "invalid_blocks"
    if blocks and not all(element["text"] for element in elements_of(message)):
        return "invalid_blocks"
    return None


class SlackMock(ChatService):
    """Set `hook` to the app's request URL."""

    route, file_route = "/{method}", "/files-pri/{id}"

    def __init__(self):
        super().__init__()
        self.token, self.hook, self._ids = TOKEN, "", count(100)
        self.reads_files, self.downloads = True, 0

    def ts(self):
        return f"1800000000.{next(self._ids):06}"

    def event(self, user, text, **fields):
        """The body of a direct message's event."""
        event = {"type": "message", "user": user, "text": text, "ts": self.ts()}
        event |= {"channel": f"D{user}", "channel_type": "im"} | fields
        return json.dumps({"type": "event_callback", "event_id": f"Ev{self.ts()}", "event": event})

    def upload(self, name, data, mimetype="image/png"):
        id = f"F{next(self._ids)}"
        file = {"id": id, "name": name, "mimetype": mimetype, "size": len(data)}
        self.files[id] = file | {"url_private": f"{self.url}/files-pri/{id}"}, data
        return self.files[id][0]

    async def give_file(self, request):
        self.downloads += 1
        if request.headers.get("Authorization") != f"Bearer {self.token}" or not self.reads_files:
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        file, data = self.files[request.match_info["id"]]
        return web.Response(body=data, content_type=file["mimetype"])

    async def write(self, user, text, **fields):
        assert await self.deliver(self.event(user, text, **fields)) == (200, "")

    async def press(self, user, sent, label):
        [key] = [key for key in sent["blocks"][-1]["elements"] if key["text"]["text"] == label]
        await self._act(user, sent, key)

    async def type_in(self, user, sent, text):
        await self._act(user, sent, sent["blocks"][-1]["element"] | {"value": text})

    async def deliver(self, body, headers=None):
        headers = signed(body) if headers is None else headers
        async with aiohttp.request("POST", self.hook, data=body.encode(), headers=headers) as got:
            return got.status, await got.text()

    def to(self, channel):
        return [message for message in self.sent if message["channel"] == channel]

    def too_many(self, seconds):
        body = {"ok": False, "error": "ratelimited"}
        return web.json_response(body, status=429, headers={"Retry-After": str(seconds)})

    async def handle(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return refusal("invalid_auth")
        method, fields = request.match_info["method"], await request.json()
        self.calls.append((method, fields))
        if method == "files.info":
            return web.json_response({"ok": True, "file": self.files[request.query["file"]][0]})
        if flaw := flaw_of(fields):
            self.refused.append(flaw)
            return refusal(flaw)
        posted = {"channel": fields["channel"], "ts": self.ts()}
        if method == "chat.postMessage":
            refused = await self.accept(fields | posted, [(fields["channel"], 1, 1)])
            if refused is not None:
                return refused
        return web.json_response({"ok": True, **posted})

    async def _act(self, user, sent, element):
        message = {
            name: sent[name] for name in ("ts", "thread_ts", "text", "blocks") if name in sent
        }
        payload = {
            "type": "block_actions",
            "user": {"id": user},
            "channel": {"id": sent["channel"]},
            "message": message,
            "actions": [element | {"action_ts": self.ts()}],
        }
        assert await self.deliver(urlencode({"payload": json.dumps(payload)})) == (200, "")
