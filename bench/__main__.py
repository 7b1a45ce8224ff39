"""The command behind `bench/run`."""

import importlib
import pkgutil
import signal
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Annotated

import msgspec
from cyclopts import App, Parameter
from cyclopts.types import ExistingFile, PositiveFloat, PositiveInt

from bench import chart, scenarios, targets
from bench.harness import WORK, BenchError, growth, isolation, report, tools
from bench.harness.trials import Options, Result, System, run_rounds
from reveil.config.errors import ConfigError

app = App(name="bench/run", version_flags=(), default_parameter=Parameter(negative=()))


@app.default
def main(
    *scenario: str,
    events: PositiveInt = 15_000,
    samples: PositiveInt = 100,
    rounds: PositiveInt = 3,
    days: PositiveInt = 365,
    scale: PositiveFloat = 1,
    only: list[str] | None = None,
    json: Path = WORK / "results.json",
    plot: Path = WORK / "targets.svg",
    update: bool = False,
    synced_nats: ExistingFile | None = None,
    profile: Path | None = None,
    isolated: Annotated[bool, Parameter(show=False)] = False,
) -> None:
    """Measure Reveil beside its peers, and print a table for each scenario and one of targets.

    Args:
        scenario: Modules of bench/scenarios; by default those that have targets.
        events: Events in a measure of throughput.
        samples: Events in a measure of latency.
        rounds: Turns that each system gets. The table holds the medians.
        days: Days that `year` plays.
        scale: What the loads and the numbers of users are multiplied by.
        only: Measure this system alone; repeat it for several.
        json: Save every round's figures in this file.
        plot: Draw the targets in this SVG file.
        update: Keep the other scenarios' figures in that JSON file, and show their targets too.
        synced_nats: A nats-server of 2.10 or later, for `reveil-synced`.
        profile: Save py-spy's folded stacks of one worker in this folder. It slows that worker.
    """
    modules = _load(scenario or targets.SCENARIOS)
    plan = _choose(modules, only or [])
    systems = [system for chosen in plan.values() for system in chosen]
    WORK.mkdir(exist_ok=True)
    for path in (json, plot):
        if not path.parent.is_dir():
            raise BenchError(f"there is no folder {path.parent} for {path.name}; make it first")
    results = _read(json) if update else {}
    if not isolated:
        for install in {system.install for system in systems if system.install}:
            install()
        if profile:
            tools.install_python("py-spy")
        if any(system.offline for system in systems):
            isolation.restart_with("--isolated")

    profile, synced_nats = (path and path.absolute() for path in (profile, synced_nats))
    options = Options(events, samples, rounds, profile, days, scale, synced_nats)
    for name, chosen in plan.items():
        module = modules[name]
        own = replace(options, rounds=getattr(module, "ROUNDS", rounds))
        results[name] = result = run_rounds(name, chosen, own)
        _show(module, result)
        json.write_bytes(msgspec.json.format(msgspec.json.encode(results, enc_hook=str)))
    if verdicts := targets.judge(results):
        targets.print_table(verdicts)
        plot.write_text(chart.draw(verdicts))
        print(f"The plot is in {plot}")
    print(f"The figures are in {json}")
    if failed := [name for name in plan if results[name].failed]:
        raise BenchError(f"a trial did not count in {', '.join(failed)}")


def _show(module: ModuleType, result: Result) -> None:
    title = module.__doc__ or module.__name__
    if result.rounds and getattr(module, "TWO_SIZES", False):
        growth.print_table(title, result.rounds)
    elif result.rounds:
        report.print_table(title, result.rounds, getattr(module, "BASELINE", None))
    print(result.machine, flush=True)
    for system, cause in (result.left_out | result.failed).items():
        print(f"{system} has no figures: {cause}", flush=True)


def _read(json: Path) -> dict[str, Result]:
    try:
        return msgspec.json.decode(
            json.read_bytes(), type=dict[str, Result], dec_hook=lambda kind, text: kind(text)
        )
    except (OSError, msgspec.DecodeError) as error:
        raise BenchError(f"--update cannot read {json}: {error}") from None


def _load(names: tuple[str, ...]) -> dict[str, ModuleType]:
    known = [module.name for module in pkgutil.iter_modules(scenarios.__path__)]
    for name in set(names) - set(known):
        raise BenchError(f'there is no scenario "{name}"; choose from {", ".join(known)}')
    return {name: importlib.import_module(f"bench.scenarios.{name}") for name in names}


def _choose(modules: dict[str, ModuleType], only: list[str]) -> dict[str, list[System]]:
    known = sorted({system.name for module in modules.values() for system in module.SYSTEMS})
    for name in set(only) - set(known):
        raise BenchError(f'there is no system "{name}"; choose from {", ".join(known)}')
    return {
        name: chosen
        for name, module in modules.items()
        if (chosen := [system for system in module.SYSTEMS if system.name in (only or known)])
    }


if __name__ == "__main__":
    # The servers are in sessions of their own, so they would outlive an end with no clean-up.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        app()
    except (BenchError, ConfigError) as error:
        sys.exit(f"bench: {error}")
