"""The operator's export and erasure of a user."""

from typing import Annotated

from litestar import delete, get
from litestar.params import QueryParameter
from litestar.response import Stream

from reveil.actors.gateway.asgi import JSON
from reveil.broker.privacy.erasure import Erased
from reveil.config.errors import InvalidInputError
from reveil.http.operator_routes import USER
from reveil.http.parameters import Id, Library

Confirm = Annotated[str, QueryParameter(description="The user's id again.")]


@get(f"{USER}/export", media_type=JSON, readers=False)
async def export_user(client: Library, user: Id) -> Stream:
    """All that is held about the user, as one JSON document."""
    return Stream(client.privacy.export(user), media_type=JSON)


@delete(USER, status_code=200, patient=True)
async def erase_user(client: Library, user: Id, confirm: Confirm = "") -> Erased:
    """Remove all that is held about the user, for good. If it is cut off, call it again."""
    if confirm != user:
        raise InvalidInputError("erasing cannot be undone; repeat the user's id in ?confirm=")
    return await client.privacy.erase(user)
