"""Each write and irreversible call goes into the audit, in the transaction of its result."""

from typing import Literal

from reveil.actors.agent.run import Call
from reveil.actors.agent.wake import Wake
from reveil.broker.watching import audit
from reveil.config.actions import Action
from reveil.config.names import new_id
from reveil.config.records import Decided, Request

_MOST_IN_REASON = 4_000


def is_person(by: str) -> bool:
    """Whether it was a person who allowed a call. Nothing else counts as an approval."""
    return by.partition(" ")[0] in ("user", "approver", "operator")


def note_denial(wake: Wake, request: Request, decided: Decided) -> None:
    """Record that a call's approver said no."""
    tool, now = wake.shared.plans[wake.profile.plan].tools.get(request.tool), wake.inbox.now()
    action = Action(
        id=new_id(now),
        user=wake.user,
        thread=request.thread,
        run=request.run,
        at=now,
        tool=request.tool,
        tier=tool.tier if tool else "write",
        input=request.input,
        by=f"approver {decided.by}" if decided.by else "user",
        outcome="refused",
        result=decided.text[:_MOST_IN_REASON],
        tainted=request.tainted,
        undoable=False,
    )
    wake.inbox.stage(audit.add(wake.broker, wake.keys, action))


def note(
    wake: Wake,
    call: Call,
    by: str,
    outcome: Literal["done", "failed", "unknown", "refused"],
    result: str,
) -> None:
    """Record what became of a call."""
    tool, now, task = wake.persona.tools.get(call.name), wake.inbox.now(), wake.run.task
    undoes = task.undoes if task else ""
    action = Action(
        id=new_id(now),
        user=wake.user,
        thread=wake.thread,
        run=wake.run.id,
        at=now,
        tool=call.name,
        tier=tool.tier if tool else "write",
        input=call.input,
        by=by,
        outcome=outcome,
        result=result,
        tainted=wake.session.tainted,
        undoable=outcome == "done" and not undoes and bool(tool and tool.undo),
        undoes=undoes,
    )
    wake.inbox.stage(audit.add(wake.broker, wake.keys, action))
    if undoes and outcome in ("failed", "refused"):
        wake.inbox.stage(audit.free_undo(wake.keys, undoes))
