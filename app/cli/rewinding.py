"""What the replay commands do."""

import sys
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, NamedTuple

import uvloop

from reveil.cli import printing
from reveil.cli.connecting import run_with_client
from reveil.cli.signals import until_stopped
from reveil.cli.terminal import show
from reveil.client import connect
from reveil.config.agent import Agent
from reveil.config.errors import InvalidInputError
from reveil.loader import load_agent
from reveil.logs import configure_logs
from reveil.operations.pages import moment
from reveil.operations.playback import Scene, as_json, play_back

if TYPE_CHECKING:
    from reveil.replay import Act, Comparison, Episode

_STOPPED = 3
_MOST_IN_CAUSE = 120


class Options(NamedTuple):
    """What a replay and a fork share."""

    agent: str | None
    file: str | None
    hooks: bool
    most_usd: float
    json: bool


def show_run(agent: str | None, run: str, user: str | None, step: int | None, json: bool) -> None:
    """Print a run's scenes, or the prompt of one of its steps."""
    if step is not None:
        prompt = run_with_client(agent, lambda client: client.prompts.get(run, step, user=user))
        return printing.as_json(prompt)
    played = run_with_client(agent, lambda client: play_back(client, run, user=user))
    if json:
        return printing.as_json(played)
    show(f"Run {played.id} of {played.user}, {_time(played.began)}\n")
    return _scenes(played.scenes)


def replay_user(options: Options, user: str, since: str, until: str | None, all: bool) -> None:
    """Print how another definition differs from the record."""
    from reveil.replay import replay

    definition = _load(options)
    assert definition

    async def work() -> int:
        async with connect(options.agent) as client:
            now = moment(await client.broker.now())
            with printing.progress("Events replayed:") as count:
                compared = await replay(
                    client,
                    definition,
                    user=user,
                    since=_when(since, now),
                    until=_when(until, now) if until else None,
                    hooks=options.hooks,
                    most_usd=options.most_usd,
                    report=lambda done, _: count(done),
                )
        if options.json:
            printing.as_json(compared)
        else:
            show(f"{compared.user}, {_time(compared.since)} to {_time(compared.until)}")
            _differences(compared, all)
        return _STOPPED if compared.stopped else 0

    sys.exit(uvloop.run(until_stopped(work())))


def fork_run(
    options: Options, run: str, at: int, user: str | None, result: str | None, error: str | None
) -> None:
    """Print a branch, and how it differs from its run."""
    from reveil.replay import fork

    definition = _load(options)

    async def work() -> int:
        async with connect(options.agent) as client:
            with printing.progress("Taking the steps again, from step") as count:
                count(at)
                branch = await fork(
                    client,
                    run,
                    at=at,
                    user=user,
                    agent=definition,
                    result=result,
                    error=error,
                    hooks=options.hooks,
                    most_usd=options.most_usd,
                )
        if options.json:
            printing.as_json(branch)
        else:
            show(f"Run {run} of {branch.user}, {_time(branch.since)}\n")
            _scenes(scene for scene in branch.scenes if scene.step <= branch.kept)
            show("---- the branch")
            _scenes(scene for scene in branch.scenes if scene.step > branch.kept)
            _differences(branch, all=False)
        return _STOPPED if branch.stopped else 0

    sys.exit(uvloop.run(until_stopped(work())))


def _load(options: Options) -> Agent | None:
    configure_logs("error")
    return load_agent(options.file, options.agent) if options.file else None


def _when(text: str, now: datetime) -> datetime:
    from reveil.evals import times

    with suppress(InvalidInputError):
        return now - times.duration(text.removesuffix(" ago"))
    try:
        return times.moment(text, "UTC")
    except InvalidInputError:
        raise InvalidInputError(
            f'{text!r} is neither a time such as "2027-03-01 09:00" nor an age such as "3d"'
        ) from None


def _scenes(scenes: Iterable[Scene]) -> None:
    for scene in scenes:
        _hanging(
            f"{scene.step:3} {scene.seconds:6.1f}s ${scene.usd:.4f}  {scene.kind:10}", scene.text
        )


def _differences(compared: "Comparison", all: bool) -> None:
    for episode in compared.episodes:
        if all or not episode.same:
            _episode(episode)
    differing = sum(not episode.same for episode in compared.episodes)
    show(f"\n{differing} of {len(compared.episodes)} differ.\n\n{'RECORDED':>25}{'REPLAYED':>12}")
    for name in compared.recorded.__struct_fields__:
        old, new = getattr(compared.recorded, name), getattr(compared.replayed, name)
        form = ".4f" if name == "usd" else ","
        change = f"{new - old:>+12{form}}" if new != old else ""
        show(f"{name.replace('_', ' '):13}{old:>12{form}}{new:>12{form}}{change}")
    show(f"\nIts model calls cost ${compared.usd_spent:.4f}.")
    for note in compared.notes:
        _hanging("Note: ", note)
    if compared.stopped:
        _hanging("Stopped early: ", compared.stopped)


def _episode(episode: "Episode") -> None:
    sides = episode.recorded, episode.replayed
    cause = textwrap.shorten(episode.cause, _MOST_IN_CAUSE, placeholder="…")
    costs = " → ".join(f"${side.usd:.4f}" if side else "no run" for side in sides)
    show(f"\n{_time(episode.at)}  {cause}  ({costs})")
    old, new = ([*map(_act, side.acts)] if side else [] for side in sides)
    for change, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        marked = {" ": old[a:b]} if change == "equal" else {"-": old[a:b], "+": new[c:d]}
        for mark, acts in marked.items():
            for kind, text in acts:
                _hanging(f"  {mark} {kind:8}", text)


def _act(act: "Act") -> tuple[str, str]:
    return act.kind, f"{act.tool} {as_json(act.input)}" if act.tool else act.text


def _hanging(start: str, text: str) -> None:
    """Further lines are indented, so that no text can pose as a line of the report."""
    show(start + f"\n{' ' * len(start)}".join(text.splitlines()))


def _time(at: datetime) -> str:
    return f"{at:%Y-%m-%dT%H:%M:%SZ}"
