"""Every interleaving of the baton's rules for one inbox, and those rules against claim.lua.

Any delivery that is not acknowledged can come again at any time, which covers pauses and repeated
claims. A fenced worker does nothing more, so it leaves the model. Floors and rewinds are not in it.
"""

from types import SimpleNamespace
from typing import NamedTuple

import pytest
from support import keys_of, make_agent

from reveil.broker.inboxes import inbox
from reveil.broker.servers.nats import Position

EVENTS, POINTERS, WORKERS = 2, 2, 2


class Stored(NamedTuple):
    baton: int = 0
    high: int = 0
    cursor: int = 0
    aside: int = 0


class World(NamedTuple):
    stored: Stored = Stored()
    wake: bool = False
    last: int = 0
    events: int = 0
    last_event: int = 0
    unacked: frozenset = frozenset()
    workers: tuple = ()
    """Each has what it does next, its delivery, and the last sequence that it has looked up."""


def claim(stored, sequence):
    """What is stored after a claim, and whether the delivery is the baton."""
    is_news = sequence > (stored.high or stored.cursor)
    new = stored._replace(high=sequence) if is_news else stored
    if stored.baton:
        return new, stored.baton == sequence
    if not (is_news or stored.high) or sequence <= stored.aside:
        return new, False
    return new._replace(baton=sequence, aside=0), True


def doing(world, *task):
    return world._replace(workers=tuple(sorted((*world.workers, task))))


def fenced(world):
    return world._replace(workers=tuple(w for w in world.workers if w[0] not in ("hold", "yield")))


def published(world):
    return world._replace(last=world.last + 1, unacked=world.unacked | {world.last + 1})


def storing(world, **fields):
    return world._replace(stored=world.stored._replace(**fields))


def outside_steps(world):
    if world.events < EVENTS:
        yield published(world)._replace(events=world.events + 1, last_event=world.last + 1)
    if world.wake and world.last - world.events < POINTERS:
        yield published(world)._replace(wake=False)
    if len(world.workers) < WORKERS:
        yield from (doing(world, "claim", sequence, 0) for sequence in world.unacked)
    if (baton := world.stored.baton) in world.unacked:  # its message is deleted
        yield world._replace(unacked=world.unacked - {baton})
    elif baton:  # the timer role's rescue
        yield storing(fenced(world), baton=0)._replace(wake=True)


def worker_steps(world, task, sequence, last, flaw):
    """`world` is without this worker, as it stays if the worker dies."""
    yield world
    stored = world.stored
    if task == "claim":
        stored, holds = claim(stored, sequence)
        world = world._replace(stored=stored)
        yield (
            doing(fenced(world), "hold", sequence, 0) if holds else doing(world, "ack", sequence, 0)
        )
    elif task == "hold":
        if stored.cursor < stored.high:
            yield doing(storing(world, cursor=stored.cursor + 1), "hold", sequence, 0)
            yield doing(world, "yield", sequence, world.last + (flaw == "aside too far"))
        if stored.cursor >= (sequence if flaw == "early release" else stored.high):
            yield doing(storing(world, baton=0, high=0)._replace(wake=False), "ack", sequence, 0)
    elif task == "yield":
        world = storing(world, baton=0, aside=last)._replace(wake=flaw != "no wake")
        yield doing(world, "point", sequence, 0)
    elif task == "point":
        if world.last - world.events < POINTERS:
            yield doing(published(world), "ack", sequence, 0)
        yield doing(storing(world, aside=0), "claim", sequence, 0)  # the stream is full
    else:
        yield world._replace(unacked=world.unacked - {sequence})


def explore(flaw=None):
    seen, left = {World()}, [World()]
    while left:
        yield (world := left.pop())
        following = [*outside_steps(world)]
        for place, worker in enumerate(world.workers):
            others = world._replace(workers=world.workers[:place] + world.workers[place + 1 :])
            following += worker_steps(others, *worker, flaw)
        left += (fresh := set(following) - seen)
        seen |= fresh


def strands_an_event(world):
    is_at_rest = not (world.unacked or world.workers or world.wake or world.stored.baton)
    return is_at_rest and world.stored.cursor < world.last_event


async def test_no_interleaving_strands_an_event_and_the_script_claims_as_the_model_does(bed):
    claims = set()
    for world in explore():
        assert not strands_an_event(world), world
        claims |= {(world.stored, at) for task, at, _ in world.workers if task == "claim"}
    assert any(at <= stored.aside for stored, at in claims)
    assert any(at <= stored.high and claim(stored, at)[1] > stored.baton for stored, at in claims)

    broker, keys = (await bed.start(make_agent(), ["dispatcher"])).broker, keys_of(bed)
    for stored, at in claims:
        fields = {n: v if n == "aside" else f"{v}:{v}" for n, v in stored._asdict().items() if v}
        await broker.redis.call("DEL", keys.inbox)
        await broker.redis.call("HSET", keys.inbox, "claims", 0, *sum(fields.items(), ()))
        held = await inbox.claim(
            broker, keys, [SimpleNamespace(position=Position(at, at))], "w", ""
        )
        after = await broker.redis.call("HMGET", keys.inbox, *Stored._fields)
        found = Stored(*(int((value or b"0").split(b":")[0]) for value in after))
        assert (found, held is not None) == claim(stored, at), (stored, at)


@pytest.mark.parametrize("flaw", ["early release", "no wake", "aside too far"])
def test_a_small_change_to_the_rules_strands_one(flaw):
    assert any(map(strands_an_event, explore(flaw)))
