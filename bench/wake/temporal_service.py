"""The run as a Temporal workflow for each user, which is signalled with each event.

With an argument it is a worker, and with none the publisher.
"""

import os
import sys
from collections import deque
from datetime import timedelta
from functools import partial

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from bench.wake import lanes, steps
from bench.wake.workload import ANSWER, THOUGHT, USERS, event_of

model, tool, send = map(activity.defn, (steps.model, steps.tool, steps.send))
# Local activities are the fastest kind: their results are recorded together, when the task ends.
step = partial(workflow.execute_local_activity, start_to_close_timeout=timedelta(seconds=60))


@workflow.defn(sandboxed=False)
class Agent:
    def __init__(self) -> None:
        self._inbox: deque[str] = deque()
        self._seen: set[str] = set()

    @workflow.signal
    def event(self, event: dict[str, str]) -> None:
        if event["id"] not in self._seen:
            self._seen.add(event["id"])
            self._inbox.append(event["id"])

    @workflow.run
    async def run(self) -> None:
        while True:
            await workflow.wait_condition(lambda: bool(self._inbox))
            id = self._inbox.popleft()
            await step(model, THOUGHT)
            await step(tool)
            await step(model, ANSWER)
            await step(send, args=(id, workflow.info().workflow_id))


async def _work(client: Client) -> None:
    worker = Worker(
        client,
        task_queue="wake",
        workflows=[Agent],
        activities=[model, tool, send],
        max_cached_workflows=2 * USERS,  # so that no history is ever replayed
        max_concurrent_workflow_tasks=20,
        max_concurrent_workflow_task_polls=8,
    )
    print("working", flush=True)
    await worker.run()


async def _main() -> None:
    client = await Client.connect(os.environ["URL"])

    async def publish(user: str, id: str) -> None:
        signal = {"start_signal": "event", "start_signal_args": [event_of(id)]}
        await client.start_workflow("Agent", id=user, task_queue="wake", **signal)

    await (_work(client) if sys.argv[1:] else lanes.serve(publish))


if __name__ == "__main__":
    uvloop.run(_main())
