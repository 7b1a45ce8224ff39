"""The local servers, as real processes."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nats
import psutil
import pytest
import redis

from reveil.config.errors import ConfigError
from reveil.local import (
    LocalServers,
    LocalUrls,
    NatsServer,
    RedisServer,
    binaries,
    find_local,
    free_port,
)
from reveil.local.processes import ProcessId, kill_group

each_kind = pytest.mark.parametrize("kind", [NatsServer, RedisServer])

OWNER = """
import sys
from reveil.local import LocalServers
with LocalServers(sys.argv[1]) as servers:
    print(servers.nats.pid, servers.redis.pid, flush=True)
    sys.stdin.read()
"""


async def store(url: str) -> None:
    if url.startswith("redis"):
        with redis.Redis.from_url(url) as client:
            client.set("kept", "yes")
        return
    async with await nats.connect(url) as connection:
        await connection.jetstream().add_stream(name="kept", subjects=["kept"])
        await connection.jetstream().publish("kept", b"yes")


async def stored(url: str) -> bytes:
    if url.startswith("redis"):
        with redis.Redis.from_url(url) as client:
            return client.get("kept")
    async with await nats.connect(url) as connection:
        return (await connection.jetstream().get_msg("kept", 1)).data


def mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


def refusal(server) -> str:
    with pytest.raises(ConfigError) as caught, server:
        pass
    assert "\n" not in str(caught.value)
    return str(caught.value)


@contextmanager
def orphans_in(folder: Path) -> Iterator[list[ProcessId]]:
    command = [sys.executable, "-c", OWNER, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        orphans = [ProcessId.of(int(pid)) for pid in owner.stdout.readline().split()]
        owner.kill()
    try:
        assert [orphan.exists() for orphan in orphans] == [True, True]
        yield orphans
    finally:
        for orphan in orphans:
            kill_group(orphan.pid, orphan.exists)


@each_kind
async def test_a_killed_server_comes_back_with_its_url_and_data(kind, tmp_path):
    with kind(tmp_path / """Ada's "odd" $folder [1]""") as server:
        url, pid = server.url, server.pid
        await store(url)
        server.kill()
        assert not server.alive()
        server.start()
        assert server.pid != pid
        assert await stored(url) == b"yes"
    assert not psutil.pid_exists(server.pid)


@each_kind
def test_a_server_is_private_and_out_of_reach_of_ctrl_c(kind, tmp_path):
    with kind(tmp_path) as server:
        process = psutil.Process(server.pid)
        password = server.url.split(":")[2].split("@")[0]
        listening = [c.laddr for c in process.net_connections() if c.status == "LISTEN"]
        assert listening == [("127.0.0.1", server.port)]
        assert password not in " ".join(process.cmdline())
        files = [path for path in tmp_path.rglob("*") if path.is_file()]
        assert {mode(path) for path in files if password.encode() in path.read_bytes()} == {0o600}
        assert os.getpgid(server.pid) == server.pid


async def test_both_servers_refuse_a_client_without_the_password(tmp_path):
    with LocalServers(tmp_path) as servers:
        with pytest.raises(redis.AuthenticationError):
            redis.Redis.from_url(f"redis://127.0.0.1:{servers.redis.port}").ping()
        with pytest.raises(nats.errors.Error, match="Authorization"):
            await nats.connect(f"nats://127.0.0.1:{servers.nats.port}", allow_reconnect=False)


@pytest.mark.parametrize(("durable", "sync"), [(True, "always"), (False, "everysec")])
def test_redis_keeps_every_write_and_takes_further_config(durable, sync, tmp_path):
    server = RedisServer(tmp_path, durable=durable, config="maxmemory 8000000")
    with server, redis.Redis.from_url(server.url, decode_responses=True) as client:
        wanted = {
            "appendonly": "yes",
            "appendfsync": sync,
            "maxmemory-policy": "noeviction",
            "save": "",
            "maxmemory": "8000000",
        }
        assert client.config_get(*wanted) == wanted


def test_start_waits_until_redis_has_loaded_its_data(tmp_path):
    slow = "key-load-delay 100\nloading-process-events-interval-bytes 1024"
    with RedisServer(tmp_path, config=slow) as server:
        with redis.Redis.from_url(server.url) as client:
            client.eval("for i = 1, 2500 do redis.call('SET', i, i) end", 0)
        server.kill()
        server.start()
        with redis.Redis.from_url(server.url) as client:
            assert client.dbsize() == 2500


async def test_a_jetstream_block_of_the_caller_leaves_the_data_in_the_folder(tmp_path):
    with NatsServer(tmp_path, config="jetstream { max_file_store: 64MB }") as server:
        await store(server.url)
    assert list(tmp_path.glob("nats/jetstream/*/streams/kept"))


def test_a_member_of_a_cluster_starts_before_its_peers(tmp_path):
    own, peer = free_port(), free_port()
    cluster = f'name: c, listen: "127.0.0.1:{own}", routes: ["nats://127.0.0.1:{peer}"]'
    with (
        socket.create_server(("127.0.0.1", peer)),
        NatsServer(tmp_path, config=f"server_name: one\ncluster {{ {cluster} }}") as server,
    ):
        assert server.alive()
        server.kill()


@each_kind
def test_a_paused_server_still_stops_gracefully(kind, tmp_path):
    with kind(tmp_path) as server:
        os.kill(server.pid, signal.SIGSTOP)
    assert not server.alive()
    assert "exit" in server.log.read_text().splitlines()[-1].lower()


@each_kind
def test_a_missing_or_old_server_says_how_to_install_it(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(binaries, "SYSTEM_FOLDERS", ())
    message = refusal(kind(tmp_path))
    assert "not installed" in message
    assert f"apt install {kind.name}-server" in message

    old = tmp_path / f"{kind.name}-server"
    old.write_text("#!/bin/sh\necho 'server v=2.8.4'\n")
    old.chmod(0o755)
    assert "version 2.8, which is too old" in refusal(kind(tmp_path))


def test_a_program_is_found_outside_path_and_behind_an_old_one(tmp_path, monkeypatch):
    real = binaries.find_binary("nats-server", oldest=(2, 9), formula="nats-server")
    old = tmp_path / "nats-server"
    old.write_text("#!/bin/sh\necho 'nats-server: v2.1.0'\n")
    old.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(binaries, "SYSTEM_FOLDERS", (str(real.path.parent),))
    assert binaries.find_binary("nats-server", oldest=(2, 9), formula="nats-server") == real


@each_kind
def test_a_failed_start_names_its_cause_in_one_line(kind, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is taken" in refusal(kind(tmp_path, port=port))

    (tmp_path / "file").touch()
    assert "cannot write in" in refusal(kind(tmp_path / "file" / "folder"))

    broken = kind(tmp_path, config="nonsense 1")
    message = refusal(broken)
    assert f"died at start: {broken.log.read_text().strip().splitlines()[-1]}" in message

    with kind(tmp_path) as first:
        assert f"(pid {first.pid}) already runs" in refusal(kind(tmp_path))


def test_the_folder_is_private_and_found_only_while_the_servers_run(tmp_path, monkeypatch):
    folder = tmp_path / ".reveil"
    folder.mkdir(mode=0o755)
    (below := tmp_path / "src" / "deep").mkdir(parents=True)
    monkeypatch.chdir(below)
    with LocalServers(folder) as servers:
        assert (mode(folder), mode(folder / "urls.json")) == (0o700, 0o600)
        assert (folder / ".gitignore").read_text() == "*\n"
        assert "another process already runs" in refusal(LocalServers(folder))
        assert find_local() == LocalUrls(servers.nats.url, servers.redis.url)
        servers.nats.kill()
        assert find_local() == LocalUrls(None, servers.redis.url)
    assert not servers.redis.alive()
    assert find_local() is None


def test_the_folder_of_another_os_user_is_neither_found_nor_used(tmp_path, monkeypatch):
    with LocalServers(tmp_path / ".reveil", nats=False) as servers:
        assert servers.nats is None
        assert find_local(tmp_path) == LocalUrls(None, servers.redis.url)
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert find_local(tmp_path) is None
        assert "another OS user" in refusal(LocalServers(tmp_path / ".reveil"))


def test_a_restart_keeps_each_url_whose_port_is_still_free(tmp_path):
    with LocalServers(tmp_path) as first:
        pass
    with socket.create_server(("127.0.0.1", first.nats.port)), LocalServers(tmp_path) as second:
        assert second.redis.url == first.redis.url
        assert second.nats.port != first.nats.port


def test_one_server_failing_leaves_neither_the_other_nor_the_lock(tmp_path):
    servers = LocalServers(tmp_path)
    servers.redis.config = "nonsense 1"
    assert "redis-server died at start" in refusal(servers)
    assert not servers.nats.alive()
    with LocalServers(tmp_path) as servers:
        assert servers.redis.alive()


async def test_the_next_start_recovers_from_the_owners_kill_9(tmp_path):
    with orphans_in(tmp_path / ".reveil") as orphans:
        urls = find_local(tmp_path)
        await store(urls.nats_url)
        await store(urls.redis_url)
        with LocalServers(tmp_path / ".reveil"):
            assert not any(orphan.exists() for orphan in orphans)
            assert find_local(tmp_path) == urls
            assert await stored(urls.nats_url) == await stored(urls.redis_url) == b"yes"


def test_a_process_that_reuses_the_pid_is_left_alone(tmp_path):
    with LocalServers(tmp_path, nats=False):
        pass
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, cwd=tmp_path / "redis", start_new_session=True
    ) as stranger:
        record = json.loads((tmp_path / "redis.json").read_text())
        record["process"]["pid"] = stranger.pid
        (tmp_path / "redis.json").write_text(json.dumps(record))
        with LocalServers(tmp_path, nats=False):
            assert stranger.poll() is None


def test_a_copy_of_the_folder_leaves_the_originals_servers_alone(tmp_path):
    with LocalServers(tmp_path / "original", nats=False) as original:
        shutil.copytree(tmp_path / "original", tmp_path / "copy")
        with LocalServers(tmp_path / "copy", nats=False):
            assert original.redis.alive()


def test_ports_that_are_chosen_before_any_is_used_differ():
    assert len({free_port() for _ in range(300)}) == 300
