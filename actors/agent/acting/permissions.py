"""Whether a call may be made: by its tier, the policies, its recheck and the judge."""

from functools import partial
from typing import Any, NamedTuple

from reveil.actors.agent.acting import auditing, hooks, judge
from reveil.actors.agent.run import Call
from reveil.actors.agent.wake import Wake
from reveil.config.calling import call_named, call_own
from reveil.config.policy import Ask, Deny, ToolCall
from reveil.config.tools import Tool

_NOT_REPEATED = (
    "It was interrupted, so it may or may not have taken effect, and it now needs approval."
)


class Allowed(NamedTuple):
    """The call is made."""

    by: str


class Refused(NamedTuple):
    """The call is not made."""

    by: str
    reason: str


async def decide(
    wake: Wake, call: Call, tool: Tool, arguments: dict[str, Any], *, judged: bool = True
) -> Allowed | Refused | Ask:
    """Each check can only make a call harder. One that fails, refuses it or asks."""
    if by := wake.run.started.get(call.id):  # cut off, and safe to repeat
        if tool.tier == "irreversible" and not auditing.is_person(by):  # since a deployment
            return Refused("tier", _NOT_REPEATED)
        return Allowed(by)
    verdict = await _by_policy(wake, tool, arguments) if wake.agent.policies else None
    if isinstance(verdict, Refused):
        return verdict
    if auditing.is_person(call.approved):
        return await _recheck(wake, tool, arguments) or Allowed(call.approved)
    if tool.tier == "irreversible" or verdict:
        return _ask(wake, "policy" if verdict else "tier")
    if call.approved:  # a background call, which its caller's run has put to the judge
        return Allowed(call.approved)
    if tool.tier == "read" or not (judged and wake.session.tainted):
        return Allowed("tier")
    if not wake.agent.auto_mode:
        return Allowed("auto mode off")
    match await judge.review(wake, call, tool):
        case "allow":
            return Allowed("judge")
        case "block":
            return Refused("judge", "It does not follow from what the user or your task asks.")
    return _ask(wake, "judge")


def _ask(wake: Wake, by: str) -> Ask | Refused:
    if wake.run.task:
        return Refused(by, "It needs approval, which a job cannot ask for. Report that.")
    return Ask()


async def _by_policy(wake: Wake, tool: Tool, arguments: dict[str, Any]) -> Refused | Ask | None:
    built_in, strictest = tool.name in wake.persona.built_in, None
    call = ToolCall(tool.name, tool.tier, arguments, wake.session.tainted, built_in)
    for policy in wake.agent.policies:
        match await hooks.consult(wake, "policy", partial(call_own, policy, wake.context(), call)):
            case Ask() as ask:
                strictest = ask
            case None | True:
                pass
            case Deny(reason=reason):
                return Refused("policy", reason)
            case _:
                return Refused("policy", "A policy does not allow it.")
    return strictest


async def _recheck(wake: Wake, tool: Tool, arguments: dict[str, Any]) -> Refused | None:
    if tool.recheck is None or ((task := wake.run.task) and task.undoes):
        return None
    found = await hooks.consult(
        wake, "recheck", partial(call_named, tool.recheck, wake.context(), arguments)
    )
    if found is None or found is True:
        return None
    return Refused("recheck", found if isinstance(found, str) else "It is no longer to be made.")
