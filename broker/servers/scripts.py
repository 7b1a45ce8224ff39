"""The Lua scripts, each with the shared heads that it needs."""

from hashlib import sha1
from importlib.resources import files


class Script:
    """A script's source, and the hash by which Redis knows it.

    The last name is the script, and those before it are its heads. One EVALSHA can make many calls
    of it, which costs Redis and the caller far less than one for each.
    """

    def __init__(self, *names: str, when_full: bool = True) -> None:
        # A full Redis refuses new work at its start, but lets work under way finish and drain.
        shebang = "#!lua flags=allow-oom" if when_full else "#!lua"
        folder = files("reveil.broker") / "lua"
        *heads, body, tail = (
            (folder / f"{n}.lua").read_text() for n in ("prelude", *names, "each")
        )
        self.source = "\n".join(
            [shebang, *heads, "local function run(KEYS, args)", body, "end", tail]
        )
        self.sha = sha1(self.source.encode(), usedforsecurity=False).hexdigest()


CLAIM = Script("inbox", "announce", "tombstone", "claimed", "claim", when_full=False)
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
