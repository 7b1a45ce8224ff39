"""What the commands of a rollout do, and print."""

import textwrap
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from reveil.cli import printing
from reveil.cli.acting import Done, perform
from reveil.cli.connecting import run_with_client
from reveil.cli.kinds import Kind
from reveil.cli.terminal import counted, show
from reveil.client import Client
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.rollout import SHADOW_USD_PER_DAY, Stage
from reveil.manifests.reading import read_manifest
from reveil.operations.pages import every
from reveil.operations.reviews import Review
from reveil.operations.rollout import Everyone, RolloutInfo


def stage(
    users: list[str] | None,
    shadow: bool,
    fraction: str | None,
    review: bool,
    usd_per_day: float | None,
    everyone: bool = False,
) -> Stage | Everyone | None:
    """The stage that the options name, if they name one."""
    if usd_per_day is not None and not shadow:
        raise InvalidInputError("--usd-per-day is for --shadow")
    if not review and (shadow or fraction is None):
        raise InvalidInputError("--no-review is for a --fraction that is no shadow")
    if not (users or shadow or fraction is not None):
        return "everyone" if everyone else None
    if everyone:
        raise InvalidInputError("--everyone takes no --user, --shadow or --fraction")
    return Stage(
        users=tuple(users) if users else None,
        fraction=None if fraction is None else _fraction(fraction),
        review=review,
        shadow=shadow,
        usd_per_day=SHADOW_USD_PER_DAY if usd_per_day is None else usd_per_day,
    )


def apply(
    agent: str | None, output: str, file: Path, stage: Stage | Everyone | None, dry_run: bool
) -> None:
    """Apply a manifest to the agent that it names."""
    named = read_manifest(file).name
    applied = run_with_client(
        agent or named, lambda client: client.rollout.apply(file, stage, dry_run=dry_run)
    )
    if output == "json":
        return printing.as_json(applied)
    workers = counted(applied.workers, "worker")
    if dry_run:
        return show(f"{workers} can load {file}; nothing was stored")
    show(f"{file} is {applied.version}, loaded by {workers}")
    return _show(applied.rollout)


def move(agent: str | None, output: str, version: str | None, to: Stage | Everyone | None) -> None:
    """Move a version to a stage. With neither, show where the rollout stands."""
    if isinstance(to, Stage):
        return report(agent, output, lambda client: client.rollout.stage(to, version))
    if version:
        raise InvalidInputError(
            f"give {version} a stage with --user, --shadow or --fraction, or `reveil promote` it"
        )
    return report(agent, output, lambda client: client.rollout.get())


def report(
    agent: str | None, output: str, work: Callable[[Client], Awaitable[RolloutInfo]]
) -> None:
    """Take a step, and show where the rollout then stands."""
    info = run_with_client(agent, work)
    printing.as_json(info) if output == "json" else _show(info)


def compare(
    agent: str | None, output: str, version: str | None, user: str | None, limit: int
) -> None:
    """Print a shadow's latest runs."""
    runs = run_with_client(
        agent, lambda client: client.versions.shadow_runs(version, user=user, limit=limit)
    ).items
    if output == "json":
        return printing.as_json(runs)
    for run in runs:
        show(f"{run.id}  {run.user}  {run.outcome}  ${run.usd:.4f}  {', '.join(run.tools)}".strip())
        for label, texts in (("live", run.live), ("shadow", run.shadow)):
            for text in texts or ["(nothing)"]:
                show(f"  {label:8}{textwrap.indent(text, ' ' * 10).lstrip()}")
    return None if runs else printing.remark("The shadow has ended no run yet.")


def decide(
    agent: str | None,
    output: str,
    verb: Literal["accept", "reject"],
    id: str | None,
    user: str | None,
    all: bool,
    words: str | None,
) -> None:
    """Accept or reject one waiting message, or all."""
    if all and (id is not None or (verb == "accept" and words is not None)):
        raise InvalidInputError("--all takes no id and no --text")

    def one(client: Client, id: str, user: str) -> Awaitable[Review]:
        if verb == "accept":
            return client.reviews.accept(id, user=user, text=words)
        return client.reviews.reject(id, user=user, reason=words)

    async def work(client: Client) -> Done:
        if not all:
            review = await one(client, *Kind("review").identify(id, user))
            return Done(f"message {review.id} {verb}ed", review)
        # Listed first, or what is written meanwhile could be let go unseen, and without end.
        waiting = [each async for each in every(partial(client.reviews.page, user=user))]
        done = []
        with printing.progress(f"{verb.capitalize()}ing") as count:
            for each in waiting:
                with suppress(NotFoundError):
                    done.append(await one(client, each.id, each.user))
                count(len(done))
        return Done(f"{counted(len(done), 'message')} {verb}ed", done)

    perform(agent, output, work)


def _show(info: RolloutInfo) -> None:
    printing.table(info.versions, Kind("version").columns)
    if info.stage and info.stage.users:
        printing.remark(f"Named: {textwrap.shorten(' '.join(info.stage.users), 300)}")
    if info.waiting:
        printing.remark(f"{info.waiting:,} waiting for review: see `reveil get reviews`.")


def _fraction(text: str) -> float:
    number = text.strip().removesuffix("%")
    with suppress(ValueError):
        if text.strip().endswith("%"):
            if 0 < (percent := float(number.replace(",", "."))) <= 100:
                return percent / 100
        elif 0 < (fraction := float(number)) < 1:  # 1 could mean one in a hundred, or all
            return fraction
    raise InvalidInputError(f'--fraction {text} is not clear; write "10%" or 0.1, up to "100%"')
