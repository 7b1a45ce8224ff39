"""start: `reveil up` in an empty folder, to the first reply through the Anthropic SDK."""

import sys
import time

from bench.harness import BenchError
from bench.harness.stage import scripted
from bench.harness.trials import Figures, System, Trial
from bench.sleepers import AGENT_FILE
from bench.wake.model import script
from bench.wake.workload import ANSWER, QUESTION
from reveil import connect
from reveil.config.settings import Settings
from reveil.local import find_local, free_port


async def measure(trial: Trial) -> Figures:
    processes = trial.processes
    async with scripted(script) as env:
        env["REVEIL_HTTP_PORT"] = str(free_port())
        began = time.monotonic()
        up = processes.start("worker", sys.executable, "-m", "reveil", "up", AGENT_FILE, env=env)
        try:
            await processes.until_logged(up, "reveil.ready")
            ready, urls = time.monotonic(), find_local(processes.folder)
            assert urls
            settings = Settings(nats_url=urls.nats_url, redis_url=urls.redis_url)
            async with connect(settings=settings) as client:
                reply = await client.send("ada", QUESTION, timeout=30)
            answered, cpu = time.monotonic(), processes.cpu_seconds()["worker"]
        finally:  # a kill would leave its servers running
            await processes.interrupt(up)
    if reply.text != ANSWER:
        raise BenchError(f"the run went wrong: {reply}")
    return {
        "seconds to ready": ready - began,
        "seconds to the first reply": answered - began,
        "CPU seconds": cpu,
    }


SYSTEMS = (System("reveil", measure),)
ROUNDS = 5
