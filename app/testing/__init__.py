"""The test kit: real throwaway servers, a clock to move, and stand-ins for the model."""

from reveil.local.scratch import throwaway_servers
from reveil.testing.function_model import FunctionModel
from reveil.testing.messages import ApiError, BrokenStream, MessagesServer
from reveil.testing.replies import (
    call,
    is_review,
    last_text,
    reply,
    result_text,
    say,
    thinking,
    tool_results,
    tool_use,
    verdict,
)
from reveil.testing.testbed import Testbed

__all__ = [
    "ApiError",
    "BrokenStream",
    "FunctionModel",
    "MessagesServer",
    "Testbed",
    "call",
    "is_review",
    "last_text",
    "reply",
    "result_text",
    "say",
    "thinking",
    "throwaway_servers",
    "tool_results",
    "tool_use",
    "verdict",
]
