"""What a wake adds to the agent's figures, in the commit of the step that is counted."""

from reveil.actors.agent.wake import Wake
from reveil.broker.state import figures, ledger
from reveil.config.outbound import RunEnded
from reveil.config.records import QUESTION, Decided, Request


def version(wake: Wake) -> str:
    """The version of the definition that answers for what the wake does."""
    return wake.session.opened.version if wake.session.run else wake.persona.version


def count(wake: Wake, **counts: int) -> None:
    """Add to some of `figures.COUNTERS`, for this hour and version."""
    wake.inbox.stage(figures.add(wake.keys.shard, wake.inbox.now(), version(wake), counts))


def reply(wake: Wake, text: str, *, tainted: bool = False) -> None:
    """Send and count a message that was asked for."""
    if wake.say(text, tainted=tainted):
        count(wake, prompted=1)


def run_ended(wake: Wake, ended: RunEnded, nanos: int, ms: int, *, replied: bool = False) -> None:
    """`nanos` leaves out the jobs that it waited for, which are runs of their own."""
    ledger.count(wake.inbox, nanos)
    count(wake, **{ended.outcome: 1, "nanos": nanos, "ms": ms, "prompted": int(replied)})


def request_decided(wake: Wake, request: Request, decided: Decided) -> None:
    """It counts for the version that asked. A question proposes nothing, and does not count."""
    if request.tool != QUESTION:
        counts: dict[str, int] = {"edited" if decided.edited else decided.verdict: 1}
        wake.inbox.stage(figures.add(wake.keys.shard, wake.inbox.now(), request.version, counts))
