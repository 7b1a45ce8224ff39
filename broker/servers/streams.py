"""The streams and the consumer, made on start."""

import time
from typing import Any

import structlog

from reveil.broker.servers.nats import JetStreamError, Nats
from reveil.broker.servers.retries import Outage
from reveil.broker.subjects import Subjects
from reveil.config.errors import ConfigError
from reveil.config.settings import Settings

log = structlog.get_logger()

_SECOND = 1_000_000_000
_NO_PEERS = 10005
# JetStream cannot change these on a stream that exists, and each can lose events or keep them
# from being trimmed and erased.
_FIXED = {
    "storage": "file",
    "retention": "limits",
    "sealed": False,
    "deny_delete": False,
    "allow_msg_ttl": False,
    "persist_mode": "default",
}


def stream_names(names: Subjects) -> list[str]:
    """An agent's streams."""
    return [*_streams(names, 0)]


def replicas(nats: Nats, settings: Settings) -> int:
    """How many servers should hold each stream."""
    return settings.nats_replicas or (3 if nats.server.get("cluster") else 1)


async def ensure_streams(nats: Nats, names: Subjects, settings: Settings, *, update: bool) -> None:
    """Make the streams that are missing. With `update`, correct those that exist too."""
    deadline = time.monotonic() + settings.connect_seconds * update
    outage = Outage("NATS JetStream", None)
    for name, wanted in _streams(names, round(settings.retention_seconds * _SECOND)).items():
        while True:
            try:
                await _ensure(nats, name, wanted, settings, update=update)
                break
            except JetStreamError as error:
                if error.code == _NO_PEERS and time.monotonic() < deadline:
                    await outage.wait(error)  # a cluster's members start one after another
                    continue
                count = replicas(nats, settings)
                fix = f"; it needs {count} servers, or set REVEIL_NATS_REPLICAS" * (count > 1)
                raise ConfigError(f'cannot set up the stream "{name}". {error}{fix}') from None


def _streams(names: Subjects, retention: int) -> dict[str, dict[str, Any]]:
    streams = {
        # No age limit, and a full stream refuses: either default would remove unread events.
        names.inbox_stream: ([f"{names.root}.inbox.>", f"{names.root}.thread.*.>"], 0),
        names.outbox_stream: ([names.outbox(">"), names.sent(">"), names.runs(">")], retention),
        names.audit_stream: ([names.audit(">")], retention),
        names.kept_stream: ([names.objects(">", keep=True)], 0),
        names.archive_stream: ([names.objects(">", keep=False)], retention),
    }
    return {
        name: {
            "subjects": subjects,
            "max_age": max_age,
            "discard": "new",
            "duplicate_window": min(120 * _SECOND, max_age or 120 * _SECOND),
            "allow_rollup_hdrs": False,  # with it, one header of a publisher's purges the stream
        }
        for name, (subjects, max_age) in streams.items()
    }


async def _ensure(
    nats: Nats, name: str, wanted: dict[str, Any], settings: Settings, *, update: bool
) -> None:
    count = replicas(nats, settings)
    found = await _config(nats, f"STREAM.INFO.{name}")
    if found is None:
        new = {"name": name, "storage": "file", "num_replicas": count, **wanted}
        await _create(nats, f"STREAM.CREATE.{name}", new, f"STREAM.INFO.{name}")
        return
    for field, safe in _FIXED.items():
        if found.get(field, safe) != safe:
            raise ConfigError(
                f'the stream "{name}" has {field}={found[field]}, which is not safe for Reveil and '
                f"cannot be changed; remove the stream, or make it again with {field}={safe}"
            )
    config = found | wanted
    config["num_replicas"] = settings.nats_replicas or max(found["num_replicas"], count)
    if found.get("max_msgs_per_subject", 0) > 0:
        config["discard_new_per_subject"] = True  # or a user's oldest events make way
    if found.get("no_ack"):
        config["no_ack"] = False
    if update and config != found:
        await nats.api(f"STREAM.UPDATE.{name}", config)
        changed = sorted(field for field in config if config[field] != found.get(field))
        log.info("stream.updated", stream=name, changed=",".join(changed))


async def ensure_consumer(nats: Nats, names: Subjects, settings: Settings, start: int) -> None:
    """Make the one consumer that all agent workers share, delivering from `start` if it is new."""
    path = f"{names.inbox_stream}.{names.consumer}"
    wanted = {
        "durable_name": names.consumer,
        "ack_policy": "explicit",
        "ack_wait": round(settings.takeover_seconds * _SECOND),
        "max_deliver": -1,
        # Each run under way holds one delivery: the default of 1,000 would cap the whole fleet.
        "max_ack_pending": -1,
    }
    found = await _config(nats, f"CONSUMER.INFO.{path}")
    new = {"deliver_policy": "by_start_sequence", "opt_start_seq": start, "max_waiting": 10_000}
    if (config := (found or new) | wanted) != found:
        request = {"stream_name": names.inbox_stream, "config": config}
        await _create(nats, f"CONSUMER.DURABLE.CREATE.{path}", request, f"CONSUMER.INFO.{path}")


async def _create(nats: Nats, call: str, request: dict[str, Any], look: str) -> None:
    try:
        await nats.api(call, request)
    except JetStreamError:
        if await _config(nats, look) is None:  # else another process won
            raise


async def _config(nats: Nats, call: str) -> dict[str, Any] | None:
    try:
        config: dict[str, Any] = (await nats.api(call))["config"]
    except JetStreamError as error:
        if error.not_found:
            return None
        raise
    return config
