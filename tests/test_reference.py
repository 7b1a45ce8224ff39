"""The reference names all that the code has, and nothing else."""

import inspect
import re
import tomllib
from importlib import import_module
from typing import get_args
from unittest.mock import Mock

import msgspec
import pytest
from manual import ROOT, code, command_line, rows, samples, text
from test_public_names import NAMES

from reveil import Agent, Client, Settings
from reveil.broker.servers.streams import stream_names
from reveil.broker.subjects import Subjects
from reveil.config.actions import Action
from reveil.config.events import Due, Inbound, Posted, decode_event
from reveil.config.names import Address
from reveil.config.notices import NOTICES
from reveil.config.outbound import Outbound, Outcome

API = text("api.md")


def fields(struct):
    return {field.encode_name for field in msgspec.structs.fields(struct)}


def first_cells(text):
    return {name for row in rows(text) for name in code(row[0])}


def methods(cls):
    return {name for name in dir(cls) if not name.startswith("_")}


@pytest.mark.parametrize("module", NAMES)
def test_public_names(module):
    places = {row[0]: row[1] for row in rows(API)}
    place = places.get(f"`{module}`") or text("api.md", "`reveil`")
    assert code(place) - {"bash"} == set(import_module(module).__all__)


def test_options_of_an_agent():
    listed = first_cells(text("api.md", "Agent's options"))
    assert listed == set(inspect.signature(Agent).parameters)


def test_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert first_cells(text("api.md", "Extras")) == set(project["optional-dependencies"])


def test_operations_of_a_client():
    groups = {f"client.{name}": type(group) for name, group in vars(Client(Mock())).items()}
    del groups["client.broker"]
    listed = {row[0].strip("`"): code(row[1]) for row in rows(text("api.md", "The client"))}
    assert listed == {name: methods(cls) for name, cls in (groups | {"client": Client}).items()}


def commands(app, before=""):
    for name in app:
        if name.startswith("-"):
            continue
        if not app[name].default_command:
            yield from commands(app[name], f"{name} ")
            continue
        arguments = [each for each in app[name].assemble_argument_collection() if each.show]
        options = {each.name for each in arguments if each.name.startswith("--")}
        yield before + name, options - {"--agent", "--output"}


def test_commands_and_their_options():
    listed = {
        re.match(r"`([a-z -]*[a-z])", row[0])[1]: code(row[1].replace("--no-", "--"))
        for row in rows(text("commands.md"))
    }
    assert listed == dict(commands(command_line()))


def test_settings_and_their_defaults():
    def shown(value):
        if isinstance(value, bool):
            return str(value).lower()
        return f"{value:,.0f}" if isinstance(value, int | float) else value or ""

    listed = {
        name: row[1].partition(" ")[0].strip("`")
        for row in rows(text("settings.md"))
        for name in code(row[0])
    }
    defaults = Settings.model_fields.items()
    assert listed == {f"REVEIL_{name.upper()}": shown(field.default) for name, field in defaults}


def test_subjects_and_streams():
    names, listed = Subjects("reveil", "<agent>"), code(text("subjects.md"))
    subjects = {
        *(names.inbox(Address("<user>", thread)) for thread in ("", "<name>")),
        *(names.objects("<user>", keep=keep) for keep in (True, False)),
        names.bell("<queue>"),
    }
    others = methods(Subjects) - {"inbox", "objects", "bell", "address", "everything_out"}
    subjects |= {getattr(names, method)("<user>") for method in others}
    assert {each for each in listed if each.startswith("reveil.<")} == subjects
    assert {name.rpartition("__")[2] for name in stream_names(names)} <= listed


@pytest.mark.parametrize(
    ("heading", "structs"),
    [("Events", set(get_args(Inbound)) - {Due, Posted}), ("What goes out", get_args(Outbound))],
)
def test_fields_of_each_kind(heading, structs):
    listed = {}
    for kinds, names, *_ in rows(text("subjects.md", heading)):
        for kind in code(kinds):
            listed.setdefault(kind, set()).update(code(names))
    common = listed.pop("*")
    actual = {struct.__struct_config__.tag: fields(struct) for struct in structs}
    assert {kind: names | common for kind, names in listed.items()} == actual


def test_fields_of_an_action():
    listed = first_cells(text("subjects.md", "Actions"))
    assert listed == fields(Action)


def test_outcomes_and_the_codes_of_notices():
    outcomes = first_cells(text("runs.md", "Outcomes"))
    assert outcomes == set(get_args(Outcome))
    assert set(NOTICES["en"]) - outcomes <= code(text("subjects.md", "Notices"))


def test_the_samples_of_events_are_events():
    lines = samples(text("events.md"), "json")[0].splitlines()
    assert len({type(decode_event(line.encode())) for line in lines}) == len(lines) > 1
