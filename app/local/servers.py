"""The pair of servers in a project's `.reveil/` folder, and how other commands find them."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import msgspec

from reveil.config.errors import ConfigError
from reveil.local.files import is_ours, make_private, read_json, write_private, writing_in
from reveil.local.nats_server import NatsServer
from reveil.local.processes import stop_group
from reveil.local.redis_server import RedisServer

FOLDER = Path(".reveil")
URLS_FILE = "urls.json"


class LocalUrls(msgspec.Struct, frozen=True):
    """Where the local servers listen, with their passwords. None for one that does not run."""

    nats_url: str | None = None
    redis_url: str | None = None


class LocalServers:
    """Runs NATS, Redis or both in one private folder, for the length of a `with` block."""

    def __init__(
        self,
        folder: Path | str = FOLDER,
        *,
        nats: bool = True,
        redis: bool = True,
        durable: bool = True,
    ) -> None:
        self.folder = Path(folder).absolute()
        self.nats = NatsServer(self.folder, durable=durable) if nats else None
        self.redis = RedisServer(self.folder, durable=durable) if redis else None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        servers = [server for server in (self.nats, self.redis) if server]
        urls_file = self.folder / URLS_FILE
        with ExitStack() as cleanup, writing_in(self.folder):
            make_private(self.folder)
            self._lock(cleanup)
            urls_file.unlink(missing_ok=True)
            self._end_orphans()
            for server in servers:
                cleanup.callback(server.stop)
                server.launch()
            for server in servers:
                server.wait_ready()
            urls = LocalUrls(
                nats_url=self.nats.url if self.nats else None,
                redis_url=self.redis.url if self.redis else None,
            )
            cleanup.callback(urls_file.unlink, missing_ok=True)
            write_private(urls_file, msgspec.json.encode(urls))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _lock(self, cleanup: ExitStack) -> None:
        """The kernel drops the lock when its holder dies, so it is never stale."""
        lock = cleanup.enter_context((self.folder / "lock").open("ab"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(
                f"another process already runs the local servers in {self.folder}; "
                "stop it, or join them with `reveil run`"
            ) from None

    def _end_orphans(self) -> None:
        """With the lock in hand, a server that runs here has lost its owner."""
        for kind in (NatsServer, RedisServer):
            if orphan := kind(self.folder).running_process():
                stop_group(orphan.pid, orphan.exists)


def own_folders(start: Path | None = None) -> Iterator[Path]:
    """Each `.reveil/` of this OS user's, from `start` (the working directory) upwards."""
    start = (start or Path.cwd()).resolve()
    # Another OS user's folder, in /tmp for one, could lead our events to their servers.
    return filter(is_ours, (parent / FOLDER for parent in (start, *start.parents)))


def find_local(start: Path | None = None) -> LocalUrls | None:
    """The servers that run in `.reveil/` of `start` (the working directory) or of a parent."""
    for folder in own_folders(start):
        if not (urls := read_json(folder / URLS_FILE, LocalUrls)):
            continue
        running = LocalUrls(
            nats_url=urls.nats_url if NatsServer(folder).running_process() else None,
            redis_url=urls.redis_url if RedisServer(folder).running_process() else None,
        )
        if running.nats_url or running.redis_url:
            return running
    return None
