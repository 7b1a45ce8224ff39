"""A worker that still has a session reads only what is new, and never goes on from a stale one."""

import random

from support import keys_of, make_agent, whole

from reveil.actors.agent import recent, session
from reveil.testing import FunctionModel, say


class Noting:
    def __init__(self):
        self.prompts = []
        self.agent = make_agent(model=FunctionModel(self._reply))

    def _reply(self, request):
        self.prompts.append(whole(request))
        return say("ok")


async def tell(bed, *words, user="ada"):
    for word in words:
        await bed.client.send(user, word)
        await bed.settle()


def note_decoding(monkeypatch):
    sizes, decode = [], session.decode_journal
    monkeypatch.setattr(session, "decode_journal", lambda j: sizes.append(len(j)) or decode(j))
    return sizes


async def test_next_wake_decodes_nothing_again(bed, monkeypatch):
    sizes, model = note_decoding(monkeypatch), Noting()
    await bed.start(model.agent)
    await tell(bed, "apple", "banana", "cherry")
    assert not any(sizes)
    assert all(model.prompts[-1].count(word) == 1 for word in ("apple", "banana", "cherry"))


async def test_what_does_not_fit_is_read_again(bed, monkeypatch):
    sizes = note_decoding(monkeypatch)
    monkeypatch.setattr(recent, "_MOST_BYTES", 100)
    await bed.start(Noting().agent)
    await tell(bed, "apple", "banana")
    assert any(sizes)


async def test_workers_that_take_turns_each_see_the_whole_session(bed):
    model, chance = Noting(), random.Random(7)
    for _ in range(3):
        await bed.start(model.agent)
    said = {"ada": [], "bob": []}
    for n in range(30):
        said[user := chance.choice([*said])].append(f"word{n}!")
        await tell(bed, said[user][-1], user=user)
        prompt = model.prompts[-1]
        assert prompt.count("word") == len(said[user])
        assert sorted(said[user], key=prompt.index) == said[user]


async def test_session_that_redis_has_otherwise_is_read_again(bed):
    """As after a failover, when another worker has done the forgotten run a second time."""
    model = Noting()
    await bed.start(model.agent)
    await tell(bed, "apple")
    redis, key = bed.client.broker.redis, keys_of(bed).journal
    *lines, last = (await redis.call("GET", key)).replace(b"apple", b"melon").splitlines(True)
    await redis.call("SET", key, b"".join(lines) + last.replace(b'"run":"1', b'"run":"2'))
    await tell(bed, "banana")
    assert "melon" in model.prompts[-1]
    assert "apple" not in model.prompts[-1]


async def test_erased_session_is_not_used_again(bed):
    model = Noting()
    await bed.start(model.agent)
    await tell(bed, "apple")
    await bed.client.privacy.erase("ada")
    await tell(bed, "banana")
    assert "apple" not in model.prompts[-1]
