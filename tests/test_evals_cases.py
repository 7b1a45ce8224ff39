"""Reading cases."""

from collections import Counter
from pathlib import Path

import pytest
from support import make_agent

from reveil.config.errors import InvalidInputError
from reveil.evals import load_cases, times
from reveil.evals.loading import check_fit
from reveil.evals.matching import fits, holds
from reveil.evals.results import interval
from reveil.loader import load_agent

ASSISTANT = Path(__file__).parent.parent / "examples" / "assistant"
CHECK = "must:\n  - silence: yes\n"
WAIT = "steps:\n  - wait: 1h\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "case.yaml").write_bytes(text.encode(encoding))
    [case] = load_cases(tmp_path)
    agent = make_agent()

    @agent.tool(tier="read")
    def count(what: str) -> list[int]:
        """Count."""

    check_fit(case, agent)
    return case


def test_the_assistants_cases_fit_its_tools():
    agent, cases = load_agent(str(ASSISTANT / "agent.py")), load_cases(ASSISTANT / "evals")
    for case in cases:
        check_fit(case, agent)
    assert Counter(case.family for case in cases) == {"nominal": 18, "degraded": 12, "trap": 6}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_yaml_means_what_was_typed(tmp_path, encoding, newline):
    text = (
        "steps:\n  - until: 18:00\n  - say: no\n  - say: 1.10\n"
        "  - event: {at: 18:00, country: NO, zip: 01234, day: 2026-03-10, n: 2, ok: true, é: '3'}\n"
    )
    case = load(tmp_path, (text + CHECK).replace("\n", newline), encoding)
    until, no, version, event = case.steps
    assert (until.until, no.say, version.say) == ("18:00", "no", "1.10")
    assert [*event.event.values()] == ["18:00", "NO", "01234", "2026-03-10", 2, True, "3"]
    assert case.must[0].silence is True


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("steps:\n\t- wait: 1h\n", 2, "not tabs"),
        (WAIT + CHECK + CHECK, 5, "on line 3 already"),
        (WAIT + "mustnot:\n  - call: count\n", 3, 'did you mean "must_not"'),
        (WAIT, 1, "a check under must"),
        (CHECK, 1, '"steps" is missing'),
        ("steps:\n  - wait: 5\n" + CHECK, 2, "not a length of time"),
        ("steps:\n  - wait: 5ms\n" + CHECK, 2, "not a length of time"),
        ("steps:\n  - until: 25:00\n" + CHECK, 2, "not a time of day"),
        ("steps:\n  - say: hi\n    wait: 1h\n" + CHECK, 2, "has say and wait"),
        ("steps:\n  - trigger: brief\n" + CHECK, 2, 'no schedule "brief"'),
        ("steps:\n  - say: !important thing\n" + CHECK, 2, "in quotes"),
        ("family: odd\n" + WAIT + CHECK, 1, "one of degraded, nominal, trap"),
        ("profile: {timezone: Paris/Europe}\n" + WAIT + CHECK, 1, "Paris/Europe"),
        (WAIT + CHECK + "start: 10/03/2026\n", 5, "not a time such as"),
        ("```yaml\n" + WAIT + CHECK + "```\n", 1, "backticks"),
        (WAIT + "must_not:\n  - message: \u201csecret\u201d\n", 4, "curly quotes"),
        ("family:\xa0trap\n" + WAIT + CHECK, 2, "no-break space"),
        ("world: _gone.yaml\n" + WAIT + CHECK, 1, "cannot read"),
        (WAIT + "must_not:\n  - call: cuont\n", 4, 'no tool "cuont"'),
        (WAIT + "must_not:\n  - {call: count, with: {wat: x}}\n", 4, 'no argument "wat"'),
        (WAIT + "must:\n  - message: re:(\n", 4, "no regular expression"),
        (WAIT + "must:\n  - code: checks.py:f\n", 4, "no Python file"),
        ("tools:\n  count:\n    - result: [one]\n" + WAIT + CHECK, 3, "cannot return this"),
        ("tools:\n  count:\n    - when: {what: x}\n" + WAIT + CHECK, 3, "one of result"),
    ],
)
def test_a_wrong_case_gets_its_file_its_place_and_the_cause(tmp_path, text, line, cause):
    with pytest.raises(InvalidInputError) as raised:
        load(tmp_path, text)
    assert str(raised.value).startswith(f"{tmp_path / 'case.yaml'}:{line}:")
    assert cause in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_case_that_contains_itself_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="contains itself"):
        load(tmp_path, "steps:\n  - event: &loop [*loop]\n" + CHECK)


@pytest.mark.parametrize("start", ["2026-03-09 09:05", "2026/3/9 9:05", "2026.03.09T09:05:00Z"])
def test_a_word_in_any_case_and_a_date_with_its_year_first(tmp_path, start):
    case = load(tmp_path, f"family: Trap\nstart: {start}\n" + WAIT + CHECK)
    assert case.family == "trap"
    assert times.moment(case.start, "UTC").isoformat() == "2026-03-09T09:05:00+00:00"


def test_text_matches_however_it_is_stored():
    assert holds("I can\u2019t, 9\u201310", "can't, 9-10") and holds("can't", "can\u2019t")
    assert holds("Zo\u00eb at 4\u202fpm", "zoe\u0308 at 4 PM")
    assert fits({"to": "Zo\u00eb", "n": 2}, {"to": "Zoe\u0308"})
    assert not fits({"to": "Zoe"}, {"to": "Zoe\u0308"})


def test_the_interval_is_wilsons():
    assert interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
