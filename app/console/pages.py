"""Serving the console's files. They hold no data, so they need no token."""

from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib.resources import files
from importlib.resources.abc import Traversable

from reveil.actors.gateway.asgi import RefusedError, Scope, headers_of
from reveil.config.sources import HookResponse

PATH = "/console"

_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
    "txt": "text/plain",
}
# With Trusted Types and no policy, the browser refuses to read any string as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def is_console(path: str) -> bool:
    """Whether a path below the place of mounting is the console's."""
    return path == PATH or path.startswith(f"{PATH}/")


def answer(path: str, scope: Scope) -> HookResponse:
    """One of the files."""
    if scope["method"] not in ("GET", "HEAD"):
        return RefusedError(405, "the console's files can only be read", {"allow": "GET"}).response
    name = path.removeprefix(PATH).strip("/")
    # The page's links are relative, so that it works wherever the gateway is mounted.
    if not name and (scope.get("raw_path") or b"").partition(b"?")[0].endswith(b"/"):
        return HookResponse(b"", "text/plain", 308, {"location": f"..{PATH}"})
    if (file := _files().get(name or "index.html")) is None:
        return RefusedError(404, "the console has no such file").response
    if headers_of(scope).get("if-none-match") == file.headers["etag"]:
        return HookResponse(b"", file.content_type, 304, file.headers)
    return file


@cache
def _files() -> dict[str, HookResponse]:
    return dict(_below(files(__package__) / "static", ""))


def _below(folder: Traversable, prefix: str) -> Iterator[tuple[str, HookResponse]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _below(entry, f"{prefix}{entry.name}/")
        elif kind := _TYPES.get(entry.name.rpartition(".")[2]):
            body = entry.read_bytes()
            headers = _HEADERS | {"etag": f'"{sha256(body).hexdigest()[:16]}"'}
            yield prefix + entry.name, HookResponse(body, f"{kind}; charset=utf-8", 200, headers)
