"""Telegram's Bot API, with the limits and formats of its documentation."""

import asyncio
from contextlib import suppress
from itertools import combinations, count

from aiohttp import web

from .chat_service import ChatService

TOKEN = "4242:a-secret-key"
BOT = {"id": 4242, "is_bot": True, "first_name": "Helper", "username": "helper_bot"}


def refusal(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description}
    return web.json_response(body | {"parameters": parameters}, status=status)


def flaw_of(message):
    """Why Telegram would refuse a message, or lose some of its markup."""
    wide, entities = message["text"].encode("utf-16-le"), message.get("entities", [])
    if not message["text"].strip() or len(wide) > 2 * 4096:
        return "message text is empty or too long"
    if len(entities) > 100:
        return "too many entities"
    ranges = [range(e["offset"], e["offset"] + e["length"]) for e in entities]
    for entity, units in zip(entities, ranges, strict=True):
        if not units or units.stop * 2 > len(wide):
            return "entity is outside the text"
        if "\ufffd" in wide[units.start * 2 : units.stop * 2].decode("utf-16-le", "replace"):
            return "entity is in the middle of a UTF-16 symbol"
        if entity["type"] == "text_link" and not entity["url"].lower().startswith("http"):
            return "unsupported URL protocol"
    for (a, one), (b, other) in combinations(zip(entities, ranges, strict=True), 2):
        overlap = one.start < other.stop and other.start < one.stop
        if overlap and {a["type"], b["type"]} & {"code", "pre"}:
            return "code cannot be combined with another entity"
    if not all(1 <= len(data.encode()) <= 64 for data in buttons_of(message).values()):
        return "BUTTON_DATA_INVALID"
    return None


def buttons_of(message):
    rows = message.get("reply_markup", {}).get("inline_keyboard", [])
    return {key["text"]: key["callback_data"] for row in rows for key in row}


def chat(id):
    return {"id": int(id), "type": "private" if int(id) > 0 else "supergroup"}


def person(id):
    return {"id": id, "is_bot": False, "first_name": "Someone"}


def as_posted(sent):
    """The bot's message, as it comes back with a reply or a press."""
    kept = {name: sent[name] for name in ("message_id", "text", "reply_markup") if name in sent}
    return kept | {"from": BOT, "date": 1, "chat": chat(sent["chat_id"])}


class TelegramMock(ChatService):
    route, file_route = "/bot{token}/{method}", "/file/bot{token}/documents/{id}"

    def __init__(self):
        super().__init__()
        self.token, self.updates, self.ids = TOKEN, [], count(1000)
        self.supergroups, self._news = {}, asyncio.Event()

    def upload(self, data, **fields):
        self.files[id := str(next(self.ids))] = data
        return {"file_id": id, "file_size": len(data)} | fields

    async def give_file(self, request):
        if request.match_info["token"] != self.token:
            return refusal(404, "Not Found")
        return web.Response(body=self.files[request.match_info["id"]])

    def write(self, sender, text, to=None, **fields):
        message = {"message_id": next(self.ids), "from": person(sender), "date": 1, "text": text}
        return self.update(message=message | {"chat": chat(to or sender)} | fields)

    def press(self, sender, sent, label):
        press = {"id": str(next(self.ids)), "from": person(sender), "message": as_posted(sent)}
        return self.update(callback_query=press | {"data": buttons_of(sent)[label]})

    def update(self, **fields):
        self.updates.append({"update_id": next(self.ids), **fields})
        self._news.set()
        return self.updates[-1]

    def texts(self, chat):
        return [message["text"] for message in self.sent if message["chat_id"] == str(chat)]

    def too_many(self, seconds):
        return refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)

    async def handle(self, request):
        if request.match_info["token"] != self.token:
            return refusal(401, "Unauthorized")
        method, fields = request.match_info["method"], await request.json()
        self.calls.append((method, fields))
        result = {"getMe": BOT, "answerCallbackQuery": True, "editMessageReplyMarkup": True}
        if method == "sendMessage":
            result[method] = {"message_id": next(self.ids)}
            if (refused := await self._send(fields | result[method])) is not None:
                return refused
        elif method == "getFile":
            if len(self.files[fields["file_id"]]) > 20 * 2**20:
                return refusal(400, "Bad Request: file is too big")
            result[method] = fields | {"file_path": f"documents/{fields['file_id']}"}
        elif method == "getUpdates":
            result[method] = await self._updates(**fields)
        return web.json_response({"ok": True, "result": result[method]})

    async def _send(self, message):
        if flaw := flaw_of(message):
            self.refused.append(flaw)
            return refusal(400, f"Bad Request: {flaw}")
        to = str(message["chat_id"])
        if moved := self.supergroups.get(int(to)):
            cause = "Bad Request: group chat was upgraded to a supergroup chat"
            return refusal(400, cause, migrate_to_chat_id=moved)
        group = [(f"group {to}", 20, 60)] if to.startswith("-") else []
        return await self.accept(message, [("the bot", 30, 1), (f"chat {to}", 1, 1), *group])

    async def _updates(self, offset=0, timeout=0, limit=100, allowed_updates=()):
        self.updates[:] = [update for update in self.updates if update["update_id"] >= offset]
        self._news.clear()
        if not self.updates and timeout:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), timeout)
        return self.updates[:limit]
