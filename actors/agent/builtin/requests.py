"""Asking the user, and taking a request back."""

from reveil.actors.agent.acting.deferral import defer, void
from reveil.actors.agent.acting.results import Result
from reveil.actors.agent.wake import Wake
from reveil.broker.state import requests
from reveil.config.errors import ToolError
from reveil.config.records import QUESTION


async def ask_user(wake: Wake, question: str) -> Result:
    """Ask the user a question that you cannot go on without. The answer wakes you."""
    if not question.strip():
        raise ToolError("The question is blank.")
    return await defer(wake, QUESTION, {"question": question}, question.strip())


async def withdraw_request(wake: Wake, request: str) -> str:
    """Withdraw a waiting request that is no longer needed."""
    found = await requests.get(wake.broker.redis, wake.keys, request)
    if found is None or found.owner:
        raise ToolError(f"No request {request} is waiting.")
    void(wake, found)
    return "Withdrawn."
