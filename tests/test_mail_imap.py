"""A mailbox as a source. The real client talks to a mock server."""

import ssl
import sys
import time

import pytest
import trustme
from mocks.imap import ImapServer
from mocks.peers import mail, start_listening
from support import make_agent, until

from reveil import ConfigError
from reveil.sources import Mailbox


@pytest.fixture
async def imap():
    async with ImapServer() as server:
        yield server


def mailbox(server, **options):
    defaults = {"host": "127.0.0.1", "port": server.port, "tls": "none", "seconds": 0.02}
    login = {"username": "agent", "password": "hunter2", "user": lambda mail: "ada"}
    return Mailbox(**defaults | login | options)


async def subjects(bed, server, taken, count):
    """All that is taken, once there are so many and the mailbox has been looked at again."""
    await until(lambda: len(taken) >= count)
    looks = server.looks
    await until(lambda: server.looks > looks + 2)
    await bed.settle()
    return [event.data["subject"] for _, event in taken]


async def test_each_new_mail_is_one_event_and_stays_unread(bed, imap):
    imap.deliver(mail("old"))
    taken = await start_listening(bed, sources=[mailbox(imap)])
    await bed.start(make_agent(sources=[mailbox(imap)]), ["gateway"])
    assert await subjects(bed, imap, taken, 0) == []
    for number in range(25):
        imap.deliver(mail(str(number), Message_ID="<the-same@example.com>"))
    assert await subjects(bed, imap, taken, 25) == [str(number) for number in range(25)]
    assert {(user, type(event).__name__) for user, event in taken} == {("ada", "Event")}
    assert imap.downloads == 25
    assert not any(stored.seen for stored in imap.mails.values())


async def test_nothing_is_lost_or_repeated_through_a_hang_up_a_restart_and_new_uids(bed, imap):
    for age in (100, 10**6, 10**6):
        imap.deliver(mail("old"), arrived=time.time() - age)
    taken = await start_listening(bed, sources=[mailbox(imap)])
    await subjects(bed, imap, taken, 0)
    imap.hang_ups = 1
    imap.deliver(mail("first"))
    assert await subjects(bed, imap, taken, 1) == ["first"]
    await bed.stop()
    imap.deliver(mail("second"))
    del imap.mails[2], imap.mails[3]
    imap.renumber()
    taken = await start_listening(bed, sources=[mailbox(imap)])
    imap.deliver(mail("third"))
    assert await subjects(bed, imap, taken, 2) == ["second", "third"]


async def test_mail_for_which_the_function_fails_waits_and_holds_up_no_other(bed, imap):
    owners = {"known": "bob"}
    source = mailbox(imap, user=lambda mail: owners[mail["subject"]])
    taken = await start_listening(bed, sources=[source])
    await subjects(bed, imap, taken, 0)
    imap.deliver(mail("odd"))
    imap.deliver(mail("known"))
    assert await subjects(bed, imap, taken, 1) == ["known"]
    owners["odd"] = "ada"
    assert await subjects(bed, imap, taken, 2) == ["known", "odd"]


async def test_mail_that_the_server_withholds_waits_and_holds_up_no_other(bed, imap):
    taken = await start_listening(bed, sources=[mailbox(imap)])
    await subjects(bed, imap, taken, 0)
    imap.deliver(mail("odd"), damaged=True)
    imap.deliver(mail("sound"))
    assert await subjects(bed, imap, taken, 1) == ["sound"]
    imap.mails[1].damaged = False
    assert await subjects(bed, imap, taken, 2) == ["sound", "odd"]


async def test_server_that_cannot_check_a_login_is_soon_asked_again(bed, imap, logs):
    imap.is_unavailable = True
    await start_listening(bed, sources=[mailbox(imap)])
    await until(lambda: "cannot check a login" in str(logs))
    imap.is_unavailable = False
    assert await until(lambda: imap.looks)


@pytest.mark.parametrize("password", ["swordfish", "swordfishé"])
async def test_wrong_password_is_named_and_not_logged(bed, imap, logs, password):
    await start_listening(bed, sources=[mailbox(imap, password=password)])
    failed = await until(lambda: [event for event in logs if event["event"] == "poll.failed"])
    assert "refused the login" in failed[0]["cause"] and failed[0]["pause"] == 300
    assert "swordfish" not in str(logs)


async def test_password_goes_only_to_a_server_whose_certificate_is_trusted(bed, logs):
    authority, trusting = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    async with ImapServer(serving) as server:
        await start_listening(bed, sources=[mailbox(server, tls="implicit")])
        await until(lambda: "SSLCertVerificationError" in str(logs) or server.logins)
        await bed.stop()
        assert not server.logins
        await start_listening(bed, sources=[mailbox(server, tls="implicit", tls_context=trusting)])
        await until(lambda: server.looks)
        await bed.stop()


async def test_mailbox_that_cannot_work_does_not_start(imap, monkeypatch):
    for options in ({"password": None}, {"host": ""}, {"tls": True}, {"user": "ada"}):
        with pytest.raises(ConfigError, match=next(iter(options))):
            mailbox(imap, **options)
    monkeypatch.setitem(sys.modules, "imap_tools", None)
    with pytest.raises(ConfigError, match="--extra mail"):
        mailbox(imap)
