"""The run as a DBOS workflow, on a queue with a partition for each user.

With its name as an argument it is a worker, and with none the publisher.
"""

import os
import sys
import threading

import uvloop
from dbos import DBOS, DBOSClient

from bench.wake import lanes, steps
from bench.wake.workload import ANSWER, THOUGHT, TOOL_RESULT, event_of

_URL = os.environ["URL"]
_VERSION = "1"

# Plain functions in threads, which DBOS runs faster than coroutines.
model, send = DBOS.step()(steps.said), DBOS.step()(steps.note_send)


@DBOS.step()
def tool() -> str:
    return TOOL_RESULT


@DBOS.workflow(name="wake")
def wake(event: dict[str, str], user: str) -> None:
    model(THOUGHT)
    tool()
    model(ANSWER)
    send(event["id"], user)


def _work(name: str) -> None:
    DBOS(
        config={
            "name": "wake",
            "system_database_url": _URL,
            "application_version": _VERSION,
            "executor_id": name,
            "log_level": "WARNING",
            "enable_otlp": False,
            "sys_db_pool_size": 4,
        }
    )
    DBOS.launch()
    DBOS.register_queue(
        "wake", partition_concurrency=1, worker_concurrency=250, polling_interval_sec=0.01
    )
    print("working", flush=True)
    threading.Event().wait()


def _publisher() -> lanes.Publish:
    client = DBOSClient(system_database_url=_URL)
    queue = {"queue_name": "wake", "workflow_name": "wake", "app_version": _VERSION}
    return lambda user, id: client.enqueue_async(
        {**queue, "workflow_id": id, "queue_partition_key": user}, event_of(id), user
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        _work(sys.argv[1])
    else:
        uvloop.run(lanes.serve(_publisher()))
