"""One trial: a case, played once."""

import time
from collections.abc import Mapping
from datetime import timedelta

from msgspec.structs import replace

from reveil.broker.inboxes import dead
from reveil.broker.queues import timers
from reveil.config.agent import Agent
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.events import ProfileUpdate
from reveil.config.names import Address, new_id
from reveil.config.records import QUESTION, Timer
from reveil.config.seams import Model
from reveil.evals import times
from reveil.evals.cases import START, USER, Case, Step
from reveil.evals.checking import Checker
from reveil.evals.fixtures import Answers, Call
from reveil.evals.isolation import seal, tools_of
from reveil.evals.judging import Judge
from reveil.evals.models import OutageError
from reveil.evals.results import Trial
from reveil.evals.simulation import Seen, Simulation, simulate
from reveil.local import LocalServers
from reveil.operations.pages import MAX_LIMIT

# The clock runs on while a model thinks, so an `until` can be just past when it is reached.
_DRIFT = timedelta(minutes=10)


async def play(
    case: Case,
    agent: Agent,
    servers: LocalServers,
    models: Mapping[str | Model, Model],
    judge: Judge | None,
) -> Trial:
    """Play a case in a namespace of its own."""
    began, user, outage = time.monotonic(), case.user or USER, ""
    zone = ProfileUpdate(case.profile.get("timezone")).timezone or agent.timezone
    real = any(fixture.real for fixtures in case.tools.values() for fixture in fixtures)
    answers, start = Answers(case.tools), times.moment(case.start or START, zone)
    tools = {name: answers.stand_in(each) for name, each in tools_of(agent, case.declare).items()}
    sealed = seal(agent, tools, hooks=True, lifespan=case.lifespan or real)
    async with simulate(sealed, servers, models, start=start) as simulation:
        checker = Checker(case, simulation.client, user, judge)
        try:
            await _Player(simulation, answers.ran, user, zone).play(case, checker)
        except OutageError as error:
            outage = str(error)
        seen = await simulation.seen(answers.ran)
        checker.check_whole(seen, answers.unanswered)
        for letter in await dead.get_all(simulation.client.broker, user):
            checker.failures.append(f"{case.place}: a dead letter: {letter.cause}")
    return Trial(
        case=case.name,
        family=case.family,
        model=models[agent.model].name,
        failures=() if outage else tuple(checker.failures),
        outage=outage,
        usd=seen.usd,
        judge_usd=judge.usd if judge else 0,
        seconds=time.monotonic() - began,
        messages=len(seen.messages) + len(seen.requests),
        noise=len(checker.noise),
        misses=checker.misses,
    )


class _Player:
    def __init__(self, simulation: Simulation, ran: list[Call], user: str, zone: str) -> None:
        self._simulation = simulation
        self._client = simulation.client
        self._ran = ran
        self._user = user
        self._zone = zone

    async def play(self, case: Case, checker: Checker) -> None:
        simulation, step = self._simulation, None
        try:
            await simulation.publish(self._user, {**case.profile, "kind": "profile"})
            for path, text in case.memory.items():
                await self._client.memory.write(path, text, user=self._user)
            await simulation.settle()
            for step in case.steps:
                checked = step.must or step.must_not
                before = await simulation.seen(self._ran) if checked else Seen()
                await self._take(step)
                if checked:
                    await checker.check(step, (await simulation.seen(self._ran)).since(before))
        except (NotFoundError, InvalidInputError) as error:
            checker.failures.append(f"{(step or case).place}: {error}")
        else:
            await checker.check(case, await simulation.seen(self._ran))

    async def _take(self, step: Step) -> None:
        simulation, user = self._simulation, self._user
        match step.kind:
            case "say":
                message = {"kind": "message", "text": step.say, "source": step.source}
                await simulation.publish(user, message)
            case "event":
                event = {"kind": "event", "data": step.event, "source": step.source}
                await simulation.publish(user, event)
            case "approve" | "deny":
                await self._answer(getattr(step, step.kind), approved=step.kind == "approve")
            case "answer":
                await self._answer(QUESTION, text=step.answer)
            case "wait":
                await simulation.advance(simulation.now + times.duration(str(step.wait)))
            case "until":
                now = simulation.now
                if (then := times.next_moment(str(step.until), self._zone, now)) < now - _DRIFT:
                    raise InvalidInputError(f"{step.until} has passed by this step")
                await simulation.advance(then)
            case "trigger":
                await self._client.timers.trigger(str(step.trigger), user=user)
                await simulation.settle()
            case "fire":
                broker = self._client.broker
                timer = Timer(now_ms := await broker.now(), "", self._zone, str(step.fire))
                key, keys = timers.TIMER + new_id(now_ms)[-8:], broker.keys.of(Address(user))
                await broker.transact(timers.arm(keys, key, replace(timer, remind=step.remind)))
                await simulation.settle()

    async def _answer(self, tool: str, **answer: object) -> None:
        """Answer the oldest waiting request for a tool, as whoever it was sent to."""
        waiting = {each.id for each in (await self._client.requests.page(limit=MAX_LIMIT)).items}
        for request in (await self._simulation.seen()).requests:
            if tool in ("", request.tool) and request.request.partition("-")[0] in waiting:
                event = {"kind": "answer", "request": request.request, **answer}
                return await self._simulation.publish(request.user, event)
        raise NotFoundError(f"no request{f' for {tool}' * bool(tool)} is waiting")
