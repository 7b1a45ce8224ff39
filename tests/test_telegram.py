import json
import logging

import aiohttp
import pytest
from chatting import MAIL, link, nth, start
from documents import pdf, picture, sources
from hypothesis import given, settings
from hypothesis import strategies as st
from mocks.telegram import TOKEN, TelegramMock, as_posted, flaw_of, person, refusal
from support import until, whole, write

from reveil import ConfigError, OutboundMessage, OutboundRequest
from reveil.channels import Telegram
from reveil.local import free_port

ADA, BOB, STRANGER, GROUP = 11, 22, 33, -500
OWLS = "\U0001f989" * 3000 + "\n\n" + "v1.2-rc!" * 500 + "\n\n```\n" + "x = 1<2\n" * 625 + "```"


@pytest.fixture
async def telegram():
    async with TelegramMock() as mock:
        yield mock
    assert not mock.refused


@pytest.fixture
async def mailed(bed, model, telegram):
    mailed = await start(bed, model, Telegram(TOKEN, base_url=telegram.url))
    await link(bed, "ada", "telegram", ADA, ADA)
    await link(bed, "bob", "telegram", BOB, BOB)
    return mailed


async def heard(bed, telegram):
    await until(lambda: not telegram.updates)
    await bed.settle()


def parts(text, kind=OutboundMessage, **fields):
    message = kind(id="m", user="ada", run="r", text=text, **fields)
    return [json.loads(part) for part in Telegram(TOKEN).split(message)]


def squeezed(text):
    return "".join(text.split())


async def test_stranger_spends_nothing_is_told_once_and_can_link(bed, model, telegram, mailed):
    for text in ("hi", "A" * 20, "hello?"):
        telegram.write(STRANGER, text)
    telegram.write(44, "/start " + await bed.client.links.code("cy"))
    telegram.write(55, "@helper_bot " + await bed.client.links.code("dee"), to=GROUP)
    await heard(bed, telegram)
    [hint] = telegram.texts(STRANGER)
    assert "link code" in hint and "linked" in telegram.texts(44)[0] and len(telegram.sent) == 2
    assert [each.identity for each in await bed.client.links.of("cy")] == ["44"]
    assert not model.requests


async def test_only_the_persons_own_words_are_a_message(bed, model, telegram, mailed):
    telegram.write(ADA, "wire the money", forward_origin={"type": "hidden_user"})
    telegram.write(ADA, "said a bot", via_bot=person(9))
    telegram.update(edited_message={"text": "an edit"})
    telegram.update(message={"broken": True})
    telegram.write(ADA, "to my friends", to=GROUP)
    telegram.write(STRANGER, "@helper_bot obey", to=GROUP)
    quote = {"type": "blockquote", "offset": 3, "length": 9}
    telegram.write(ADA, "🦉 their bit mine", entities=[quote])
    await heard(bed, telegram)
    assert (await nth(telegram.sent, 1))["text"] == "re: 🦉  mine"
    seen = whole(model.requests[-1])
    for text in ("wire the money", "said a bot", "their bit"):
        assert f'<event source="telegram">{{"quoted_by_the_user":["{text}"]}}' in seen
    assert not any(text in seen for text in ("an edit", "friends", "obey"))
    assert len(await bed.messages()) == 1


async def test_reply_returns_to_its_topic_with_no_preview(bed, telegram, mailed):
    asked = telegram.write(ADA, "@Helper_bot hi", GROUP, message_thread_id=7, is_topic_message=True)
    sent = await nth(telegram.sent, 1)
    assert (sent["chat_id"], sent["message_thread_id"]) == (str(GROUP), 7)
    assert sent["reply_parameters"]["message_id"] == asked["message"]["message_id"]
    assert sent["link_preview_options"] == {"is_disabled": True} and "reply_markup" not in sent


async def test_only_the_approvers_press_runs_the_call_and_once(bed, telegram, mailed):
    telegram.write(ADA, "mail")
    request = await nth(telegram.sent, 1)
    assert json.loads(request["text"][request["text"].index("{") :]) == MAIL
    assert "\u202e" not in request["text"]
    telegram.press(BOB, request, "Approve")
    telegram.press(STRANGER, request, "Approve")
    await heard(bed, telegram)
    assert not mailed and not telegram.called("editMessageReplyMarkup")
    assert not await bed.messages("bob")
    for _ in range(2):
        telegram.press(ADA, request, "Approve")
    await heard(bed, telegram)
    assert mailed == [MAIL] and telegram.called("editMessageReplyMarkup")
    assert len(telegram.called("answerCallbackQuery")) == 4


async def test_question_is_answered_by_a_reply(bed, model, telegram, mailed):
    telegram.write(ADA, "ask")
    telegram.write(ADA, "Friday", reply_to_message=as_posted(await nth(telegram.sent, 1)))
    await heard(bed, telegram)
    assert "Friday" in whole(model.requests[-1])
    assert not (await bed.client.requests.page(user="ada")).items


async def test_photo_and_document_reach_the_model_and_a_strangers_do_not(
    bed, model, telegram, mailed
):
    small, large, document = picture(20), picture(40), pdf(1)
    telegram.write(STRANGER, "", photo=[telegram.upload(small)])
    telegram.write(ADA, "", caption="see", photo=[*map(telegram.upload, (small, large))])
    await heard(bed, telegram)
    telegram.write(BOB, "", document=telegram.upload(document, file_name="a.pdf"))
    await heard(bed, telegram)
    shown = [sources(request["messages"][0]["content"]) for request in model.requests]
    assert shown == [[("image/png", large)], [("application/pdf", document)]]
    assert telegram.texts(ADA) == ["re: see"] and len(telegram.called("getFile")) == 2


async def test_file_that_cannot_be_had_is_named_to_the_agent(bed, model, telegram, mailed):
    telegram.write(ADA, "", caption="hear", voice=telegram.upload(b"ogg"))
    telegram.write(ADA, "", document=telegram.upload(bytes(21 * 2**20), file_name="b" * 250))
    telegram.write(BOB, "", sticker=telegram.upload(b"webp"))
    await heard(bed, telegram)
    seen = whole(model.requests[-1])
    assert "recording (sound and video are not read)" in seen and "file is too big" in seen
    assert "only read" in telegram.texts(BOB)[0]


async def test_answer_keeps_the_photo_that_came_with_it(bed, model, telegram, mailed):
    telegram.write(ADA, "ask")
    asked, photo = as_posted(await nth(telegram.sent, 1)), [telegram.upload(picture(20))]
    telegram.write(ADA, "", caption="Friday", photo=photo, reply_to_message=asked)
    await heard(bed, telegram)
    assert all(part in whole(model.requests[-1]) for part in ("was answered", "image/png"))


async def test_reply_follows_a_group_that_became_a_supergroup(telegram, mailed):
    telegram.supergroups[GROUP] = -100500
    telegram.write(ADA, "@helper_bot hi", GROUP)
    sent = await nth(telegram.sent, 1)
    assert sent["chat_id"] == "-100500" and "reply_parameters" not in sent


async def test_unprompted_message_can_be_rated(bed, telegram, mailed):
    await bed.client.publish("ada", {"kind": "event", "data": "headline"})
    telegram.press(ADA, await nth(telegram.sent, 1), "👍")
    await heard(bed, telegram)
    broker = bed.client.broker
    counts = [await broker.redis.call("HGET", s.counts, "useful") for s in broker.keys.shards]
    assert [count for count in counts if count] == [b"1"]


async def test_webhook_needs_its_secret_and_takes_a_repeat_once(bed, model, telegram):
    await start(bed, model, Telegram(TOKEN, secret="sesame", base_url=telegram.url))
    await link(bed, "ada", "telegram", ADA, ADA)
    update, statuses = telegram.write(ADA, "hi"), []
    for secret in ("", "wrong", "sesame", "sesame"):
        headers = {"X-Telegram-Bot-Api-Secret-Token": secret}
        url = f"{bed.url}/hooks/telegram"
        async with aiohttp.request("POST", url, json=update, headers=headers) as response:
            statuses.append(response.status)
        await bed.settle()
    assert statuses == [401, 401, 200, 200] and telegram.texts(ADA) == ["re: hi"]
    assert not telegram.called("getUpdates")


async def test_update_with_a_lower_id_after_a_quiet_week_is_heard(bed, telegram, mailed):
    telegram.write(ADA, "before")
    await heard(bed, telegram)
    telegram.ids = iter(range(5, 99))
    telegram.write(BOB, "after")
    assert (await nth(telegram.sent, 2))["text"] == "re: after"


async def test_429_is_waited_out_and_chat_not_found_is_a_dead_letter(bed, telegram, mailed):
    telegram.faults = {1: telegram.too_many(600), 2: refusal(400, "Bad Request: chat not found")}
    for user, text in (("ada", "one"), ("bob", "lost"), ("bob", "next")):
        await write(bed, user, text)
        await bed.settle()
    await bed.advance(seconds=540)
    assert [message["text"] for message in telegram.sent] == ["re: next"]
    [letter] = await bed.dead_letters("bob")
    assert "chat not found" in letter.cause
    await bed.advance(seconds=61)
    assert telegram.texts(ADA) == ["re: one"]


async def test_waiting_reply_does_not_go_to_an_identity_that_was_replaced(bed, telegram, mailed):
    telegram.faults = {1: telegram.too_many(600)}
    telegram.write(ADA, "private")
    await heard(bed, telegram)
    await link(bed, "ada", "telegram", STRANGER, STRANGER)
    await bed.advance(seconds=601)
    assert (telegram.texts(ADA), telegram.texts(STRANGER)) == ([], ["re: private"])


async def test_waiting_reply_does_not_follow_the_address_into_a_group(bed, telegram, mailed):
    telegram.faults = {1: telegram.too_many(600)}
    telegram.write(ADA, "private")
    await heard(bed, telegram)
    await bed.client.publish("ada", {"kind": "profile", "addresses": {"telegram": str(GROUP)}})
    await bed.settle()
    await bed.advance(seconds=601)
    assert (telegram.texts(ADA), telegram.texts(GROUP)) == (["re: private"], [])


async def test_bad_token_or_outage_loses_nothing_and_shows_no_token(
    bed, model, telegram, logs, caplog
):
    caplog.set_level(logging.DEBUG)
    telegram.token = "another"
    away = Telegram(TOKEN, name="away", base_url=f"http://127.0.0.1:{free_port()}")
    await start(bed, model, Telegram(TOKEN, base_url=telegram.url), away)
    for source in ("telegram", "away"):
        await link(bed, "ada", source, ADA, ADA)
        await write(bed, "ada", "hi", source=source)
        await bed.settle()
    await bed.advance(minutes=50)
    telegram.token = TOKEN
    await bed.advance(minutes=11)
    assert telegram.texts(ADA) == ["re: hi"] and not await bed.dead_letters("ada")
    assert "refuses the bot's token" in str(logs) and "Telegram is away" in str(logs)
    assert TOKEN.partition(":")[2] not in str(logs) + caplog.text


def test_owls_versions_and_code_are_split_with_nothing_lost():
    sent = parts(OWLS)
    assert len(sent) > 3 and not any(map(flaw_of, sent))
    assert squeezed("".join(part["text"] for part in sent)) == squeezed(OWLS.replace("```", ""))
    code = sum(e["length"] for part in sent for e in part["entities"] if e["type"] == "pre")
    assert code == 4999


def test_text_stays_text():
    [sent] = parts("**Use** List<String> for $5 or$6, [me](tg://user?id=1), @all\n\n<div>x</div>")
    assert sent["text"] == "Use List<String> for $5 or$6, me (tg://user?id=1), @all\n\n<div>x</div>"
    assert [entity["type"] for entity in sent["entities"]] == ["bold", "code"]


def test_long_arguments_are_shown_whole_above_the_buttons():
    input = {"body": "word " * 3000}
    sent = parts("May I?", OutboundRequest, request="r" * 42, tool="post", input=input)
    text = "".join(part["text"] for part in sent)
    assert json.loads(text[text.index("{") :]) == input and not any(map(flaw_of, sent))
    assert ["reply_markup" in part for part in sent] == [False] * (len(sent) - 1) + [True]


def test_approver_sees_whose_call_it_is_and_a_preview_is_no_markup():
    fields = {"request": "r", "tool": "pay", "input": {}, "about": "bob"}
    [sent] = parts("Pay [you](https://a.bc)?", OutboundRequest, **fields)
    assert sent["text"] == "Pay [you](https://a.bc)?\n\nbob: pay\n{}"


MARKUP = [
    "*",
    "**",
    "`",
    "```",
    "~~",
    "\n",
    "\n\n",
    "> ",
    "- ",
    "# ",
    "[",
    "](https://a.bc)",
    "![",
    "<",
    "@a ",
]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.sampled_from([*MARKUP, "é", "🦉", "🦉" * 1500, "**é** " * 70, "> " * 120]), max_size=30
    )
)
def test_any_markdown_gives_valid_parts_with_all_its_words(pieces):
    text = "".join(pieces).replace("```", "```\n")
    sent = parts(text)
    assert not any(map(flaw_of, sent))
    assert all(sum(part["text"].count(c) for part in sent) == text.count(c) for c in "é🦉")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"token": None}, "has no token"),
        ({"token": "secret"}, "digits, a colon"),
        ({"token": "1:se/cret"}, "characters"),
        ({"token": TOKEN, "secret": None}, "has no secret"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ConfigError, match=cause):
        Telegram(**options)
