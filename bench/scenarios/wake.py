"""wake: 1,000 users, and for each event one durable run of model, tool, model, send."""

import os
from functools import partial
from unittest.mock import patch

from bench.harness import BenchError, NotMeasuredError
from bench.harness.deployment import SEPARATE_ROLES
from bench.harness.trials import Figures, System, Trial
from bench.wake import on_dbos, on_restate, on_reveil, on_temporal
from reveil.local.binaries import find_binary


async def synced(trial: Trial) -> Figures:
    """Local servers take the first nats-server on PATH, and have it sync each write if it can."""
    given = trial.options.synced_nats
    folders = [str(given.parent)] if given else []
    with patch.dict(os.environ, PATH=os.pathsep.join([*folders, *os.get_exec_path()])):
        found = find_binary("nats-server", oldest=(2, 9), formula="nats-server")
        if given and (found.path != given or found.version < (2, 10)):
            raise BenchError(f"{given} is not a program named nats-server, of 2.10 or later")
        if found.version < (2, 10):
            raise NotMeasuredError("it needs NATS 2.10 or later; give one with --synced-nats")
        return await on_reveil.measure(trial)


SYSTEMS = (
    System("restate", on_restate.measure, install=on_restate.install, offline=True),
    System("temporal", on_temporal.measure, install=on_temporal.install, offline=True, rounds=1),
    System("dbos", on_dbos.measure, install=on_dbos.install, offline=True, rounds=1),
    System("reveil", on_reveil.measure),
    System("reveil-synced", synced),
    System("reveil-roles", partial(on_reveil.measure, layout=SEPARATE_ROLES)),
    System("reveil-function", partial(on_reveil.measure, env={"WAKE_MODEL": "function"}), rounds=1),
    System("reveil-sdk", on_reveil.measure_through_sdk, rounds=1),
)
BASELINE = "restate"
