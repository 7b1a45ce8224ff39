"""The workload on Temporal's development server, with SQLite synced and the rate limits lifted."""

from bench.harness import isolation, tools
from bench.harness.trials import Figures, Trial
from bench.wake import peers

_PORT = 27233
_RATE_LIMITS = (
    *("frontend.rps", "frontend.namespaceRPS", "history.rps", "matching.rps"),
    *(f"{service}.persistenceMaxQPS" for service in ("frontend", "history", "matching")),
)
_CONFIG = (
    "frontend.enableServerVersionCheck=false",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
    *(f"{limit}=100000" for limit in _RATE_LIMITS),
)


def install() -> None:
    tools.install_conda("temporalio-cli", "1.7.0")
    tools.install_python("temporalio==1.38.0", *peers.LIBRARIES)


async def measure(trial: Trial) -> Figures:
    isolation.require()
    server = trial.processes.start(
        "servers",
        *(tools.conda_program("temporalio-cli", "temporal"), "server", "start-dev", "--headless"),
        *("--ip", "127.0.0.1", "--port", _PORT, "--log-level", "error"),
        *("--db-filename", "temporal.db"),
        *("--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"),
        *(f"--dynamic-config-value={value}" for value in _CONFIG),
    )
    await trial.processes.until_logged(server, f":{_PORT}")
    module, address = "bench.wake.temporal_service", f"127.0.0.1:{_PORT}"
    return await peers.measure_program(trial, module, address, share=1 / 6)
