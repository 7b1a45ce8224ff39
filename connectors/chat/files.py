"""The files that come with a person's message."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

import structlog

from reveil.config.errors import ReveilError
from reveil.config.events import Attachment
from reveil.config.limits import MAX_ATTACHMENT_BYTES
from reveil.config.sources import Inlet

log = structlog.get_logger()

# For all of a message's files. A webhook has 20 s, and a poller holds up everyone meanwhile.
_SECONDS = 12
_LONGEST_NAME = 120


class File(NamedTuple):
    """A file at the service, which `handle` names there."""

    handle: str
    name: str
    media_type: str
    size: int


async def attach(
    files: Sequence[File], download: Callable[[File], Awaitable[bytes]], user: str, inlet: Inlet
) -> list[Attachment]:
    """A file that cannot be had is an empty attachment, so that the agent can say so."""
    attachments, deadline = [], asyncio.get_running_loop().time() + _SECONDS
    for file in files:
        name, data = file.name[-_LONGEST_NAME:], b""
        if file.media_type.startswith(("audio/", "video/")):
            name += " (sound and video are not read)"
        elif file.size > MAX_ATTACHMENT_BYTES:
            name += " (too large)"
        else:
            try:
                async with asyncio.timeout_at(deadline):
                    data = await download(file)
            except (ReveilError, TimeoutError) as error:
                cause = str(error) or "it took too long"
                log.warning("file.not_fetched", user=user, cause=cause)
                name += f" ({cause[:100]})"
        attachments.append(Attachment(name=name, ref=await inlet.store(user, data) if data else ""))
    return attachments
