"""Each failure as a status, and JSON that names its cause."""

from typing import Any

import structlog
from litestar import Request, Response
from litestar.exceptions import HTTPException
from msgspec import Struct

from reveil.actors.gateway.asgi import RefusedError, unavailable
from reveil.config.errors import (
    ConfigError,
    ConflictError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
)

log = structlog.get_logger()


class Failure(Struct, frozen=True):
    """The body of every answer from 400 on."""

    error: str


def as_response(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    """Litestar's handler of every exception."""
    answer = _refusal(error, request.scope.get("path_template", "")).response
    return Response(
        answer.body,
        media_type=answer.content_type,
        status_code=answer.status,
        headers=answer.headers,
    )


def _refusal(error: Exception, route: str) -> RefusedError:
    match error:
        case RefusedError():
            return error
        case InvalidInputError():
            return RefusedError(400, str(error))
        case RecursionError():
            return RefusedError(400, "the JSON nests too deeply")
        case UnicodeError():
            return RefusedError(400, "the request is not UTF-8")
        case NotFoundError():
            return RefusedError(404, str(error))
        case ConflictError() | ConfigError():
            return RefusedError(409, str(error))
        case UnavailableError() | TimeoutError():
            # The cause can name the servers' addresses.
            log.warning("api.unavailable", route=route, cause=str(error) or "it took too long")
            return unavailable("the servers did not confirm the request; send it again")
        case HTTPException(status_code=404 | 405 as status):
            cause = "no route has this path and method; /openapi.json lists them"
            return RefusedError(status, cause, error.headers)
        case HTTPException(status_code=status) if status < 500:
            # Its own text for invalid fields holds the URL, and so perhaps a token.
            faults = error.extra if isinstance(error.extra, list) else []
            cause = "; ".join(f"{each.get('key')}: {each.get('message')}" for each in faults)
            cause = cause.replace("data: 'data'", "the body is empty; send JSON")
            return RefusedError(status, (cause or error.detail)[:500], error.headers)
    log.error("api.failed", route=route, exc_info=error)
    return RefusedError(500, "the gateway has failed; its log has the cause")
