"""The manual points only at what exists."""

import re

import pytest
from manual import PAGES, ROOT, code, name_of, text


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    titles = [re.sub(r"\]\(.*?\)", "", title) for title in titles]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_files_that_a_page_names_exist(page):
    ours = (
        r"(actors|app|bench|broker|config|connectors|deploy|docs|examples|scripts|tests)/[\w./-]*"
    )
    named = [each for each in code(page.read_text()) if re.fullmatch(ours, each)]
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_architecture_has_each_folder_of_the_broker_and_the_agent():
    files = [*ROOT.glob("broker/*/__init__.py"), *ROOT.glob("actors/agent/*/__init__.py")]
    assert {f"{name_of(file.parent)}/" for file in files} <= code(text("architecture.md"))


def test_each_guarantee_names_tests_that_exist():
    sources = "\n".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text())
    assert len(named) >= 10
    assert [name for name in named if f"def {name}(" not in sources] == []


def test_every_page_is_in_the_readme():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
