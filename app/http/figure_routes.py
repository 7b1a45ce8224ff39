"""The agent's figures."""

from typing import Annotated

from litestar import get
from litestar.params import FromQuery, QueryParameter

from reveil.http.parameters import Library
from reveil.operations.figures import HOURS, MOST_HOURS, Breakdown

Hours = Annotated[int, QueryParameter(ge=1, le=MOST_HOURS, description="This one included.")]


@get("/figures")
async def get_figures(
    client: Library, hours: Hours = HOURS, version: FromQuery[str | None] = None
) -> Breakdown:
    """Runs, cost, messages and requests of the last hours: in all, by version and by hour."""
    return await client.figures.get(hours=hours, version=version)
