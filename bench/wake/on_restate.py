"""The workload on Restate, tuned for a small machine: 2 partitions, and Granian on uvloop."""

import aiohttp

from bench.harness import isolation, tools
from bench.harness.processes import Processes
from bench.harness.trials import Figures, Trial
from bench.wake import peers
from bench.wake.publisher import Publisher

# Nothing else listens in the namespace, and these are below the ports of outgoing connections.
_NODE, _INGRESS, _ADMIN, _SERVICE = 25122, 28080, 29070, 29080

_CONFIG = f"""
base-dir = "restate"
node-name = "bench"
default-num-partitions = 2
disable-telemetry = true
log-filter = "warn"
listen-mode = "tcp"
bind-ip = "127.0.0.1"
bind-port = {_NODE}
advertised-host = "127.0.0.1"
advertised-address = "http://127.0.0.1:{_NODE}"

[admin]
bind-address = "127.0.0.1:{_ADMIN}"
advertised-address = "http://127.0.0.1:{_ADMIN}"
disable-web-ui = true

[ingress]
bind-address = "127.0.0.1:{_INGRESS}"
advertised-address = "http://127.0.0.1:{_INGRESS}"
"""


def install() -> None:
    tools.install_npm("@restatedev/restate-server@1.8.1")
    tools.install_python("restate-sdk==1.5.5", "granian==3.0.0", *peers.LIBRARIES)


async def measure(trial: Trial) -> Figures:
    processes = trial.processes
    _start_server(processes)
    _start_service(processes)
    await processes.until("Restate to register the service", _register)
    url = f"http://127.0.0.1:{_INGRESS}"
    return await peers.measure(trial, Publisher(processes, "restate", url))


def _start_server(processes: Processes) -> None:
    isolation.require()  # it looks online for a new release at each start, even with no telemetry
    (config := processes.folder / "restate.toml").write_text(_CONFIG)
    server = tools.npm_file("@restatedev/restate-server-linux-*/bin/restate-server")
    processes.start("servers", server, "--no-logo", "--config-file", config)


def _start_service(processes: Processes) -> None:
    processes.start(
        "worker",
        *(tools.program("granian"), "--workers", 2, "--loop", "uvloop"),
        *("--interface", "asginl", "--http", 2, "--no-ws"),
        *("--host", "127.0.0.1", "--port", _SERVICE, "bench.wake.restate_service:app"),
    )


async def _register() -> bool:
    """Whether the server knows the service, and takes events for it."""
    try:
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            service = {"uri": f"http://127.0.0.1:{_SERVICE}"}
            async with (
                session.post(f"http://127.0.0.1:{_ADMIN}/deployments", json=service),
                session.get(f"http://127.0.0.1:{_INGRESS}/restate/health") as health,
            ):
                return "Agent" in await health.text()
    except aiohttp.ClientError:
        return False
