"""The page on which a request that came by email is answered."""

import json
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from html import escape
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct

from reveil.config.base64url import from_text, to_text
from reveil.config.records import QUESTION, Request
from reveil.config.sources import HookRequest, HookResponse, Inlet, UnauthenticError
from reveil.connectors.webhooks.signatures import Secrets

_STYLE = """
:root{color-scheme:light dark}
body{font:1rem/1.5 system-ui,sans-serif;max-width:40rem;margin:3rem auto;padding:0 1rem}
h1{font-size:1.4rem}h1,dt,pre{white-space:pre-wrap;overflow-wrap:anywhere}
dt{font-weight:600}dd{margin:0 0 1rem}
pre{margin:.25rem 0;padding:.75rem;border-radius:.4rem;background:#8882}
textarea{display:block;box-sizing:border-box;width:100%;margin:.25rem 0 1rem;font:inherit}
button{font:inherit;padding:.5rem 1.5rem;margin-right:.5rem}
"""
_HEADERS = {
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "x-robots-tag": "noindex",
    "content-security-policy": "default-src 'none'; form-action 'self'; frame-ancestors 'none'; "
    f"base-uri 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'",
}
_QUESTION_FORM = """<form method="post">
<label>Your answer<textarea name="text" rows="4" required></textarea></label>
<button name="decision" value="answer">Send</button></form>"""
_APPROVAL_FORM = """<form method="post">
<label>A note, if you like<textarea name="text" rows="2"></textarea></label>
<button name="decision" value="approve">Approve</button>
<button name="decision" value="deny">Deny</button></form>"""
_SENT = {
    "approve": "Your approval is sent",
    "deny": "Your denial is sent",
    "answer": "Your answer is sent",
}


class Ticket(Struct, frozen=True, array_like=True):
    """What a link stands for: a user's request, and the mail that asked."""

    user: str
    token: str
    mail: str


class Confirmation:
    """Makes the links of one channel, and serves their pages."""

    def __init__(self, channel: str, url: str, secrets: Secrets) -> None:
        self._channel, self._secrets = channel, secrets
        self._url = f"{url.rstrip('/')}/hooks/{channel}"

    def link(self, ticket: Ticket) -> str:
        """Whoever has it can answer the request, for as long as that is open."""
        text = to_text(msgspec.json.encode(ticket))
        return f"{self._url}?r={text}.{self._secrets.sign(self._signed(text))[0]}"

    async def serve(self, request: HookRequest, inlet: Inlet) -> HookResponse:
        """Mail scanners open every link, so only the form's POST decides."""
        text, _, signature = request.query.get("r", "").partition(".")
        try:
            self._secrets.check(self._signed(text), [signature])
        except UnauthenticError:
            return _page("This link is not valid", "<p>Copy all of it from the mail.</p>", 401)
        ticket = msgspec.json.decode(from_text(text), type=Ticket)
        if (waiting := await inlet.request(ticket.user, ticket.token)) is None:
            why = "<p>It was answered or withdrawn, or it has expired.</p>"
            return _page("This request is no longer open", why, 410)
        if request.method != "POST":
            return _form(waiting)
        fields = dict(parse_qsl(request.body.decode(errors="replace")))
        decision, words = fields.get("decision"), fields.get("text", "").strip()
        if waiting.tool == QUESTION:
            is_complete = decision == "answer" and bool(words)
        else:
            is_complete = decision in ("approve", "deny")
        if not (decision and is_complete):
            return _form(waiting, status=400)
        answer = {
            "kind": "answer",
            "id": sha256(f"{ticket.token} {decision} {words}".encode()).hexdigest()[:32],
            "source": self._channel,
            "reply_to": ticket.mail,
            "request": ticket.token,
            "approved": None if decision == "answer" else decision == "approve",
            "text": words.replace("\r\n", "\n") or None,
        }
        await inlet.publish(ticket.user, answer)
        return _page(_SENT[decision], "<p>You can close this page.</p>")

    def _signed(self, text: str) -> bytes:
        return f"confirm {self._channel} {text}".encode(errors="replace")


def arguments(input: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each argument's name and value as text, with nothing in them hidden."""
    return [(_visible(name), _visible(_written(value))) for name, value in input.items()]


def arguments_html(input: Mapping[str, Any]) -> str:
    """The same, as a list in HTML."""
    # A browser drops the first line break in a <pre>, which must not be the value's own.
    row = "<dt>{}</dt><dd><pre>\n{}</pre></dd>"
    return f"<dl>{''.join(row.format(*map(escape, pair)) for pair in arguments(input))}</dl>"


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def _visible(text: str) -> str:
    """A control character could reverse or hide a part of what is being approved."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _form(request: Request, status: int = 200) -> HookResponse:
    if request.tool == QUESTION:
        return _page(request.text, _QUESTION_FORM, status)
    call = f"<p>Approving runs <code>{escape(request.tool)}</code> once, with exactly this:</p>"
    return _page(request.text, call + arguments_html(request.input) + _APPROVAL_FORM, status)


def _page(heading: str, body: str, status: int = 200) -> HookResponse:
    html = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>Request</title><style>{_STYLE}</style><h1>{escape(heading)}</h1>{body}</html>"
    )
    return HookResponse(html.encode(), "text/html; charset=utf-8", status, _HEADERS)
