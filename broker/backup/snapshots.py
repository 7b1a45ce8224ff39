"""JetStream's snapshots, which keep each message's sequence and time as the cursors need."""

from collections.abc import Callable, Iterable
from typing import Any

from nats import errors
from nats.aio.msg import Msg

from reveil.broker.servers.nats import Nats, checked
from reveil.config.errors import UnavailableError

_CHUNK = 64 * 1024
_QUIET_SECONDS = 60
# The server unpacks the whole stream before it answers the last request.
_UNPACK_SECONDS = 3600


async def take_snapshot(nats: Nats, stream: str, write: Callable[[bytes], None]) -> dict[str, Any]:
    """Write a stream's chunks, without its consumers. Returns its `config` and `state`."""
    subscription = await nats.client.subscribe(nats.client.new_inbox())
    request = {"deliver_subject": subscription.subject, "no_consumers": True, "chunk_size": _CHUNK}
    try:
        reply = await nats.api(f"STREAM.SNAPSHOT.{stream}", request)
        count = 0
        while (chunk := await subscription.next_msg(_QUIET_SECONDS)).data:
            count += 1
            write(chunk.data)
            if not chunk.reply:  # newer servers want no acknowledgement of the last
                continue
            # The server numbers the chunks, and the client drops those it has no room for.
            if not chunk.reply.endswith(f".{count}"):
                raise _broken(stream, "a part was lost")
            await nats.tell(chunk.reply)
        if not _ended_well(chunk) or subscription.delivered != count + 1:
            raise _broken(stream, "the server ended it early")
    except errors.Error as error:
        raise _broken(stream, error) from None
    finally:
        if not nats.client.is_closed:
            await subscription.unsubscribe()
    return {"config": reply["config"], "state": reply["state"]}


async def restore_snapshot(
    nats: Nats, described: dict[str, Any], chunks: Iterable[bytes], replicas: int
) -> None:
    """Make a stream, which must not exist, from what `take_snapshot` gave."""
    # The placement names servers of the cluster that it came from.
    config = described["config"] | {"num_replicas": replicas, "placement": None}
    stream = config["name"]
    reply = await nats.api(f"STREAM.RESTORE.{stream}", described | {"config": config})
    subject = reply["deliver_subject"]
    try:
        # Never sent again, since the server would append a chunk twice.
        for chunk in chunks:
            if refusal := (await nats.client.request(subject, chunk, _QUIET_SECONDS)).data:
                raise _broken(stream, refusal.decode(errors="replace"))
        checked((await nats.client.request(subject, b"", _UNPACK_SECONDS)).data)
    except errors.Error as error:
        raise _broken(stream, error) from None


def _ended_well(last: Msg) -> bool:
    return (last.headers or {}).get("Status", "204") == "204"


def _broken(stream: str, cause: object) -> UnavailableError:
    return UnavailableError(f'the copy of the stream "{stream}" broke off ({cause}); try again')
