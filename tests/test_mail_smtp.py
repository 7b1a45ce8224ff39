"""Email as a channel, against aiosmtpd, and the page that answers its requests."""

import asyncio
import re
import ssl
from contextlib import asynccontextmanager
from email import message_from_bytes, policy
from itertools import count
from urllib.parse import quote

import httpx2
import pytest
import trustme
from aiosmtpd.smtp import SMTP, AuthResult
from mocks.imap import ImapServer
from mocks.peers import mail
from support import in_turn, make_agent, until, whole, write
from test_mail_imap import mailbox

from reveil import ConfigError, GiveUpError, OutboundMessage, PostponeError, RetryError
from reveil.channels import Smtp
from reveil.config.seams import AccountError
from reveil.connectors.mail.reading import read_mail
from reveil.runtime import ALL_ROLES
from reveil.testing import call, say

PUBLIC = "https://agent.example"


class PostOffice:
    """Accepts mail only over TLS and after a login, unless it has no certificate."""

    def __init__(self):
        self.mails, self.recipients = [], []
        self.refusal = None
        self.on_mail = lambda raw: None
        self.trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    @asynccontextmanager
    async def serving(self, tls=True):
        options = {"hostname": "mail.example", "data_size_limit": 50_000}
        if tls:
            authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            authority.configure_trust(self.trusting)
            options |= {"tls_context": context, "auth_required": True, "authenticator": self.log_in}
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: SMTP(self, **options), "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        yield self
        server.close()

    def channel(self, **options):
        defaults = {"host": "127.0.0.1", "port": self.port, "tls_context": self.trusting}
        defaults |= {"username": "agent", "password": "hunter2", "url": PUBLIC, "secret": "s3cret"}
        return Smtp(**defaults | {"sender": "Réveil <agent@example.com>", "rate": None} | options)

    def log_in(self, server, session, envelope, mechanism, login):
        if login.password == b"unlucky":
            return AuthResult(success=False, handled=False, message="454 4.7.0 Try again later")
        return AuthResult(success=login.password == b"hunter2", handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        self.recipients += envelope.rcpt_tos
        self.on_mail(envelope.content)
        return "250 OK"


@pytest.fixture
async def office():
    async with PostOffice().serving() as office:
        yield office


@pytest.fixture
async def browser():
    async with httpx2.AsyncClient(verify=False) as client:
        yield client


def message(text="Hello", **fields):
    return OutboundMessage(
        **{"id": "m1", "user": "ada", "run": "r1", "text": text, "to": "ada@example.com"} | fields
    )


def part(sent, kind):
    return sent.get_body([kind]).get_content().replace("\r\n", "\n").strip()


async def start(bed, agent):
    await bed.start(agent, ALL_ROLES)
    await bed.client.publish("ada", {"kind": "profile", "addresses": {"email": "ada@example.com"}})


async def link_of(bed, office):
    await write(bed, "ada", "Go on")
    await until(lambda: office.mails)
    link = part(office.mails[0], "plain").split()[-1]
    assert f'href="{link}"' in part(office.mails[0], "html")
    return link.replace(PUBLIC, bed.url)


@pytest.fixture
async def payment(bed, model, office):
    """The link of a request that waits, and the calls that have run."""
    agent, paid = make_agent(channels=[office.channel()]), []

    @agent.tool(tier="irreversible")
    def pay(to: str, euros: int) -> str:
        """Pay someone."""
        paid.append(euros)
        return "Paid."

    model.script = in_turn(call("pay", to="<b>Bob</b>\u202e", euros=5), say("That is settled."))
    await start(bed, agent)
    return await link_of(bed, office), paid


async def test_markdown_goes_as_text_and_safe_html_under_a_stable_id(office):
    text = (
        "# Café at *noon*\n\n- [menu](https://example.com/m)\n- <script>x()</script>\n\n"
        "![a](https://example.com/pixel) [b](javascript:x())\n\n```\n.\n  kept\n```"
    )
    for id in ("m1", "m1", "m2"):
        await office.channel().send(message(text, id=id))
    first, again, other = office.mails
    assert first["Message-ID"] == again["Message-ID"] != other["Message-ID"]
    assert (first["Subject"], first["Auto-Submitted"]) == ("Café at noon", "auto-generated")
    assert first["From"] == "Réveil <agent@example.com>"
    assert "\n\n- menu (https://example.com/m)\n- <script>x()</script>\n\n" in part(first, "plain")
    assert part(first, "plain").endswith("\n.\n  kept")
    assert "<em>noon</em>" in part(first, "html")
    assert not re.search('<script|<img|href="javascript', part(first, "html"))


async def test_no_text_or_address_adds_a_header_or_a_recipient(office):
    channel, extra = office.channel(), "Bcc: eve@example.com"
    await channel.send(message())
    for text in (f"a\r\n{extra}", f"a\u2028{extra}", "=?utf-8?q?a=0D=0ABcc:_eve@example.com?="):
        await channel.send(message(text, reply_to=f"<a@example.com>\r\n{extra}"))
        assert office.mails[-1].keys() == office.mails[0].keys()
    for to in (None, "ada", f"a@example.com\r\n{extra}", "a@example.com, eve@example.com"):
        with pytest.raises(GiveUpError, match="addresses"):
            await channel.send(message(to=to))
    assert office.recipients == ["ada@example.com"] * 4


async def test_refusals_that_pass_are_told_from_those_that_last(office):
    for office.refusal, error in [
        ("550 No such user", GiveUpError),
        ("452 Mailbox full", RetryError),
        ("421 Closing down", PostponeError),
        ("550 5.4.5 Daily user sending limit exceeded", AccountError),
    ]:
        with pytest.raises(error, match=office.refusal[4:]):
            await office.channel().send(message())
    with pytest.raises(AccountError, match="535"):
        await office.channel(password="wrong").send(message())
    with pytest.raises(PostponeError, match="454") as raised:
        await office.channel(password="unlucky").send(message())
    assert not isinstance(raised.value, AccountError)
    with pytest.raises(GiveUpError, match="552"):
        await office.channel().send(message("Long. " * 10_000))


async def test_nothing_is_sent_without_trusted_tls_unless_that_is_asked_for(office):
    with pytest.raises(PostponeError, match="CERTIFICATE_VERIFY_FAILED"):
        await office.channel(tls_context=None).send(message())
    async with PostOffice().serving(tls=False) as plain:
        with pytest.raises(PostponeError, match="STARTTLS"):
            await plain.channel(username=None, password=None).send(message())
        await plain.channel(username=None, password=None, tls="none").send(message())
    assert (len(office.mails), len(plain.mails)) == (0, 1)


@pytest.mark.parametrize("missing", ["secret", "url", "host", "sender", "password"])
async def test_channel_that_cannot_work_does_not_start(office, missing):
    with pytest.raises(ConfigError, match=missing):
        office.channel(**{missing: None})


async def test_mail_scanner_decides_nothing_and_a_post_approves_once(bed, office, browser, payment):
    link, paid = payment
    for method in ("HEAD", "GET"):
        page = await browser.request(method, f"{link}&decision=approve", content="decision=approve")
        assert page.status_code == 200
    assert (await browser.post(link)).status_code == 400
    await bed.settle()
    assert (paid, len(office.mails)) == ([], 1)
    for html in (page.text, part(office.mails[0], "html")):
        assert r"&lt;b&gt;Bob&lt;/b&gt;\u202e</pre>" in html
    guards = [
        page.headers[name] for name in ("cache-control", "x-frame-options", "referrer-policy")
    ]
    assert guards == ["no-store", "DENY", "no-referrer"]
    await asyncio.gather(*(browser.post(link, data={"decision": "approve"}) for _ in range(3)))
    await bed.settle()
    request, reply = office.mails
    assert (paid, part(reply, "plain")) == ([5], "That is settled.")
    assert reply["In-Reply-To"] == request["Message-ID"]
    assert (await browser.get(link)).status_code == 410


async def test_altered_link_is_refused_and_a_denial_runs_nothing(bed, model, browser, payment):
    link, paid = payment
    for altered in (link[:-1], link.rpartition(".")[0], link.replace("r=W", "r=X")):
        assert (await browser.post(altered, data={"decision": "approve"})).status_code == 401
    assert (await browser.post(link, data={"decision": "deny", "text": "Too dear"})).is_success
    await bed.settle()
    assert paid == []
    assert re.search("was denied.*Too dear", whole(model.requests[-1]))


async def test_reply_that_quotes_a_request_does_not_show_its_link_to_the_model(payment):
    link, _ = payment
    reply = read_mail(mail(body=f"Why?\n> {link}\n> {quote(link)}"), "mailbox", automatic=False)
    assert reply["text"].count("[removed]") == 2
    assert link[-64:] not in reply["text"]


async def test_question_is_answered_on_the_page(bed, model, office, browser):
    model.script = in_turn(call("ask_user", question="Tea <or> coffee?"), say("Coming up."))
    await start(bed, make_agent(channels=[office.channel()]))
    link = await link_of(bed, office)
    assert "Tea &lt;or&gt; coffee?" in (await browser.get(link)).text
    assert (await browser.post(link, data={"decision": "answer", "text": " "})).status_code == 400
    assert (await browser.post(link, data={"decision": "answer", "text": "Thé"})).is_success
    await bed.settle()
    assert re.search("was answered.*Thé", whole(model.requests[-1]))


ROBOTS = {
    "vacation": lambda raw, n: mail(f"Away {n}", Auto_Submitted="auto-replied"),
    "forwarder": lambda raw, n: raw,
    "unmarked": lambda raw, n: mail(f"Away {n}"),
}


@pytest.mark.parametrize("robot", ROBOTS)
async def test_robot_that_answers_each_mail_starts_no_loop(bed, model, office, robot):
    numbers = count()

    def tell_of_every_mail(request):
        if "tool_result" in str(request["messages"][-1]):
            return say("Told.")
        return call("send_message", text=f"You have mail {next(numbers)}")

    model.script = tell_of_every_mail
    async with ImapServer() as imap:
        office.on_mail = lambda raw: imap.deliver(ROBOTS[robot](raw, next(numbers)))
        agent = make_agent(channels=[office.channel()], sources=[mailbox(imap)])
        await start(bed, agent)
        await until(lambda: imap.looks)
        imap.deliver(mail())

        async def is_over():
            delivered, looks = len(imap.mails), imap.looks
            await until(lambda: imap.looks > looks + 2)
            await bed.settle()
            return len(imap.mails) == delivered

        await until(is_over)
        await bed.stop()
    expected = agent.attention.daily if robot == "unmarked" else 1
    assert office.recipients == ["ada@example.com"] * expected
