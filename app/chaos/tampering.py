"""What a drill does to its processes from inside, so that the runtime needs no switch for it."""

import os
import signal
import sys
import time
from hashlib import sha1
from typing import Any
from unittest.mock import patch

from reveil.actors.agent.wake import Wake
from reveil.broker.change import Change
from reveil.broker.queues import outbox
from reveil.broker.servers import scripts
from reveil.chaos.ledger import Ledger
from reveil.chaos.plan import Plan
from reveil.config.errors import ConfigError
from reveil.config.journal import Entry, Started


def apply(plan: Plan, ledger: Ledger) -> None:
    """SIGUSR1 then sets the clock wrong, and SIGUSR2 is a crash that keeps the process id."""
    _let_clock_be_skewed(ledger)
    signal.signal(signal.SIGUSR2, lambda *_: os.execv(sys.executable, sys.orig_argv))
    # A model that hangs would otherwise hold its run for two minutes.
    patch("reveil.connectors.claude._IDLE_SECONDS", 3 * plan.takeover).start()
    if plan.without:
        _SABOTAGE[plan.without]()


def _let_clock_be_skewed(ledger: Ledger) -> None:
    true_ns, skew = time.time_ns, 0

    def set_clock(*_: object) -> None:
        nonlocal skew
        skew = int(ledger.gate("skew").read_text()) * 10**9
        ledger.write("skewed", str(skew))

    patch("time.time_ns", lambda: true_ns() + skew).start()
    patch("time.time", lambda: (true_ns() + skew) / 1e9).start()
    signal.signal(signal.SIGUSR1, set_clock)


def _without_fence() -> None:
    """Whoever commits is taken for the holder, at the right step."""
    check, source = "if holder ~= fence then return 0 end", scripts.COMMIT.source
    if check not in source:
        raise ConfigError("the commit script has changed, and its fence cannot be found")
    scripts.COMMIT.source = source.replace(check, "last = step - 1")
    scripts.COMMIT.sha = sha1(scripts.COMMIT.source.encode()).hexdigest()


def _without_dedup() -> None:
    patch("reveil.config.events._Inbound.fingerprint", lambda _: "").start()


def _without_mark() -> None:
    record = Wake.record

    def record_all_but_marks(wake: Wake, entry: Entry) -> None:
        if not isinstance(entry, Started):
            record(wake, entry)

    patch.object(Wake, "record", record_all_but_marks).start()


def _without_order() -> None:
    add = outbox.add

    def add_in_front(*args: Any, **kwargs: Any) -> Change:
        change = add(*args, **kwargs)
        writes = [("LPUSH", *w[1:]) if w[0] == "RPUSH" else w for w in change.writes]
        return Change(writes, change.guards, change.rings)

    patch.object(outbox, "add", add_in_front).start()


_SABOTAGE = {
    "fence": _without_fence,
    "dedup": _without_dedup,
    "mark": _without_mark,
    "order": _without_order,
}
