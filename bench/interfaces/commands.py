"""The command line. Each command is a new process, and is timed once. The last erases the user."""

from functools import partial

from bench.harness.growth import GROWS
from bench.interfaces.prose import prose
from bench.interfaces.world import AGENT_FILE, USER, World
from bench.sleepers.population import until_quiet

_LISTS = ("agents", "users", "runs", "timers", "requests", "dead-letters", "outbox")
_CASE = """\
name: case{number}
tools:
  add_label:
    result: Made.
steps:
  - say: "{text} !label"
must:
  - ran: add_label
"""


async def measure(world: World) -> None:
    client, own = world.stage.client, ("--user", USER)
    requests, letters, actions, timers = [
        [item.id for item in (await listing.page(user=USER)).items]
        for listing in (client.requests, client.dead_letters, client.actions, client.timers)
    ]
    cases = world.stage.trial.processes.folder / "cases.yaml"
    cases.write_text(
        "---\n".join(_CASE.format(number=n, text=prose(60)) for n in range(4 * world.size))
    )
    commands = {
        "--help": (),
        "init": (),
        "doctor --no-model": (),
        "top": (),
        **{f"get {kind}": () for kind in _LISTS},
        "get actions": own,
        "get memory": own,
        "get users --all" + GROWS: (),
        "describe user": (USER,),
        "describe run": (world.run,),
        "case": (world.run,),
        "replay": (world.run, *own),
        "fork": (world.run, *own, "--at", 2, "--with", AGENT_FILE),
        "replay --since 1d" + GROWS: (*own, "--with", AGENT_FILE),
        "send": (USER, prose(200)),
        "chat": (USER,),
        "approve": (requests[0], *own),
        "deny": (requests[1], *own),
        "undo": (actions[0], *own),
        "delete timer": (timers[0], *own),
        "delete dead-letter": (letters[0], *own),
        "trigger": ("brief", *own),
        "suspend user": (USER,),
        "resume user": (USER,),
        "link": (USER,),
        "memory write": ("/memories/new.md", prose(1_000), *own),
        "memory search" + GROWS: (prose(21), *own),
        "eval" + GROWS: (AGENT_FILE, cases),
        "export" + GROWS: (USER,),
        "backup" + GROWS: ("backup.tar",),
        "erase --yes" + GROWS: (USER,),
    }
    for label, arguments in commands.items():
        await until_quiet(client.broker)
        words = (*label.removesuffix(GROWS).split(), *arguments)
        run = partial(world.reveil, *words, typed="Hello.\n")
        await world.time(f"reveil {label}", run, repeats=1)
