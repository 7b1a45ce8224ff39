# ruff: noqa: RUF001
import re

import pytest
from notes import NOTES
from support import in_turn, make_agent

from reveil import InvalidInputError, NotFoundError
from reveil.broker.memories import conversations, ranking
from reveil.testing import call, result_text, say, tool_results

PASSAGES = {
    "dentists": "The dentist is on Tuesday",
    "CAFE": "Un café près de la gare",
    "strasse": "Sie wohnt in der Hauptstadt, Lange Straße",
    "МОСКВ": "Живёт в Москве",
    "καφες": "ΚΑΦΈΣ το πρωί",
    "寿司": "彼女は寿司が好きです",
    "猫": "她有一只猫",
    "서울": "그녀는 서울에서 일해요",
    "กาแฟ": "ฉันชอบกาแฟมาก",
    "किताब": "यह किताब अच्छी है",
    "كتاب": "هذا كِتَاب جديد",
    "ılık": "ILIK su",
    'NOT "zebra* (': "a\0 zebra",
}


@pytest.mark.parametrize("query", PASSAGES)
def test_query_finds_its_passage_in_any_script_and_case(query):
    texts = list(PASSAGES.values())
    found = ranking.rank(ranking.terms(query), [("", text) for text in texts], 5)
    assert [texts[place] for place in found] == [PASSAGES[query]]


async def test_model_finds_notes_and_old_sessions_of_any_thread_and_reads_on(bed, model):
    client = await bed.start(make_agent())
    model.script = lambda request: say("Noted.")
    await client.send("bob", "my locker code is 9999")
    for thread, text in (("gym", "The locker code is 4711"), ("gym", "a code review"), ("", "hi")):
        await client.send("ada", text, thread=thread)
        await bed.advance(hours=1)
    await client.memory.write(NOTES, "# Gym\n" + "filler " * 900 + "a blue locker", user="ada")

    def read_on(request):
        return call("search_memory", session=re.search(r"session (\w+)", result(request))[1])

    def result(request):
        return result_text(tool_results(request)[0])

    model.script = in_turn(call("search_memory", query="Locker code"), read_on, say("4711"))
    await client.send("ada", "what is my locker code?")
    best, *others, reach = result(model.requests[-2]).splitlines()
    assert "4711" in best and len(others) == 2
    assert any(line.startswith(f"{NOTES}:2:") and len(line) < 300 for line in others)
    assert reach == "Searched 1 files and 3 sessions."
    assert re.fullmatch(r'.* user: ".*4711"\n.* agent: "Noted."', result(model.requests[-1]))

    [his] = (await client.memory.search("locker", user="bob")).hits
    with pytest.raises(NotFoundError):
        await client.memory.conversation(his.session, user="ada")
    with pytest.raises(InvalidInputError):
        await client.memory.search("?!", user="ada")


async def test_search_reads_the_latest_sessions_and_says_that_it_stopped(bed, monkeypatch):
    client = await bed.start(make_agent(session_idle_seconds=0))
    for n in range(5):
        await client.send("ada", f"fig {n}", thread="odd" * (n % 2))
    assert (await client.memory.search("fig", user="ada")).whole
    monkeypatch.setattr(conversations, "MOST_SESSIONS", 3)
    found = await client.memory.search("fig", user="ada")
    assert (found.sessions, found.whole) == (3, False)
    assert [hit.text for hit in found.hits if hit.who == "user"] == ["fig 4", "fig 3", "fig 2"]
