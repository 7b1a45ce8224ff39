"""What a user's own token may call, under /v1/users/{user}. The operator's may too."""

from typing import Annotated, Any

from litestar import delete, get, patch, post
from litestar.params import FromQuery, JSONBody, QueryParameter
from msgspec import Struct

from reveil.broker.inboxes.intake import open_address
from reveil.config.errors import InvalidInputError
from reveil.config.events import Answer, Attachment, Cancel, Event, Message, ProfileUpdate, Rating
from reveil.config.limits import MAX_ATTACHMENT_BYTES
from reveil.config.names import MAX_ID_BYTES
from reveil.config.records import Profile
from reveil.http.parameters import After, Call, Id, Library, Limit
from reveil.http.views import as_sent_by, listed, own, shown
from reveil.operations.messages import Said, Written
from reveil.operations.pages import LIMIT, Page
from reveil.operations.requests import RequestInfo
from reveil.operations.timers import TimerInfo


class Accepted(Struct, frozen=True):
    """The event is stored. What follows from it has this id among its `events`."""

    id: str


class Denial(Struct, frozen=True, forbid_unknown_fields=True):
    """`text` tells the model why."""

    text: str | None = None


class Approval(Struct, frozen=True, forbid_unknown_fields=True):
    """`text` answers a question; `input` edits a call's arguments."""

    text: str | None = None
    input: dict[str, Any] | None = None


@post("/events", status_code=202, body=Message | Event | Answer | Rating | ProfileUpdate | Cancel)
async def publish_event(
    request: Call,
    client: Library,
    user: Id,
    data: JSONBody[dict[str, Any]],
    thread: FromQuery[str] = "",
) -> Accepted:
    """Store an event in the user's inbox, or in one of their threads."""
    event = as_sent_by(request.user, data)
    return Accepted(await client.publish(user, event, thread=open_address(user, thread).thread))


@post("/attachments", most_bytes=MAX_ATTACHMENT_BYTES, body=bytes)
async def store_attachment(
    request: Call,
    client: Library,
    user: Id,
    name: Annotated[str, QueryParameter(max_length=MAX_ID_BYTES)] = "",
) -> Attachment:
    """Store the body as a file. Put the answer among a message's `attachments`."""
    if not (body := await request.body()):
        raise InvalidInputError("the body is empty; send the file's bytes")
    return await client.attach(user, Attachment(body, name))


@get("/messages")
async def list_messages(
    request: Call, client: Library, user: Id, after: After = None, limit: Limit = LIMIT
) -> Page[Said]:
    """What the agent has sent, on every channel, newest first."""
    return await listed(request.user, client.messages.page(user=user, after=after, limit=limit))


@get("/conversation")
async def list_conversation(
    request: Call, client: Library, user: Id, limit: Limit = LIMIT
) -> list[Written | Said]:
    """The latest of what the user wrote and what the agent sent, oldest first."""
    found = await own(request.user, client.messages.conversation(user=user, limit=limit), [])
    return [shown(request.user, item) for item in found]


@get("/profile")
async def get_profile(request: Call, client: Library, user: Id) -> Profile:
    """What has been set."""
    return shown(request.user, await own(request.user, client.users.profile(user), Profile()))


@patch("/profile", status_code=202)
async def update_profile(
    request: Call, client: Library, user: Id, data: JSONBody[dict[str, Any]]
) -> Accepted:
    """Store an event of the kind "profile" with these fields."""
    if unknown := sorted(data.keys() - {"kind", *ProfileUpdate.__struct_fields__}):
        raise InvalidInputError(f"a profile has no field {unknown[0][:80]!r}; see /openapi.json")
    event = as_sent_by(request.user, data | {"kind": "profile"})
    return Accepted(await client.publish(user, event))


@get("/requests")
async def list_requests(
    request: Call, client: Library, user: Id, after: After = None, limit: Limit = LIMIT
) -> Page[RequestInfo]:
    """Waiting requests, soonest to expire first."""
    return await listed(request.user, client.requests.page(user=user, after=after, limit=limit))


@get("/requests/{id:str}")
async def get_request(client: Library, user: Id, id: Id) -> RequestInfo:
    """One waiting request."""
    return await client.requests.get(id, user=user)


@post("/requests/{id:str}/approve", status_code=202)
async def approve_request(
    client: Library, user: Id, id: Id, data: JSONBody[Approval | None] = None
) -> RequestInfo:
    """Approve a call, or answer a question."""
    data = data or Approval()
    return await client.requests.approve(id, user=user, text=data.text, input=data.input)


@post("/requests/{id:str}/deny", status_code=202)
async def deny_request(
    client: Library, user: Id, id: Id, data: JSONBody[Denial | None] = None
) -> RequestInfo:
    """Refuse a call."""
    return await client.requests.deny(id, user=user, text=(data or Denial()).text)


@get("/timers")
async def list_timers(
    request: Call, client: Library, user: Id, after: After = None, limit: Limit = LIMIT
) -> Page[TimerInfo]:
    """Timers and schedules, soonest first."""
    return await listed(request.user, client.timers.page(user=user, after=after, limit=limit))


@get("/timers/{id:str}")
async def get_timer(request: Call, client: Library, user: Id, id: Id) -> TimerInfo:
    """One timer or schedule."""
    return shown(request.user, await client.timers.get(id, user=user))


@delete("/timers/{id:str}", status_code=200)
async def delete_timer(client: Library, user: Id, id: Id) -> TimerInfo:
    """Cancel a timer."""
    return await client.timers.delete(id, user=user)
