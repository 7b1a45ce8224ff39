"""Logs on standard error: readable on a terminal, and one JSON object a line elsewhere."""

import sys
from typing import Any

import msgspec
import structlog


def configure_logs(level: str) -> None:
    """Set structlog up for a process that Reveil's command line owns."""
    common: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
    ]
    factory: Any
    if sys.stderr.isatty():
        factory = structlog.WriteLoggerFactory(sys.stderr)
        # A rich traceback would print local variables, and with them prompts and secrets.
        renderer = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        processors = [*common, structlog.processors.TimeStamper("%H:%M:%S", utc=False), renderer]
    else:
        factory = structlog.BytesLoggerFactory(sys.stderr.buffer)
        encode = msgspec.json.Encoder(enc_hook=str).encode
        processors = [
            *common,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            lambda _logger, _method, event: encode(event),
        ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=factory,
        cache_logger_on_first_use=True,
    )
