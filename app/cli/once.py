"""`reveil up --once`: work off what is due, say what came of it, and leave."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from reveil.broker import clock
from reveil.broker.queues import outbox
from reveil.broker.state.definitions import Definitions
from reveil.cli.printing import remark
from reveil.cli.terminal import counted, show
from reveil.client import Client, connect
from reveil.config.agent import Agent
from reveil.config.alarm import LATE_SECONDS
from reveil.config.checks import check_known
from reveil.config.cron import next_occurrence, spoken
from reveil.config.errors import NotFoundError
from reveil.config.outbound import FAILURES, OutboundMessage, OutboundRequest, RunEnded
from reveil.config.schedule import Declaration
from reveil.config.settings import Settings
from reveil.local.proxy import and_proxy
from reveil.operations.pages import every
from reveil.runtime import DEFAULT_ROLES, serve

# Long enough for a few retries of the model, and for a cron whose clock is a little ahead.
_PATIENCE_SECONDS = 10


async def work_off(agent: Agent, settings: Settings, fire: Sequence[str]) -> bool:
    """Serve until nothing is due. False if a run failed, or work is left waiting."""
    check_known("--fire", "schedule", fire, [schedule.name for schedule in agent.schedules])
    async with connect(agent, settings) as client:
        broker = client.broker
        before = await Definitions(broker).in_force()
        start = await broker.nats.last_sequence(broker.subjects.outbox_stream)
        async with serve(agent, and_proxy(DEFAULT_ROLES, settings), settings):
            await clock.until_quiet(broker, clock.queues_of(agent))
            await _catch_up(client, agent, before, skip=fire)
            for name in dict.fromkeys(fire):
                await client.timers.trigger_all(name)
            await _until_idle(client, agent)
        failures = await _show_sent(client, start) + [why async for why in _left_waiting(client)]
        for failure in failures:
            remark(f"reveil: {failure}")
        for timer in (await client.timers.page(limit=1)).items:
            due = spoken(round(timer.due.timestamp() * 1000), timer.timezone or agent.timezone)
            remark(f'The next {timer.kind} is "{timer.id}" of {timer.user}, on {due}.')
        return not failures


async def _catch_up(client: Client, agent: Agent, before: Declaration, skip: Sequence[str]) -> None:
    """A new schedule starts with its next occurrence, but cron starts us just after one."""
    known = {*skip, *(schedule.name for schedule in before.schedules)}
    since = (await Definitions(client.broker).in_force()).since
    grace = round((agent.alarm.late_seconds if agent.alarm else LATE_SECONDS) * 1000)
    for schedule in (each for each in agent.schedules if each.name not in known):
        for user in schedule.users or [user.id async for user in every(client.users.page)]:
            with suppress(NotFoundError):  # it is switched off, or not in their plan
                zone = (await client.timers.get(schedule.name, user=user)).timezone
                offset = schedule.offset(user)
                if next_occurrence(schedule.cron, zone, since - grace, offset) <= since:
                    await client.timers.trigger(schedule.name, user=user)


async def _until_idle(client: Client, agent: Agent) -> None:
    patience = max(_PATIENCE_SECONDS, agent.settle_seconds)
    while True:
        now, due = await clock.until_quiet(client.broker, clock.queues_of(agent))
        if due is None or (seconds := (due - now) / 1000) > patience:
            return
        await asyncio.sleep(seconds)


async def _show_sent(client: Client, after: int) -> list[str]:
    """Print what left on the default channel. Returns a line for each run that failed."""
    broker, failures, runs = client.broker, [], 0
    stream, subject = broker.subjects.outbox_stream, broker.subjects.everything_out(">")
    async for stored in broker.nats.read_on(stream, subject, after):
        match item := outbox.decode(stored.data):
            case OutboundMessage():
                show(f"To {item.user}: {item.text}")
            case OutboundRequest():
                show(f"To {item.user}: {item.text} (request {item.request})")
            case RunEnded():
                runs += 1
                # A job's failure is its caller's to judge, and a cancel is the user's wish.
                if item.outcome in FAILURES and not item.parent:
                    ending = f"{item.outcome}: {item.cause}".strip(": ")
                    failures.append(f"run {item.run} of {item.user} ended in {ending}")
    remark(f"{counted(runs, 'run')} ended.")
    return failures


async def _left_waiting(client: Client) -> AsyncIterator[str]:
    async for user in every(client.users.page):
        for inbox in (await client.users.get(user.id)).inboxes:
            if inbox.run and not user.suspended:
                yield f"run {inbox.run} of {user.id} is left waiting; the next start carries on"
    async for queue in every(client.outbox.page):
        yield f"messages to {queue.user} are left unsent; the next start tries again"
