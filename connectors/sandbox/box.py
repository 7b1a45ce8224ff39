"""One sandbox, from the worker's side. Its files are in its own memory, and end with it."""

import asyncio
import ctypes
import os
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import IO, Literal

import msgspec
from msgspec import Struct

from reveil.config.errors import ToolError
from reveil.config.sandbox import Sandbox
from reveil.connectors.sandbox import bubblewrap, seccomp

_GRACE_SECONDS = 60


class SandboxError(ToolError):
    """The sandbox did not start, or broke down."""


class Ran(Struct, frozen=True):
    """How a program ended. `stopped` names the limit that ended it, if one did."""

    status: int = 0
    output: str = ""
    stopped: Literal["", "time", "memory", "files"] = ""

    @property
    def failed(self) -> bool:
        return bool(self.status or self.stopped)


class Box:
    """Asks the supervisor, one thing at a time. No archive is ever read on this side."""

    def __init__(
        self, sandbox: Sandbox, control: socket.socket, archive: IO[bytes], errors: IO[bytes]
    ) -> None:
        self._sandbox = sandbox
        self._control = control
        self._archive = archive
        self._errors = errors

    async def unpack(self, archive: bytes) -> Ran:
        """Add a tar archive's files to the workspace."""
        await asyncio.to_thread(_fill, self._archive, archive)
        return await self._ask(["unpack"])

    async def pack(self) -> tuple[Ran, bytes]:
        """The workspace as a tar archive; no bytes if it is empty."""
        ran = await self._ask(["pack"])
        return ran, b"" if ran.failed else await asyncio.to_thread(_contents, self._archive)

    async def run(self, script: str, seconds: float) -> Ran:
        """Run a bash script. No process outlasts it."""
        return await self._ask(["run", script, seconds, self._sandbox.output_bytes], seconds)

    async def interact(self, terminal: int, seconds: float) -> Ran:
        """Run a shell on the pseudo-terminal with which the box was opened."""
        return await self._ask(["interact", terminal, seconds], seconds)

    async def listen(self) -> socket.socket:
        """The socket to which the sandbox's `http_proxy` points."""
        _, files = await self._exchange(["listen"], 0)
        return socket.socket(fileno=files[0])

    async def _ask(self, request: list[object], seconds: float = 0) -> Ran:
        reply, _ = await self._exchange(request, seconds)
        return msgspec.json.decode(reply, type=Ran)

    async def _exchange(self, request: list[object], seconds: float) -> tuple[bytes, list[int]]:
        loop, reply, files = asyncio.get_running_loop(), b"", list[int]()
        with suppress(OSError):  # of which a timeout is one
            async with asyncio.timeout(seconds + _GRACE_SECONDS):
                await loop.sock_sendall(self._control, msgspec.json.encode(request) + b"\n")
                while True:
                    await _readable(self._control)
                    data, received, _, _ = socket.recv_fds(self._control, 1 << 20, 1)
                    reply, files = reply + data, files + received
                    if reply.endswith(b"\n"):
                        return reply, files
                    if not data:
                        break
        said = _contents(self._errors).decode(errors="replace").strip().rpartition("\n")[2]
        raise SandboxError(f"The sandbox broke down: {said[:300] or 'it did not answer'}")


@asynccontextmanager
async def open_box(sandbox: Sandbox, terminal: int | None = None) -> AsyncIterator[Box]:
    """Start an empty sandbox, without waiting for it. On leaving, all that is in it ends."""
    with ExitStack() as stack:

        def memory_file(data: bytes = b"") -> IO[bytes]:
            file = stack.enter_context(os.fdopen(_memfd(), "r+b", buffering=0))
            _fill(file, data)
            return file

        archive, errors = memory_file(), memory_file()
        files = {
            "archive": archive.fileno(),
            "seccomp": memory_file(seccomp.program()).fileno(),
            "passwd": memory_file(bubblewrap.PASSWD).fileno(),
            "hosts": memory_file(bubblewrap.HOSTS).fileno(),
        }
        control, inner = map(stack.enter_context, socket.socketpair())
        control.setblocking(False)
        # Not the event loop's own way to start a process, which copies the worker's page tables.
        process = subprocess.Popen(
            bubblewrap.command(sandbox, **files),
            stdin=inner.fileno(),
            stdout=inner.fileno(),
            stderr=errors,
            pass_fds=[*files.values(), *([terminal] if terminal else [])],
            env={},
            cwd="/",
            start_new_session=True,  # or a Ctrl-C meant for the worker would cut the command off
        )
        inner.close()
        try:
            yield Box(sandbox, control, archive, errors)
        finally:
            process.kill()
            await asyncio.to_thread(process.wait)


async def _readable(connection: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection)


def _memfd() -> int:
    """From the C library, since conda's Python is built without `os.memfd_create`."""
    close_on_exec = 1
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"sandbox", close_on_exec)
    if descriptor < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return descriptor


def _fill(file: IO[bytes], data: bytes) -> None:
    file.truncate(0)
    file.seek(0)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    file.seek(0)


def _contents(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
