"""interfaces: the client, HTTP, the console and the commands, at a usual size and at ten times."""

from functools import partial

from bench.harness.deployment import start_gateway
from bench.harness.stage import staged
from bench.harness.trials import Figures, System, Trial
from bench.interfaces import commands, library, web
from bench.interfaces.world import AGENT_FILE, World


async def measure(trial: Trial, size: int) -> Figures:
    async with staged(trial, AGENT_FILE, [()]) as stage:
        settings = stage.client.broker.settings
        env = await start_gateway(trial.processes, AGENT_FILE, settings)
        url = f"http://127.0.0.1:{env.pop('REVEIL_HTTP_PORT')}"
        env["REVEIL_NATS_URL"] = str(settings.nats_url)
        env["REVEIL_REDIS_URL"] = str(settings.redis_url)
        world = World(stage, size, env, url)
        await world.fill()
        for part in (library.measure, web.measure, web.measure_console, commands.measure):
            await part(world)
    return world.figures


SYSTEMS = (System("usual", partial(measure, size=1)), System("tenfold", partial(measure, size=10)))
TWO_SIZES = True
ROUNDS = 1
