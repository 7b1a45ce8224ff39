"""A wake reads the stream from the last event that is known to be claimed, if it reads at all."""

import random
from types import SimpleNamespace

import pytest
from damage import Listener, tell
from support import keys_of, until

from reveil.broker.inboxes.inbox import claim
from reveil.broker.servers.nats import Nats, Position


async def floor_after_claim(bed, *sequences, micros=1000):
    """Claim a new user's inbox with these deliveries, and return where its reads start."""
    burst = [SimpleNamespace(position=Position(sequence, micros)) for sequence in sequences]
    keys = keys_of(bed, f"user-{sequences[-1]}-{micros}")
    return (await claim(bed.client.broker, keys, burst, "token", "")).floor


async def set_in_shards(bed, **fields):
    broker = bed.client.broker
    for shard in broker.keys.shards:
        for field, value in fields.items():
            await broker.redis.call("HSET", shard.state, field, value)


@pytest.mark.parametrize("seed", range(5))
async def test_reads_start_just_before_the_first_unclaimed_event(bed, seed):
    await bed.start(Listener().agent, roles=["dispatcher"])
    chance, unclaimed = random.Random(seed), list(range(1, 81))
    while unclaimed:
        first = unclaimed[0]
        burst = sorted(chance.sample(unclaimed[:6], min(len(unclaimed), chance.randint(1, 3))))
        assert await floor_after_claim(bed, *burst) == first - 1
        unclaimed = [sequence for sequence in unclaimed if sequence not in burst]
    assert not await bed.client.broker.redis.call("EXISTS", bed.client.broker.keys.claimed[1])


async def test_ack_floor_passes_an_event_that_is_never_claimed(bed):
    await bed.start(Listener().agent, roles=["dispatcher"])
    assert [await floor_after_claim(bed, sequence) for sequence in (1, 3, 4)] == [0, 1, 1]
    await set_in_shards(bed, floor=3)
    assert [await floor_after_claim(bed, sequence) for sequence in (5, 6)] == [3, 5]


async def test_claims_from_before_a_rewind_count_for_nothing(bed):
    await bed.start(Listener().agent, roles=["dispatcher"])
    await floor_after_claim(bed, 1, 2, 4)
    await set_in_shards(bed, rewound=1000)
    assert await floor_after_claim(bed, 3, micros=2000) == 0
    await floor_after_claim(bed, 1, micros=999)  # a paused worker's
    assert await floor_after_claim(bed, 2, micros=2000) == 0
    assert await floor_after_claim(bed, 1, micros=2000) == 0
    assert await floor_after_claim(bed, 5, micros=2000) == 3


async def test_late_claim_of_a_lost_event_hides_no_event_that_has_its_number(bed):
    """A power cut took event 1 from the stream, while its claim still waited for Redis."""
    ear = Listener()
    await bed.start(ear.agent)
    await floor_after_claim(bed, 1)
    await tell(bed, "ada", "a")
    await until(lambda: ear.heard)
    assert ear.heard == {"ada": ["a"]}


async def test_event_whose_predecessors_are_claimed_is_not_read_again(bed, monkeypatch):
    ear, subjects, read = Listener(), [], Nats.read

    async def noting(self, stream, sequence, subject=None):
        subjects.append(subject or "")
        return await read(self, stream, sequence, subject)

    monkeypatch.setattr(Nats, "read", noting)
    await bed.start(ear.agent)
    for user, word in (("ada", "a"), ("bob", "b"), ("ada", "c")):
        await tell(bed, user, word)
        await bed.settle()
    assert ear.heard == {"ada": ["a", "c"], "bob": ["b"]}
    assert not [subject for subject in subjects if ".inbox." in subject]
