"""The workload on DBOS, with PostgreSQL syncing each commit and a queue polled every 10 ms."""

import subprocess

from bench.harness import BenchError, isolation, tools
from bench.harness.trials import Figures, Trial
from bench.wake import peers

_PORT = 25432
_CONFIG = (
    *("listen_addresses=127.0.0.1", f"port={_PORT}", "unix_socket_directories="),
    *("shared_buffers=512MB", "max_wal_size=4GB", "max_connections=200"),
)
# PostgreSQL does not run as root, which is who everyone is in the benchmark's namespace.
_AS_NOBODY = ("unshare", "--map-user=nobody")


def install() -> None:
    tools.install_conda("postgresql", "18.6")
    tools.install_python("dbos==3.9.0", *peers.LIBRARIES)


async def measure(trial: Trial) -> Figures:
    isolation.require()
    data = trial.processes.folder / "postgres"
    initdb, postgres = (tools.conda_program("postgresql", name) for name in ("initdb", "postgres"))
    made = subprocess.run(
        [*_AS_NOBODY, initdb, "--auth=trust", "--encoding=UTF8", "--username=postgres", data],
        capture_output=True,
        text=True,
    )
    if made.returncode:
        raise BenchError(made.stderr.strip())
    settings = (f"--{setting}" for setting in _CONFIG)
    server = trial.processes.start("servers", *_AS_NOBODY, postgres, "-D", data, *settings)
    await trial.processes.until_logged(server, "ready to accept connections")
    url = f"postgresql://postgres@127.0.0.1:{_PORT}/postgres"
    try:
        return await peers.measure_program(trial, "bench.wake.dbos_service", url, share=1 / 5)
    finally:  # its children are in sessions of their own, which a kill of its group would miss
        await trial.processes.interrupt(server)
