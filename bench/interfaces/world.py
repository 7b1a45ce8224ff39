"""What the interfaces are timed on. All of it is made through the client, by real runs."""

import asyncio
import random
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.harness import BenchError
from bench.harness.growth import milliseconds
from bench.harness.processes import bare_environment
from bench.harness.stage import Stage
from bench.harness.trials import Figures
from bench.interfaces.prose import prose
from bench.sleepers.population import until_quiet
from reveil.config.names import Address

AGENT_FILE = Path(__file__).with_name("agent.py")
USER = "ada"
REPEATS = 7


@dataclass
class World:
    """One user with a past, among others. `size` multiplies all of it."""

    stage: Stage
    size: int
    env: dict[str, str]
    url: str
    figures: Figures = field(default_factory=dict)
    run: str = ""
    """One of the user's runs, chosen at random."""

    async def fill(self) -> None:
        client, broker, size = self.stage.client, self.stage.client.broker, self.size
        others = (f"user{number}" for number in range(200 * size))
        writing = asyncio.create_task(self.stage.write(others, prose(200)))
        kinds = ["", "!label"] * 40 * size + ["!pay", "!remind"] * 8 * size
        random.shuffle(kinds)
        runs = []
        for kind in kinds:
            reply = await client.send(USER, f"{prose(200)} {kind}", timeout=60)
            if not reply.run or reply.run.outcome not in ("message", "request"):
                raise BenchError(f"a run went wrong: {reply}")
            runs += [reply.run.id] * (kind == "!label")
        self.run = random.choice(runs)
        for number in range(45 * size):
            await client.memory.write(f"/memories/{number}.md", prose(1_000), user=USER)
        for _ in range(8 * size):
            await broker.nats.publish(broker.subjects.inbox(Address(USER)), prose(200).encode())
        await writing
        await until_quiet(broker)

    async def time(
        self, label: str, work: Callable[[], Awaitable[object]], repeats: int = REPEATS
    ) -> None:
        self.figures[label] = await milliseconds(work, repeats)

    async def reveil(self, *words: object, typed: str = "") -> str:
        """Run a command as a user would, and return what it printed."""
        folder, pipe = self.stage.trial.processes.folder, asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "reveil", *map(str, words)),
            env=self.env | bare_environment(folder),
            cwd=folder,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
        )
        try:
            output, errors = await asyncio.wait_for(process.communicate(typed.encode()), 300)
        finally:
            if process.returncode is None:
                process.terminate()
        if process.returncode:
            raise BenchError(f"`reveil {words[0]}` failed: {(errors or output).decode()[-500:]}")
        return output.decode()
