"""Servers whose data is gone when their owner is, however it ends: it may be a person's."""

import fcntl
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reveil.local.files import is_ours
from reveil.local.nats_server import NatsServer
from reveil.local.processes import ProcessId, kill_group
from reveil.local.redis_server import RedisServer
from reveil.local.servers import URLS_FILE, LocalServers

_PREFIX = "reveil-scratch-"
# The kernel closes the pipe of an owner that is killed, and only then does `read` fail.
_REAPER = 'read -r _ || exec "$0" -P -m reveil.local.scratch "$1"'


@contextmanager
def throwaway_servers() -> Iterator[LocalServers]:
    """NATS and Redis in a private temporary folder."""
    _remove_abandoned()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    reaper = subprocess.Popen(
        ["sh", "-c", _REAPER, sys.executable, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # or what kills the owner's group would kill it too
    )
    try:
        with LocalServers(folder, durable=False) as servers:
            yield servers
    finally:
        _remove(folder)
        reaper.communicate(b"\n")


def _remove_abandoned() -> None:
    """After a power cut there was no reaper either."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # Its owner takes the lock before it writes that file, and holds it to the end.
        if is_ours(folder) and (folder / URLS_FILE).exists():
            with suppress(OSError), (folder / "lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not _running(folder):
                    shutil.rmtree(folder)


def _running(folder: Path) -> list[ProcessId]:
    return [*filter(None, (kind(folder).running_process() for kind in (NatsServer, RedisServer)))]


def _remove(folder: Path) -> None:
    for server in _running(folder):
        kill_group(server.pid, server.exists)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _remove(Path(sys.argv[1]))
