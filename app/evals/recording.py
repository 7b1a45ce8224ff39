"""A real run, written as a case."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
import yaml

from reveil.broker.queues import timers
from reveil.broker.state.definitions import Definitions
from reveil.client import Client
from reveil.config.agent import BUILT_IN_TOOLS
from reveil.config.cron import local
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.events import Message
from reveil.config.outbound import SUCCESSES
from reveil.config.records import Arrived, Fired, Stimulus
from reveil.evals.fixtures import Call, Fixture
from reveil.operations import journals
from reveil.operations.pages import MAX_LIMIT, moment
from reveil.replay.past import Past
from reveil.replay.tape import NOT_A_TOOLS
from reveil.replay.world import Moment, profile_at
from reveil.testing.replies import result_text

Json = dict[str, Any]

_HEADER = """\
# The checks say what this run did: change them to what it should do.
# It holds a user's own data. Read it before you commit it.
"""


async def case_of(client: Client, run: str, user: str | None = None) -> str:
    """The YAML of a case with a run's events, its tools' results, and the memory of its time."""
    detail = await client.runs.get(run, user=user)
    if not (detail.ended and detail.steps):
        raise NotFoundError(f"run {run} has not ended, or retention has removed its journal")
    user, began, outcome = detail.user, detail.ended.began, detail.ended.outcome
    heard = [step.fields["items"] for step in detail.steps if step.kind == "heard"]
    items = msgspec.convert([item for each in heard for item in each], list[Stimulus])
    profile = await _profile(client, user, began)
    files = await client.memory.page(user=user, at=moment(began), limit=MAX_LIMIT)
    fixtures = recorded_fixtures(detail.steps)
    called = dict.fromkeys(call.name for call in _calls(detail.steps).values())
    checks = {"must": [*({"call": name} for name in called), {"outcome": outcome}]}
    case = {
        "name": f"run-{run}",
        "family": "nominal",
        "user": user,
        "start": local(began, profile["timezone"]).isoformat(" ", "seconds"),
        "profile": profile,
        "memory": {
            file.id: (await client.memory.get(file.id, user=user, revision=file.revision)).text
            for file in files.items
        },
        "tools": msgspec.to_builtins(fixtures),
        "steps": [_step(item) for item in items],
        **(checks if outcome in SUCCESSES else {"must_not": [{"outcome": outcome}]}),
    }
    written = {key: value for key, value in case.items() if value}
    return _HEADER + yaml.safe_dump(written, sort_keys=False, allow_unicode=True, width=100)


def recorded_fixtures(steps: Sequence[journals.Step]) -> dict[str, list[Fixture]]:
    """What the agent's own tools answered in a run, as fixtures that answer so again."""
    delegated = {step.fields["call"] for step in steps if step.kind == "delegated"}
    calls = {id: call for id, call in _calls(steps).items() if id not in delegated}
    answered = [
        (call, step.fields)
        for step in steps
        if step.kind == "returned" and not step.fields.get("request")
        if (call := calls.get(step.fields["call"])) and call.name not in _NEVER_STOOD_IN_FOR
        if not result_text(step.fields["content"][0]).startswith(NOT_A_TOOLS)
    ]
    fixtures = defaultdict(list)
    for number, (call, returned) in enumerate(answered):
        text, failed = result_text(returned["content"][0]), returned.get("error")
        varies = any(other.name == call.name and other != call for other, _ in answered)
        again = any(other == call for other, _ in answered[number + 1 :])
        fixtures[call.name].append(
            Fixture(
                when=call.input if varies else {},
                times=1 if again else None,
                text=None if failed else text,
                error=text if failed else None,
            )
        )
    # The narrowest first, or a call with fewer arguments would answer for one with more.
    return {name: sorted(each, key=lambda f: -len(f.when)) for name, each in fixtures.items()}


_NEVER_STOOD_IN_FOR = BUILT_IN_TOOLS | {"read_skill"}


def _calls(steps: Sequence[journals.Step]) -> dict[str, Call]:
    blocks = (block for step in steps if step.kind == "replied" for block in step.fields["content"])
    return {b["id"]: Call(b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"}


def _step(item: Stimulus) -> Json:
    match item:
        case Arrived(event=Message(text=text)):
            return {"say": text or "(an attachment)"}
        case Arrived(event=event) if not isinstance(event, Message):
            return {"event": event.data} | ({"source": event.source} if event.source else {})
        case Fired(key=key) if key.startswith(timers.SCHEDULE):
            return {"trigger": key.removeprefix(timers.SCHEDULE)}
        case Fired():
            return {"fire": item.note, "remind": item.speaks}
    raise InvalidInputError(
        "this run carries on from a request or a job; make a case of the run that began that"
    )


async def _profile(client: Client, user: str, at: int) -> Json:
    """As it was at a time, without the user's addresses."""
    past = await Past.read(client.broker, user)
    before = [story for story in past.stories if story.run.began < at]
    then = profile_at(past, Moment(at, before), lambda note: None)
    profile: Json = msgspec.to_builtins(then)
    if off := profile.pop("schedules_off", None):
        profile["schedules"] = dict.fromkeys(off, False)
    declared = (await Definitions(client.broker).in_force()).of(user)
    profile["timezone"] = then.timezone or declared.timezone
    return {key: value for key, value in profile.items() if key not in ("addresses", "channel")}
