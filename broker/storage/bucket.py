"""The object store on S3, at <prefix>/<namespace>/<agent>/<kept or archive>/<user's hash>/<id>."""

import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qsl, unquote

from reveil.broker.servers.redis import Redis
from reveil.broker.servers.retries import Outage
from reveil.broker.servers.urls import split_url
from reveil.config.errors import ConfigError
from reveil.config.extras import require_extra
from reveil.config.names import new_id
from reveil.config.seams import ObjectStore
from reveil.config.settings import Settings

if TYPE_CHECKING:
    from obstore.store import S3Store

T = TypeVar("T")

_VARIABLE = "REVEIL_OBJECT_STORE_URL"
_REF = re.compile(r"(kept|archive)-([0-9a-f]{21})")
_PAGE = 1000
_WEB = ("https", "http")


class Bucket:
    """A namespace's part of a bucket. Calls wait out an outage as those to NATS and Redis do.

    Args:
        recorded: Where the namespace's objects have gone so far, if to a bucket.
    """

    def __init__(self, settings: Settings, recorded: str | None, patience: float | None) -> None:
        self._settings = settings
        self._recorded = recorded
        self._patience = patience

    @property
    def place(self) -> str:
        """The URL without its keys and options."""
        url = split_url(_VARIABLE, self._settings.object_store_url or "", "s3")
        return f"s3://{url.hostname}{url.path.rstrip('/')}"

    async def adopt(self, redis: Redis) -> None:
        """Note that objects go here, so that a process with other settings is refused."""
        _ = self._store
        await redis.call("SET", _place_key(self._settings), self.place)

    async def put(self, path: str, data: bytes) -> None:
        """Store an object."""
        await self._call(lambda store: store.put_async(path, data, use_multipart=False))

    async def get(self, path: str) -> bytes | None:
        """An object, or None if there is none."""

        async def fetch(store: "S3Store") -> bytes | None:
            try:
                return bytes(await (await store.get_async(path)).bytes_async())
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):  # a 404 too, but no word on the object
                    raise
                return None

        return await self._call(fetch)

    async def delete(self, paths: list[str]) -> None:
        """Remove objects, if they are there."""
        if paths:
            await self._call(lambda store: store.delete_async(paths))

    async def pages(self, folder: str) -> AsyncIterator[list[str]]:
        """The paths of the objects under a folder, in order."""
        after = None

        async def next_page(store: "S3Store") -> list[str]:
            async for page in store.list_async(folder, offset=after, chunk_size=_PAGE):
                return [each["path"] for each in page]
            return []

        while paths := await self._call(next_page):
            yield paths
            after = paths[-1]

    async def _call(self, call: Callable[["S3Store"], Awaitable[T]]) -> T:
        store = self._store
        from obstore.exceptions import BaseError

        outage = Outage("the object store", self._patience)
        while True:
            try:
                return await call(store)
            except (BaseError, OSError) as error:
                await outage.wait(OSError(_cause(error)))

    @cached_property
    def _store(self) -> "S3Store":
        """Made on first use: a client that only publishes needs neither the extra nor keys."""
        settings = self._settings
        if self._recorded and (not settings.object_store_url or self._recorded != self.place):
            raise ConfigError(
                f"this namespace keeps its objects in {self._recorded}; set {_VARIABLE} to that, "
                f'or copy them over and delete the Redis key "{_place_key(settings)}"'
            )
        require_extra("s3", "obstore", _VARIABLE)
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        url = split_url(_VARIABLE, settings.object_store_url or "", "s3")
        config: Any = dict(parse_qsl(url.query))
        if config.keys() - {"endpoint", "region"}:
            raise ConfigError(f"{_VARIABLE} takes only the options endpoint and region")
        if url.username:
            config["access_key_id"] = unquote(url.username)
            config["secret_access_key"] = unquote(url.password or "")
        client: Any = {}
        if "endpoint" in config:
            endpoint = split_url(f"the endpoint in {_VARIABLE}", config["endpoint"], *_WEB)
            client["allow_http"] = endpoint.scheme == "http"
        try:
            return S3Store(
                url.hostname,
                prefix=f"{url.path.strip('/')}/{settings.namespace}".lstrip("/"),
                config=config,
                client_options=client,
                retry_config={"max_retries": 0, "retry_timeout": timedelta(seconds=1)},
            )
        except (BaseError, ValueError) as error:
            raise ConfigError(f"{_VARIABLE} is not valid: {_cause(error)}") from None


class BucketObjects:
    """References are "<kept or archive>-<id>", and an id starts with the time of its making.

    Args:
        earlier: The store of the objects from before the namespace had a bucket.
    """

    def __init__(self, bucket: Bucket, agent: str, earlier: ObjectStore) -> None:
        self._bucket = bucket
        self._agent = agent
        self._earlier = earlier

    async def put(self, user: str, data: bytes, *, keep: bool = False, label: str = "") -> str:
        kind, id = "kept" if keep else "archive", label or new_id(time.time_ns() // 1_000_000)
        await self._bucket.put(f"{self._folder(user, kind)}/{id}", data)
        return f"{kind}-{id}"

    async def get(self, user: str, ref: str) -> bytes | None:
        path = self._path(user, ref)
        return await (self._bucket.get(path) if path else self._earlier.get(user, ref))

    async def delete(self, user: str, ref: str) -> None:
        path = self._path(user, ref)
        await (self._bucket.delete([path]) if path else self._earlier.delete(user, ref))

    async def discard(self, user: str, label: str) -> None:
        await self.delete(user, f"kept-{label}")
        await self._earlier.discard(user, label)

    async def erase(self, user: str) -> None:
        for kind in ("kept", "archive"):
            async for paths in self._bucket.pages(self._folder(user, kind)):
                await self._bucket.delete(paths)
        await self._earlier.erase(user)

    async def expire(self, before: int) -> None:
        """Remove the objects that are not kept and were made before a time, in milliseconds."""
        oldest = f"{max(0, before):011x}"
        async for paths in self._bucket.pages(f"{self._agent}/archive"):
            await self._bucket.delete([path for path in paths if path.rpartition("/")[2] < oldest])

    def _path(self, user: str, ref: str) -> str | None:
        match = _REF.fullmatch(ref)  # the model writes references too
        return f"{self._folder(user, match[1])}/{match[2]}" if match else None

    def _folder(self, user: str, kind: str) -> str:
        # An id may hold slashes, and would show in the bucket's access logs.
        return f"{self._agent}/{kind}/{sha256(user.encode()).hexdigest()}"


async def find_bucket(redis: Redis, settings: Settings, patience: float | None) -> Bucket | None:
    """The namespace's bucket, if it has had one or is given one."""
    recorded = (await redis.call("GET", _place_key(settings)) or b"").decode()
    return Bucket(settings, recorded, patience) if recorded or settings.object_store_url else None


def _place_key(settings: Settings) -> str:
    return f"{settings.namespace}:bucket"


def _cause(error: Exception) -> str:
    """S3's own error document repeats the request's key id, signature and session token."""
    text = str(error)
    code = re.search(r"<Code>(\w+)</Code>", text)
    return code[1] if code else re.split(r"[\n<]", text)[0][:300]
