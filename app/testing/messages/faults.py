"""The ways in which a request fails."""

from typing import Literal, get_args

from reveil.testing.replies import Json

Break = Literal["close", "end", "error"]

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class ApiError(Exception):
    """Raise it from a script to answer with this status, in the API's error shape.

    `retry_after` is in seconds. `error_code` names a cause, as "enforced_spend_limit_reached" does.
    """

    def __init__(
        self,
        status: int,
        message: str = "",
        *,
        retry_after: float | None = None,
        error_code: str | None = None,
    ) -> None:
        self.status = status
        self.type = _ERROR_TYPES.get(
            status, "api_error" if status >= 500 else "invalid_request_error"
        )
        self.message = message or self.type.replace("_", " ").capitalize()
        self.retry_after = retry_after
        self.error_code = error_code
        super().__init__(self.message)

    def body(self) -> Json:
        """The error as the API words it."""
        error: Json = {"type": self.type, "message": self.message}
        if self.error_code is not None:
            error["details"] = {"error_code": self.error_code}
        return {"type": "error", "error": error}


class Refused(ApiError):
    """The request breaks one of the API's rules."""

    def __init__(self, reason: str) -> None:
        super().__init__(400, reason)


class BrokenStream(Exception):
    """Raise it from a script to send only the start of `response`.

    The stream breaks after `after_events` events, or else among the last block's deltas, and
    always before `message_stop`.

    | how | streamed | unstreamed |
    |---|---|---|
    | "close" | the connection drops | the connection drops in mid-body |
    | "end" | the body ends cleanly | half of the JSON |
    | "error" | an `overloaded_error` event | 529 |
    """

    def __init__(
        self, response: Json, *, after_events: int | None = None, how: Break = "close"
    ) -> None:
        if how not in get_args(Break):
            raise ValueError(f'how is {how!r}; pass "close", "end" or "error"')
        super().__init__(how)
        self.response = response
        self.after_events = after_events
        self.how = how
