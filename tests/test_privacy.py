"""Export shows all that is held about a user, and erase leaves none of it."""

import json
import re
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from unittest.mock import ANY, AsyncMock

import pytest
from gateways import caller, home
from support import Gate, claimed, make_agent, publish_raw, texts, until, write

from reveil import Alarm, Schedule
from reveil.broker.keys import AgentKeys, UserKeys
from reveil.broker.privacy import erasure, export, traces
from reveil.broker.secrets import credentials, invitations, sealing
from reveil.broker.servers.nats import Nats as Connection
from reveil.broker.servers.streams import stream_names
from reveil.broker.state import links, sources
from reveil.broker.storage import workspaces
from reveil.config.channel import Channel
from reveil.config.errors import GiveUpError, PostponeError, UnavailableError
from reveil.config.names import Address
from reveil.config.seams import Nats
from reveil.testing import call, last_text, say

ADA = "zelda[1]@example.com"
NEIGHBOUR = f"{ADA}.au"
WORD = "quokka"
MARKS = re.compile(rf"{re.escape(ADA)}(?!\.au)|{WORD}".encode())
_READ = {
    "string": ("GET",),
    "hash": ("HGETALL",),
    "set": ("SMEMBERS",),
    "list": ("LRANGE", 0, -1),
    "zset": ("ZRANGE", 0, -1),
}


async def places(bed):
    """Each Redis key and stream, the object store's among them, that has Ada's id or word."""
    broker, found = bed.client.broker, set()
    async for keys in broker.redis.scan(f"{bed.settings.namespace}:*"):
        for key in keys:
            command, *rest = _READ.get((await broker.redis.call("TYPE", key)).decode(), ("GET",))
            if MARKS.search(f"{key} {await broker.redis.call(command, key, *rest)}".encode()):
                found.add(key.split(":")[3])
    for stream in stream_names(broker.subjects):
        async for stored in traces.read(broker, stream, ">"):
            if MARKS.search(stored.subject.encode() + stored.hdrs + stored.data):
                found.add(f"stream {stream.rpartition('__')[2]}")
    return found


async def is_clean(bed):
    return not await places(bed)


def obey(request):
    """A message that ends in `!tool {…}` calls that tool."""
    order = re.search(r"!(\w+) (\{.*\})$", last_text(request).splitlines()[-1])
    if order:
        return call(order[1], **json.loads(order[2]))
    return say(f"{WORD} too" if WORD in last_text(request) else "ok")


async def order(bed, tool, thread="", **input):
    await write(bed, ADA, f"!{tool} {json.dumps(input)}", thread)
    await bed.settle()


class Pager(Channel):
    name = "pager"

    def __init__(self):
        self.error = GiveUpError("no such pager")

    async def send(self, message):
        raise self.error


@pytest.fixture
def agent(model):
    return clerk(model)


def clerk(model, gate=None, **options):
    model.script = obey
    agent = make_agent(approver="boss", **options)

    @agent.tool(tier="write")
    async def file(text: str) -> str:
        """File it."""
        return "filed"

    @agent.tool(tier="irreversible")
    async def pay(to: str) -> str:
        """Pay."""
        return "paid"

    @agent.tool(tier="read")
    async def slow() -> str:
        """Take long."""
        return await gate.hold(WORD * 50_000)  # so large that it goes to the object store

    return agent


async def plant(bed, model, gate):
    """Use everything that keeps something."""
    pager, schedule = Pager(), Schedule("0 8 * * *", "Brief.", name="brief")
    full = clerk(model, gate, channels=[Nats(), pager], schedules=[schedule], alarm=Alarm("boss"))
    client = await bed.start(full, roles=("agent", "timer", "dispatcher", "gateway"))
    broker = client.broker
    await client.publish(ADA, {"kind": "profile", "data": {"pet": WORD}})
    await links.link(broker, "telegram", f"{WORD}-42", await client.links.code(ADA), "42")
    await client.links.code(ADA)
    slot, keyring = credentials.Slot(broker, ADA, "github"), sealing.Keyring(sealing.new_key())
    record = await slot.write(credentials.Secret("hunter2"), keyring.public_key)
    await slot.lease(record, "proxy", 600)
    await invitations.invite(broker, "", invitations.Invitation(ADA, "calendar"))
    await sources.save(broker, "gmail", f"cursor {ADA}", "7", None)
    for text in (f"first {WORD}", WORD * 1000):
        await order(bed, "memory", command="create", path="/memories/pet.md", file_text=text)
    await order(bed, "file", "taxes", text=WORD)
    await order(bed, "set_timer", "taxes", note=WORD, in_seconds=3 * 86_400)
    await publish_raw(bed, f"inbox.{ADA}", f"not JSON, {WORD}".encode())
    await write(bed, ADA, WORD, source="pager")
    await bed.settle()
    await bed.set_time(await bed.now() + timedelta(days=2))  # the brief is late: an alarm
    await until(lambda: bed.messages("boss"))
    await order(bed, "pay", to=WORD)
    await order(bed, "ask_user", question=f"Which {WORD}?")
    pager.error = PostponeError("later", seconds=3600)
    await write(bed, ADA, f"{WORD} again", source="pager")
    lease = await workspaces.take(broker, ADA)
    saved = workspaces.Saved(await lease.upload(b"\xff" + WORD.encode()), lease.label)
    await broker.transact(await lease.replace(saved))
    await bed.settle()


async def test_export_shows_all_and_erase_during_a_run_leaves_nothing(bed, model, logs):
    await plant(bed, model, gate := Gate())
    client = bed.client
    [question] = await bed.requests(ADA)
    await write(bed, ADA, f"is it {question.request}?")
    await bed.settle()
    await client.send(NEIGHBOUR, "hello")
    await write(bed, ADA, "!slow {}")
    await gate.reached.wait()
    await write(bed, ADA, f"a {WORD} that waits")
    await claimed(bed)

    text = "".join([piece async for piece in client.privacy.export(ADA)])
    document = json.loads(text)
    filled = {name for name in export.SECTIONS if document[name]}
    assert filled >= export.SECTIONS.keys() - {"waiting", "in_transit", "rollout"}
    assert [each["text"] for each in document["memory"]] == [f"first {WORD}", WORD * 1000]
    assert len(document["sessions"]) > 2 and f"not JSON, {WORD}" in str(document["dead_letters"])
    assert document["credentials"] == [{"service": "github", "updated": ANY}]
    assert question.request.partition("-")[2] not in text and NEIGHBOUR not in text
    assert await places(bed) >= {
        *("user", "users", "held", "inbox", "journal", "threads", "thread-wakes", "due", "timers"),
        *("requests", "asking", "dead", "index", "versions", "outbox", "tries", "workspace"),
        *("links", "identities", "link-code", "source", "credentials", "refreshing", "invitation"),
        *(f"stream {name}" for name in ("inbox", "outbox", "audit", "kept", "archive")),
    }

    async with caller(bed) as http:
        assert (await http.get(f"{home(ADA)}/export")).json()["memory"] == document["memory"]
        assert (await http.delete(home(ADA))).status_code == 400
        assert (await http.delete(home(ADA), params={"confirm": ADA})).json()["actions"] == 1
    assert not await places(bed)
    gate.open.set()
    await until(lambda: any(each["event"] == "inbox.fenced_out" for each in logs))
    await until(lambda: is_clean(bed))
    await bed.advance(days=1, hours=1)
    assert not await places(bed)
    assert (await client.send(NEIGHBOUR, "again")).text == "ok"
    progress = await client.broker.progress()
    await until(lambda: has_floor(bed, progress.delivered))


async def has_floor(bed, sequence):
    return (await bed.client.broker.progress()).floor >= sequence


async def test_waiting_events_of_others_survive_an_erase_that_is_cut_off(bed, agent, monkeypatch):
    await bed.start(agent)
    await order(bed, "file", text=WORD)
    await bed.stop()
    others = [NEIGHBOUR, "example.com", "com"]
    for user in others:
        await write(bed, ADA, WORD, "new")
        await write(bed, user, "one")
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(traces, "remove", AsyncMock(side_effect=UnavailableError("cut off")))
        await bed.client.privacy.erase(ADA)
    await write(bed, ADA, f"{WORD} meanwhile")
    await bed.start(agent)
    for user in others:
        assert await texts(bed, user) == ["ok"]
    assert not await places(bed) - {"stream inbox", "stream outbox", "stream audit"}
    await bed.client.privacy.erase(ADA)
    assert not await places(bed)


async def test_later_event_begins_a_new_user_whom_the_old_run_cannot_touch(bed, agent, model, logs):
    old, new = Gate(), Gate()
    gates = iter([old, new])

    @agent.tool(tier="write")
    async def wait() -> str:
        """Wait."""
        return await next(gates).hold("done")

    await bed.start(agent)
    await write(bed, ADA, f"{WORD} !wait {{}}")
    await old.reached.wait()
    await bed.client.privacy.erase(ADA)
    await write(bed, ADA, "!wait {}")  # the same worker, claim and step as the erased run's
    await until(new.reached.is_set)
    old.open.set()
    await until(lambda: any(each["event"] == "inbox.fenced_out" for each in logs))
    new.open.set()
    assert await texts(bed, ADA) == ["ok"]
    assert WORD not in "".join([piece async for piece in bed.client.privacy.export(ADA)])


@pytest.mark.parametrize("subject", ["inbox", "outbox", "audit", "inbox.boss"])
async def test_publish_that_was_paused_brings_nothing_back(bed, agent, monkeypatch, subject):
    """A timer's pointer, a send and a relay each go out only after the erasure has ended."""
    await bed.start(agent)
    await order(bed, "set_timer", note=WORD, in_seconds=60)
    gate, publish, sent = Gate(), Connection.publish, []

    async def paused(self, to, body, **options):
        if f".{subject}" not in to or (subject == "inbox" and b'"due"' not in body):
            return await publish(self, to, body, **options)
        await gate.hold()
        sent.append(await publish(self, to, body, **options))
        return sent[-1]

    monkeypatch.setattr(Connection, "publish", paused)
    if subject == "inbox":
        await bed.set_time(await bed.now() + timedelta(minutes=2))
    else:
        tool, field = ("pay", "to") if subject == "inbox.boss" else ("file", "text")
        await write(bed, ADA, f"!{tool} {json.dumps({field: WORD})}")
    await gate.reached.wait()
    await bed.client.privacy.erase(ADA)
    gate.open.set()
    await until(lambda: sent)
    await until(lambda: is_clean(bed))
    await bed.settle()
    assert not await places(bed)


async def test_commands(bed, agent, reveil):
    await bed.start(agent)
    await bed.client.send(ADA, f"{WORD} \x9b")
    assert json.loads(await reveil("export", ADA))["events"][0]["body"]["text"] == f"{WORD} \x9b"
    assert "--yes" in await reveil("erase", ADA, fails=True)
    assert "subject" in await reveil("erase > --yes", fails=True)
    assert await places(bed)
    assert "erased: keys" in await reveil("erase --yes", ADA)
    assert not await places(bed)
    assert "no records" in await reveil("erase --yes", ADA)
    assert not json.loads(await reveil("export", ADA))["known"]


def test_no_key_is_forgotten():
    """If this fails, have erasure.py and export.py deal with the new key."""
    keys = AgentKeys("n", "a")
    shard, own = keys.shards[0], keys.of(Address("ada", "thread"))
    exported = {name for _, names in export.SECTIONS.values() for name in names}
    assert set(UserKeys.names()) == exported | set(export.LEFT_OUT)
    assert own.of_inbox() == [own.inbox, own.pending, own.journal]
    assert len({*own.of_inbox(), *own.of_user()}) == len(UserKeys.names())

    def others(holder):
        return {name for name in dir(holder) if not name.startswith("_")}

    by_hand = {"outbox", "due", "tries", "inboxes", "links", "link_code", "link_codes"}
    by_hand |= {"identities", "place_pace", "source", "invitation", "refreshing"}
    name_no_user = {"clock", "state", "alarms", "counts", "spend", "erased", "declaration"}
    name_no_user |= {"newest", "limits", "prefixes", "deployed", "sources", "turn", "pace"}
    name_no_user |= {
        "claimed",
        "model_pace",
        "figured",
        "figures",
        "fund",
        "hold",
        "holds",
        "proxy",
        "minter",
        "revoked",
    }
    name_no_user |= {"applied", "manifests", "workers", "shadows"}
    not_keys = {"number", "base", "indexes", "shards", "of", "of_user", "of_inbox", "names"}
    not_keys |= {*UserKeys.__slots__, "any_credentials"}
    indexes = {name for name in others(shard) if getattr(shard, name) in shard.indexes()}
    found = (others(shard) - indexes) | others(keys) | (others(own) - set(UserKeys.names()))
    assert not found - by_hand - name_no_user - not_keys


def test_no_due_queue_is_forgotten():
    queues = set()
    root = Path(erasure.__file__).parent.parent
    for file in root.rglob("*.py"):
        module = ".".join(file.relative_to(root).with_suffix("").parts)
        for name in re.findall(r"(?:\.due\(|due\.put\([\w.]+, )([A-Z_]+)\b", file.read_text()):
            queues.add(getattr(import_module(f"reveil.broker.{module}"), name))
    assert queues == set(erasure.QUEUES)
