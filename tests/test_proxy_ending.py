"""A call's way to the proxy ends with the call."""

import pytest
from mocks.service import Mock, raw
from support import in_turn, make_agent

from reveil import Context, ProxyError
from reveil.testing import call, say


async def test_neither_a_calls_client_nor_its_token_works_after_it(bed, model):
    async with Mock() as shop:
        agent, left = make_agent(services=[shop.service()]), {}

        @agent.tool(tier="write")
        async def order(ctx: Context) -> str:
            left.update(http=ctx.http, token=ctx.proxy.token)
            await ctx.http.post(f"{shop.url}/projects/acme%2Fsite")
            bed.settings = bed.settings.model_copy(
                update={"proxy_port": int(ctx.proxy.url.rpartition(":")[2])}
            )
            return await raw(bed, f"GET {shop.url}/during", left["token"])

        model.script = in_turn(call("order"), say("Done."))
        await (await bed.start(agent)).send("ada", "Order")
        with pytest.raises(ProxyError, match="has ended"):
            await left["http"].post(f"{shop.url}/after")
        assert "has ended" in await raw(bed, f"GET {shop.url}/after", left["token"])
        assert [seen.target for seen in shop.seen] == ["/projects/acme%2Fsite", "/during"]
