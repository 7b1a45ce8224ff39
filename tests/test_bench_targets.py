"""The scenarios behind the targets run through the real roles, and a verdict follows its figure."""

import sys
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest

sys.path.append(str(Path(__file__).parent.parent))

from bench import chart, targets
from bench.harness import BenchError, NotMeasuredError, trials
from bench.harness.processes import Processes
from bench.harness.stage import Stage
from bench.harness.trials import Options, Result, System, Trial
from bench.scenarios import waiting
from bench.sleepers import population
from reveil import Agent, Schedule
from reveil.testing import FunctionModel, say


def verdicts(scale=1, failed=None, **rounds):
    result = Result("", Options(1, 1, scale=scale), rounds, failed or {})
    return {verdict.target.title: verdict for verdict in targets.judge({"wake": result})}


@pytest.mark.parametrize(("ours", "word"), [(300, "met"), (299, "missed")])
def test_a_target_is_met_by_the_ratio_to_its_baseline(ours, word):
    found = verdicts(restate=[{"runs a second": 100}], reveil=[{"runs a second": ours}])
    assert found["runs a second"].word == word
    assert found["runs a second, NATS synced"].word == "not measured"
    drawn = ElementTree.fromstring(chart.draw(list(found.values())))
    assert word in drawn.itertext()


def test_no_target_is_met_without_its_baseline_at_a_small_scale_or_by_a_failed_trial():
    ours, peer = [{"runs a second": 900}], [{"runs a second": 1}]
    assert verdicts(reveil=ours)["runs a second"].word == "not measured"
    assert verdicts(0.1, reveil=ours, restate=peer)["runs a second"].word == "scaled down"
    assert verdicts(failed={"reveil": "lost"}, restate=peer)["runs a second"].word == "failed"


def test_a_failed_trial_voids_its_systems_rounds_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "WORK", tmp_path)

    async def play(outcomes, trial):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    scripts = {
        "good": [{"n": 1}, {"n": 2}],
        "bad": [{"n": 1}, BenchError("sent twice")],
        "absent": [NotMeasuredError("no server")],
    }
    systems = [System(name, partial(play, script)) for name, script in scripts.items()]
    result = trials.run_rounds("any", systems, Options(1, 1, rounds=2))
    assert result.rounds == {"good": [{"n": 1}, {"n": 2}]}
    assert result.failed["bad"].startswith("sent twice")
    assert result.left_out == {"absent": "no server"}


async def test_copied_users_are_listed_and_each_fires_once(bed):
    brief = Schedule("0 8 * * *", "Brief.", name="brief")
    model = FunctionModel(lambda request: say("Hello."))
    agent = Agent(name="copies", model=model, instructions="Be brief.", schedules=[brief])
    client = await bed.start(agent)
    users, stage = population.names("u", 40), Stage(None, client)
    await population.move_to_noon(client.broker)
    await client.publish(users[0], {"kind": "profile", "timezone": "UTC"})
    await bed.settle()
    await population.copy_user(client.broker, users[0], users[1:])

    assert [user.id for user in (await client.users.page()).items] == users
    await bed.advance(hours=21)
    assert list(await stage.replies(users, "Hello.")) == users
    await client.send(users[7], "Again.")
    with pytest.raises(BenchError, match=f"{users[7]} had 2 replies"):
        await stage.replies(users, "Hello.")


async def test_runs_wait_for_the_slow_model_at_once(tmp_path):
    with Processes(tmp_path) as processes:
        trial = Trial("smoke", Options(events=1, samples=1, scale=0.002), processes)
        figures = await waiting.measure(trial, seconds=1)

    assert figures["runs waiting at once"] == 10
    assert figures["batons lost"] == figures["model calls repeated"] == 0
