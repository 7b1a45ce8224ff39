"""Redis Cluster and replicas."""

import asyncio
import os
import signal

import pytest
from clusters import Address, SharedRedis, redis_cluster, redis_pair, running
from support import in_turn, keys_of, make_agent, texts, until, write

from reveil import ConfigError, Settings
from reveil.backup import back_up
from reveil.broker.change import Change
from reveil.broker.servers import scripts
from reveil.broker.servers.cluster import slot_of
from reveil.broker.servers.redis import connect_redis
from reveil.doctor import diagnose
from reveil.testing import Testbed, call, last_text, result_text, say, tool_results

USERS = [f"user{n}" for n in range(12)]


def bed_on(servers, url, **settings):
    return Testbed(servers, redis_url=url, takeover_seconds=2, **settings)


def paying_agent(paid):
    agent = make_agent(max_batch=1)

    @agent.tool(tier="write")
    async def pay(what: str) -> str:
        """Pay."""
        paid.append(what)
        return what

    return agent


def pay_then_say(request):
    if results := tool_results(request):
        return say(result_text(results[0]))
    text = last_text(request).splitlines()[-1]
    return call("pay", what=text) if text.startswith("pay") else say(text)


def push(redis, key, value):
    return redis.run(scripts.TRANSACT, key, [], [("RPUSH", key, value)])


async def test_cluster_carries_on_through_a_failover(reveil_servers, model, tmp_path):
    model.script, paid = pay_then_say, []
    async with redis_cluster(tmp_path) as nodes, bed_on(reveil_servers, nodes[0].url) as bed:
        await bed.start(paying_agent(paid))
        for user in USERS:
            await write(bed, user, f"pay {user} before")
        await bed.settle()
        assert all(node.do("DBSIZE") > 5 for node in nodes)
        found = {each.check: each.text for each in await diagnose(bed.settings, model=False)}
        assert "a cluster of 3 primaries" in found["redis version"]
        await bed.stop()
        backed_up = await back_up(tmp_path / "backup", settings=bed.settings)
        assert backed_up.keys > max(node.do("DBSIZE") for node in nodes)
        await bed.start(paying_agent(paid))

        nodes[0].kill()  # the only node that the URL names
        for user in USERS:
            await write(bed, user, f"pay {user} during")
        await until(lambda: len(paid) >= 2 * len(USERS), 60)

        assert nodes[3].replication["role"] == "master"
        for user in USERS:
            assert await texts(bed, user) == [f"pay {user} before", f"pay {user} during"]
        assert len(paid) == 2 * len(USERS)


async def test_calls_to_a_migrating_slot_wait_whole_and_keep_their_order(tmp_path):
    first, second = "{b}:first", "{b}:second"
    slot = slot_of(first)
    async with redis_cluster(tmp_path) as nodes:
        source, target = nodes[0], nodes[1]
        ids = [node.do("CLUSTER", "MYID") for node in nodes]

        def migrate(key):
            source.do("MIGRATE", "127.0.0.1", target.port, key, 0, 5000, "AUTH", "shared-secret")

        async with connect_redis(source.url, Settings(), None) as redis:

            def push_both(n):
                return redis.transact(Change([("RPUSH", first, n), ("RPUSH", second, n)]))

            await push_both(0)
            target.do("CLUSTER", "SETSLOT", slot, "IMPORTING", ids[0])
            source.do("CLUSTER", "SETSLOT", slot, "MIGRATING", ids[1])
            migrate(second)
            calls = [asyncio.create_task(push_both(n)) for n in range(1, 4)]
            await asyncio.sleep(0)
            assert await push(redis, "{f}:beside", 1)  # another slot of the same node
            assert slot_of("{f}") <= 5460 and source.do("LRANGE", first, 0, -1) == ["0"]

            migrate(first)
            for node in (target, source, nodes[2]):
                node.do("CLUSTER", "SETSLOT", slot, "NODE", ids[1])
            await asyncio.gather(*calls, push_both(4))
        assert target.do("LRANGE", first, 0, -1) == target.do("LRANGE", second, 0, -1) == [*"01234"]


@pytest.mark.parametrize("old_primary", ["dies", "becomes a replica"])
async def test_replica_is_promoted_behind_one_address(reveil_servers, model, tmp_path, old_primary):
    model.script, paid = pay_then_say, []
    async with redis_pair(tmp_path) as (primary, replica), Address(primary.port) as address:
        url = primary.url.replace(str(primary.port), str(address.port))
        async with bed_on(reveil_servers, url) as bed:
            await bed.start(paying_agent(paid))
            await write(bed, "ada", "pay before")
            await bed.settle()
            written = primary.replication["master_repl_offset"]
            await until(lambda: replica.replication["master_repl_offset"] >= written)

            replica.do("REPLICAOF", "NO", "ONE")
            if old_primary == "dies":
                primary.kill()
            else:
                primary.do("REPLICAOF", "127.0.0.1", replica.port)
            address.point(replica.port, hang_up=False)
            await write(bed, "ada", "pay after")
            await until(lambda: len(paid) == 2)

            assert await texts(bed) == paid == ["pay before", "pay after"]


async def test_write_call_waits_for_the_replica_while_others_go_on(
    reveil_servers, model, tmp_path, logs
):
    model.script, paid = pay_then_say, []
    async with (
        redis_pair(tmp_path) as (primary, replica),
        bed_on(reveil_servers, primary.url) as bed,
    ):
        await bed.start(paying_agent(paid))
        os.kill(replica.pid, signal.SIGSTOP)
        await write(bed, "ada", "pay rent")
        await until(lambda: paid or any("0 of 1 replicas" in str(event) for event in logs))
        assert (await bed.client.send("bob", "hello")).text == "hello"
        assert paid == []

        os.kill(replica.pid, signal.SIGCONT)
        assert await texts(bed) == paid == ["pay rent"]
        assert replica.do("EXISTS", keys_of(bed).journal)


async def test_replicated_call_that_writes_nothing_again_still_waits(tmp_path):
    async with (
        redis_pair(tmp_path) as (primary, replica),
        connect_redis(primary.url, Settings(takeover_seconds=1), None) as redis,
    ):
        os.kill(replica.pid, signal.SIGSTOP)
        once = [("", "GET", "mark")], [("SET", "mark", 1)]
        marked = redis.run(scripts.TRANSACT, "mark", *once, replicated=True)

        def waits():
            return primary.do("INFO", "commandstats").get("cmdstat_wait", {}).get("calls", 0)

        await until(waits)
        primary.do("CLIENT", "KILL", "TYPE", "NORMAL")
        before = waits()
        await until(lambda: marked.done() or waits() > before + 1)
        assert not marked.done()

        primary.do("CLIENT", "KILL", "TYPE", "REPLICA")  # as repl-timeout would
        await marked


async def test_calls_keep_their_order_when_the_server_lacks_a_script(tmp_path):
    with running(SharedRedis(tmp_path)) as (server,):
        async with connect_redis(server.url, Settings(), None) as redis:
            await asyncio.gather(push(redis, "list", "a"), redis.call("RPUSH", "list", "b"))
            assert server.do("LRANGE", "list", 0, -1) == ["a", "b"]

            server.do("SCRIPT", "FLUSH")
            early = redis.run(scripts.TRANSACT, "key", [], [("SET", "key", "early")])
            await asyncio.gather(early, redis.call("SET", "key", "late"))
            assert server.do("GET", "key") == "late"


@pytest.mark.parametrize(
    ("config", "fix"),
    [
        ("maxmemory-policy volatile-lru", "set `maxmemory-policy noeviction`"),
        ("appendonly no", "set `appendonly yes`"),
    ],
)
async def test_unsafe_redis_is_refused_without_config(reveil_servers, model, tmp_path, config, fix):
    with running(SharedRedis(tmp_path, f'{config}\nrename-command CONFIG ""')) as (server,):
        async with bed_on(reveil_servers, server.url) as bed:
            with pytest.raises(ConfigError, match=fix):
                await bed.start(make_agent())
        assert server.do("DBSIZE") == 0


async def test_redis_that_keeps_writes_another_way_can_be_allowed(reveil_servers, model, tmp_path):
    model.script = in_turn(say("Here."))
    with running(SharedRedis(tmp_path, "appendonly no")) as (server,):
        async with bed_on(reveil_servers, server.url, redis_without_aof=True) as bed:
            client = await bed.start(make_agent())
            assert (await client.send("ada", "There?")).text == "Here."
