"""A NATS subject that exists already, as a source."""

import re
from contextlib import suppress
from typing import Any

from reveil.config.errors import ConfigError, InvalidInputError
from reveil.config.relay import Chooser, Relay, parse_json
from reveil.config.sources import Inlet, Source

_SUBJECT = re.compile(r"(([^\s.*>{}]+|\*)\.)*([^\s.*>{}]+|\*|>)")


class Subject(Source):
    """Each message on a subject of your own, as an untrusted event.

    A JetStream stream must hold the subject when the gateway starts, unless it is `lossy`.

    Args:
        subject: It may have wildcards, as in "orders.*.shipped".
        user: From the message's subject and body to None, a user's id or several. The body is
            decoded if it is JSON, and is text otherwise.
        thread: From the same two to a thread's name, or None for the main inbox.
        in_order: Keep the stream's order across gateways, by taking one message at a time. One
            for which `user` fails then holds up all the others.
        lossy: Do without a stream. Messages are then lost while no gateway is connected, and
            when `user` fails.
        name: The events' source. By default the subject's first part.
    """

    def __init__(
        self,
        subject: str,
        *,
        user: Chooser,
        thread: Chooser | None = None,
        in_order: bool = False,
        lossy: bool = False,
        name: str | None = None,
    ) -> None:
        if not _SUBJECT.fullmatch(subject or ""):
            raise ConfigError(f'{subject!r} is not a NATS subject, such as "orders.*.shipped"')
        self.subject, self.in_order, self.lossy = subject, in_order, lossy
        self.name = name or subject.partition(".")[0]
        self._relay = Relay(self.name, user, thread)

    async def take(self, inlet: Inlet, subject: str, raw: bytes, id: str) -> None:
        """Publish one message to those whom it concerns."""
        body: Any = raw.decode(errors="replace")
        with suppress(InvalidInputError):
            body = parse_json(raw)
        inboxes = await self._relay.choose(subject, body)
        await self._relay.publish(inlet, inboxes, id, {"subject": subject, "body": body})
