"""The operator's operations, under /v1."""

from datetime import date, datetime
from typing import Annotated

from litestar import delete, get, post
from litestar.params import FromQuery, JSONBody, QueryParameter
from msgspec import Struct

from reveil.broker.state.links import Link
from reveil.client import TOKEN_SECONDS
from reveil.config.actions import Action
from reveil.config.names import MAX_ID_BYTES
from reveil.config.outbound import RunEnded
from reveil.http.callers import Role
from reveil.http.parameters import After, Call, Id, Library, Limit
from reveil.operations.activity import Day, RunSummary
from reveil.operations.agents import AgentInfo
from reveil.operations.dead_letters import LetterDetail, LetterInfo, Tally
from reveil.operations.links import MINUTES
from reveil.operations.outbox import QueueInfo
from reveil.operations.pages import LIMIT, Page, moment
from reveil.operations.requests import RequestInfo
from reveil.operations.runs import RunDetail
from reveil.operations.timers import TimerInfo
from reveil.operations.users import UserDetail, UserInfo

USER = "/users/{user:str}"

Whose = Annotated[str | None, QueryParameter(description="Only this user's.")]
Prefix = Annotated[str, QueryParameter(description="How ids begin.", max_length=MAX_ID_BYTES)]
Failed = Annotated[bool, QueryParameter(description="Only failures; a page may then be short.")]


class Standing(Struct, frozen=True):
    """What the caller's token may do, and the agent's time."""

    role: Role
    now: datetime


class Token(Struct, frozen=True):
    """A user's token, and the seconds that it lasts."""

    token: str
    seconds: int


class LinkCode(Struct, frozen=True):
    """A one-time code."""

    code: str


class Correction(Struct, frozen=True, forbid_unknown_fields=True):
    """`body` is the JSON text of the event that takes a dead one's place."""

    body: str | None = None


class Triggered(Struct, frozen=True):
    """For how many users a schedule has fired."""

    users: int


@get("/caller")
async def get_caller(request: Call, client: Library) -> Standing:
    """Whether the token is the operator's or the read-only one."""
    return Standing(request.user.role, moment(await client.broker.now()))


@get("/agent")
async def get_agent(client: Library) -> AgentInfo:
    """The agent's definition and its totals."""
    return await client.agent.get()


@get("/agent/spend")
async def get_spend(client: Library, month: FromQuery[str | None] = None) -> dict[str, float]:
    """Dollars for each UTC day of this month, or of one such as 2027-03."""
    return await client.agent.spend(month)


@post("/agent/suspend", status_code=200)
async def suspend_agent(client: Library) -> AgentInfo:
    """Stop every run after the step that it is in. Events wait."""
    return await client.agent.suspend()


@post("/agent/resume", status_code=200, patient=True)
async def resume_agent(client: Library) -> AgentInfo:
    """Carry on."""
    return await client.agent.resume()


@get("/users")
async def list_users(
    client: Library, prefix: Prefix = "", after: After = None, limit: Limit = LIMIT
) -> Page[UserInfo]:
    """Users, by id."""
    return await client.users.page(prefix=prefix, after=after, limit=limit)


@get(USER)
async def get_user(client: Library, user: Id) -> UserDetail:
    """One user, with their spending and their inboxes."""
    return await client.users.get(user)


@post(f"{USER}/suspend", status_code=200)
async def suspend_user(client: Library, user: Id) -> UserDetail:
    """Stop the user's runs after the step that each is in. Events wait."""
    return await client.users.suspend(user)


@post(f"{USER}/resume", status_code=200)
async def resume_user(client: Library, user: Id) -> UserDetail:
    """Carry on with the user's work."""
    return await client.users.resume(user)


@post(f"{USER}/tokens")
async def mint_token(client: Library, user: Id, seconds: FromQuery[int] = TOKEN_SECONDS) -> Token:
    """A token for the user's own front end."""
    return Token(client.token(user, seconds=seconds), seconds)


@get("/runs")
async def list_runs(
    client: Library,
    user: Whose = None,
    failed: Failed = False,
    after: After = None,
    limit: Limit = LIMIT,
) -> Page[RunEnded]:
    """Ended runs, newest first."""
    return await client.runs.page(user=user, failed=failed, after=after, limit=limit)


@get(f"{USER}/day")
async def get_day(client: Library, user: Id, on: FromQuery[date | None] = None) -> Day:
    """The user's runs on a day in their zone, by default today."""
    return await client.runs.day(user, on)


@get(f"{USER}/latest-runs")
async def list_latest_runs(client: Library, user: Id, limit: Limit = LIMIT) -> list[RunSummary]:
    """The last runs of the user's main inbox, oldest first, with what each took and sent."""
    return list(await client.runs.latest(user, limit=limit))


@get("/runs/{id:str}")
async def get_run(client: Library, id: Id, user: Whose = None) -> RunDetail:
    """A run step by step. With its user it is found sooner, and also while it is under way."""
    return await client.runs.get(id, user=user)


@get("/timers")
async def list_all_timers(
    client: Library, after: After = None, limit: Limit = LIMIT
) -> Page[TimerInfo]:
    """Everyone's timers and schedules, soonest first."""
    return await client.timers.page(after=after, limit=limit)


@post(f"{USER}/schedules/{{name:str}}/trigger", status_code=202)
async def trigger_schedule(client: Library, user: Id, name: Id) -> Triggered:
    """Fire a declared schedule for the user now."""
    await client.timers.trigger(name, user=user)
    return Triggered(1)


@post("/schedules/{name:str}/trigger", status_code=202, patient=True)
async def trigger_schedule_for_all(client: Library, name: Id) -> Triggered:
    """Fire a declared schedule now, for all who have it switched on."""
    return Triggered(await client.timers.trigger_all(name))


@get("/requests")
async def list_all_requests(
    client: Library, after: After = None, limit: Limit = LIMIT
) -> Page[RequestInfo]:
    """Everyone's waiting requests, soonest to expire first."""
    return await client.requests.page(after=after, limit=limit)


@get("/outbox")
async def list_queues(
    client: Library, user: Whose = None, after: After = None, limit: Limit = LIMIT
) -> Page[QueueInfo]:
    """The queues of unsent messages."""
    return await client.outbox.page(user=user, after=after, limit=limit)


@get(f"{USER}/outbox/{{channel:str}}")
async def get_queue(client: Library, user: Id, channel: Id) -> QueueInfo:
    """The user's unsent messages on a channel."""
    return await client.outbox.get(channel, user=user)


@get("/dead-letters")
async def list_dead_letters(
    client: Library, user: Whose = None, after: After = None, limit: Limit = LIMIT
) -> Page[LetterInfo]:
    """Dead letters, oldest first."""
    return await client.dead_letters.page(user=user, after=after, limit=limit)


@post("/dead-letters/retry", status_code=200, patient=True)
async def retry_dead_letters(client: Library, user: Whose = None) -> Tally:
    """Retry all dead letters."""
    return await client.dead_letters.retry_all(user=user)


@delete("/dead-letters", status_code=200, patient=True)
async def discard_dead_letters(client: Library, user: Whose = None) -> Tally:
    """Remove all dead letters for good."""
    return await client.dead_letters.discard_all(user=user)


# Not for readers: the body may be a request or its answer, and so hold the request's token.
@get(f"{USER}/dead-letters/{{id:str}}", readers=False)
async def get_dead_letter(client: Library, user: Id, id: Id) -> LetterDetail:
    """A dead letter with its body."""
    return await client.dead_letters.get(id, user=user)


@post(f"{USER}/dead-letters/{{id:str}}/retry", status_code=202)
async def retry_dead_letter(
    client: Library, user: Id, id: Id, data: JSONBody[Correction | None] = None
) -> LetterInfo:
    """Give an event to its inbox again, or a message to its queue."""
    return await client.dead_letters.retry(id, user=user, body=(data or Correction()).body)


@delete(f"{USER}/dead-letters/{{id:str}}", status_code=200)
async def discard_dead_letter(client: Library, user: Id, id: Id) -> LetterInfo:
    """Remove a dead letter for good."""
    return await client.dead_letters.discard(id, user=user)


@get("/actions")
async def list_actions(
    client: Library, user: Whose = None, after: After = None, limit: Limit = LIMIT
) -> Page[Action]:
    """The audit: writes and irreversible calls, made or refused, oldest first."""
    return await client.actions.page(user=user, after=after, limit=limit)


@get(f"{USER}/actions/{{id:str}}")
async def get_action(client: Library, user: Id, id: Id) -> Action:
    """One action."""
    return await client.actions.get(id, user=user)


@post(f"{USER}/actions/{{id:str}}/undo", status_code=200, patient=True)
async def undo_action(client: Library, user: Id, id: Id) -> Action:
    """Run the undo of an action's tool, once, and wait for its record."""
    return await client.actions.undo(id, user=user)


@get(f"{USER}/links")
async def list_links(client: Library, user: Id) -> list[Link]:
    """The user's identities at Slack, Telegram and the like."""
    return await client.links.of(user)


@post(f"{USER}/links")
async def make_link_code(client: Library, user: Id, minutes: FromQuery[int] = MINUTES) -> LinkCode:
    """A one-time code. Whoever sends it to the agent in a private chat becomes the user."""
    return LinkCode(await client.links.code(user, minutes=minutes))


@delete(f"{USER}/links/{{source:str}}", status_code=200)
async def remove_link(client: Library, user: Id, source: Id) -> Link:
    """Unlink the user at a source."""
    return await client.links.remove(user, source)
