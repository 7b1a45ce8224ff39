"""The Lua scripts, each with the shared heads that it needs."""

from hashlib import sha1
from importlib.resources import files


class Script:
    """A script's source, and the hash by which Redis knows it."""

    def __init__(self, *names: str, when_full: bool = True) -> None:
        # A full Redis refuses new work at its start, but lets work under way finish and drain.
        shebang = "#!lua flags=allow-oom" if when_full else "#!lua"
        folder = files("reveil.broker") / "lua"
        parts = [(folder / f"{name}.lua").read_text() for name in ("prelude", *names)]
        self.source = "\n".join([shebang, *parts])
        self.sha = sha1(self.source.encode(), usedforsecurity=False).hexdigest()


CLAIM = Script("inbox", "announce", "tombstone", "claim", when_full=False)
COMMIT = Script("inbox", "commit")
TRANSACT = Script("transact")
NOW = Script("now")
DUE = Script("due")
LEASE = Script("lease")
SENT = Script("sent")
PACE = Script("pace")
FLOOR = Script("floor")
RESCUE = Script("announce", "tombstone", "rescue")
REWIND = Script("announce", "rewind")
TAKEN = Script("taken")
RETIRE = Script("announce", "retire")
