"""What a call does while its server is away."""

import asyncio
import random
import time

import structlog

from reveil.config.errors import ConfigError, UnavailableError
from reveil.config.settings import Settings

log = structlog.get_logger()


class Outage:
    """One call's run of failures. A role waits for ever; a client gives up after its patience."""

    def __init__(self, server: str, patience: float | None) -> None:
        self._server = server
        self._deadline = None if patience is None else time.monotonic() + patience
        self._tries = 0

    async def wait(self, error: BaseException) -> None:
        """Pause before the next try, or raise if patience has run out."""
        cause = str(error) or type(error).__name__
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise UnavailableError(f"{self._server} is not answering: {cause}") from error
        self._tries += 1
        if self._tries.bit_count() == 1 and self._tries > 1:
            log.warning("server.unavailable", server=self._server, cause=cause, tries=self._tries)
        await asyncio.sleep(backoff(self._tries, first=0.02, most=0.5))


class FirstContact:
    """Tries to connect. A role may start before its servers do; a client has someone waiting."""

    def __init__(self, server: str, settings: Settings, patience: float | None) -> None:
        self._server = server
        self._deadline = time.monotonic() + (settings.connect_seconds if patience is None else 0)
        self._outage = Outage(server, None)

    async def failed(self, error: BaseException, *, for_good: bool) -> None:
        """Pause before the next try, or raise if time is up or no further try can help."""
        cause, prefix = str(error) or "no answer", f"REVEIL_{self._server.upper()}"
        # The clients wrap the ssl module's errors, and keep only their text.
        if tls := "[SSL" in cause and "EOF" not in cause:
            prefix = f"{prefix}_CA, {prefix}_CERT and {prefix}"
        if for_good or tls or time.monotonic() >= self._deadline:
            raise ConfigError(f"cannot use {self._server} ({cause}); check {prefix}_URL") from None
        await self._outage.wait(error)


def backoff(tries: int, *, first: float, most: float) -> float:
    """Seconds to wait after some failures in a row, spread so that the waiting do not bunch."""
    return min(most, first * 2.0 ** min(tries - 1, 30)) * random.uniform(0.8, 1)
