"""The operator's look back at a run. Nothing here loads code or calls a model."""

from typing import Any

import msgspec
from litestar import get
from litestar.params import FromPath

from reveil.http.operator_routes import Whose
from reveil.http.parameters import Id, Library
from reveil.operations.playback import Playback, play_back


@get("/runs/{id:str}/replay")
async def replay_run(client: Library, id: Id, user: Whose = None) -> Playback:
    """A run as scenes: what it heard, thought, did and said, with the time and money so far."""
    return await play_back(client, id, user=user)


@get("/runs/{id:str}/steps/{step:int}/prompt")
async def get_prompt(
    client: Library, id: Id, step: FromPath[int], user: Whose = None
) -> dict[str, Any]:
    """The Messages request of a model call. Steps count from 1: name an "asked" or its answer."""
    prompt = await client.prompts.get(id, step, user=user)
    return msgspec.json.decode(msgspec.json.encode(prompt), type=dict[str, Any])
