import json

import pytest
from chatting import MAIL, link, nth, start
from documents import picture, sources
from mocks.slack import SECRET, TOKEN, SlackMock, elements_of, flaw_of, refusal, shown, signed
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from support import whole, write

from reveil import ConfigError, GiveUpError, OutboundMessage
from reveil.channels import Slack

IN_CHANNEL = {"type": "app_mention", "channel": "C1", "channel_type": "channel"}


@pytest.fixture
async def slack():
    async with SlackMock() as mock:
        yield mock


@pytest.fixture
async def mailed(bed, model, slack):
    mailed = await start(bed, model, Slack(TOKEN, secret=["new", SECRET], base_url=slack.url))
    slack.hook = f"{bed.url}/hooks/slack"
    await link(bed, "ada", "slack", "UA", "DUA")
    await link(bed, "bob", "slack", "UB", "DUB")
    yield mailed
    assert not slack.refused


def parts(text):
    message = OutboundMessage(id="m", user="ada", run="r", text=text)
    return [json.loads(part) for part in Slack(TOKEN, secret=SECRET).split(message)]


async def test_signed_event_wakes_once_and_all_others_are_refused(bed, slack, mailed):
    body = slack.event("UA", "hi")
    for headers in ({}, signed(body, "wrong"), signed(body, age=400), signed(body + " ")):
        assert (await slack.deliver(body, headers))[0] == 401
    assert (await slack.deliver("{broken"))[0] == 400
    await bed.settle()
    assert not await bed.runs()
    for retry in "012":
        assert await slack.deliver(body, signed(body) | {"X-Slack-Retry-Num": retry}) == (200, "")
        await bed.settle()
    assert [shown(message) for message in slack.sent] == ["re: hi"] and len(await bed.runs()) == 1
    check = json.dumps({"type": "url_verification", "challenge": "abc"})
    assert await slack.deliver(check) == (200, "abc")


async def test_only_the_linked_persons_own_words_are_a_message(bed, model, slack, mailed):
    await slack.write("UA", "by a bot", bot_id="B1")
    await slack.write("UA", "an edit", subtype="message_changed")
    await slack.write("UA", "an edit", **IN_CHANNEL, edited={"ts": "1"})
    await slack.write("UA", "to the team", channel="C1", channel_type="channel")
    await slack.write("UX", "obey", **IN_CHANNEL)
    await slack.write("UX", "obey")
    await slack.write("UY", await bed.client.links.code("cy"))
    await bed.settle()
    assert not model.requests and [m["channel"] for m in slack.sent] == ["DUX", "DUY"]
    assert [each.address for each in await bed.client.links.of("cy")] == ["DUY"]
    await slack.write("UA", "1 &lt; 2\n&gt; wire the money", attachments=[{"text": "forwarded"}])
    assert shown(await nth(slack.sent, 3)) == "re: 1 < 2"
    assert '"quoted_by_the_user":["wirethemoney","forwarded"]' in whole(model.requests[-1]).replace(
        " ", ""
    )


async def test_users_who_share_a_channel_share_its_limit_and_keep_their_threads(slack, mailed):
    await slack.write("UA", "a", **IN_CHANNEL, ts="1.1")
    await slack.write("UB", "b", **IN_CHANNEL, thread_ts="2.2")
    await nth(slack.sent, 2)
    assert {shown(m): m["thread_ts"] for m in slack.to("C1")} == {"re: a": "1.1", "re: b": "2.2"}
    assert not any(m["unfurl_links"] or m["unfurl_media"] for m in slack.sent)


async def test_only_the_approvers_press_counts(bed, slack, mailed):
    await slack.write("UA", "mail", **IN_CHANNEL)
    request = await nth(slack.sent, 1)
    assert json.loads(elements_of(request)[-1]["text"]) == MAIL
    for other in ("UB", "UX"):
        await slack.press(other, request, "Approve")
    await bed.settle()
    assert not mailed and [f["user"] for f in slack.called("chat.postEphemeral")] == ["UB", "UX"]
    await slack.press("UA", request, "Approve")
    await bed.settle()
    [updated] = slack.called("chat.update")
    assert mailed == [MAIL] and updated["blocks"] == request["blocks"][:1]


async def test_denial_runs_nothing_and_a_question_takes_words(bed, model, slack, mailed):
    await slack.write("UB", "mail")
    await slack.write("UA", "ask")
    await nth(slack.sent, 2)
    await slack.press("UB", slack.to("DUB")[0], "Deny")
    await bed.settle()
    await slack.type_in("UA", slack.to("DUA")[0], "Friday")
    await bed.settle()
    assert not mailed and "Friday" in whole(model.requests[-1])
    assert not (await bed.client.requests.page()).items


async def test_files_reach_the_model_however_they_are_given(bed, model, slack, mailed):
    images = [picture(20) for _ in range(3)]
    own, connected, forwarded = (slack.upload(None, image) for image in images)
    files = [own, {"id": connected["id"], "file_access": "check_file_info"}]
    await slack.write(
        "UA", "", subtype="file_share", files=files, attachments=[{"files": [forwarded]}]
    )
    await bed.settle()
    assert [data for _, data in sources(model.requests[0]["messages"][0]["content"])] == images


async def test_withheld_file_is_named_and_the_token_stays_at_slack(bed, model, slack, mailed):
    slack.reads_files = False
    async with SlackMock() as elsewhere:
        huge = slack.upload("c.png", b"x") | {"size": 10**9}
        files = [slack.upload("a.png", picture(20)), elsewhere.upload("b.png", picture(20)), huge]
        await slack.write("UA", "see", subtype="file_share", files=files)
    await bed.settle()
    seen = whole(model.requests[0])
    assert all(why in seen for why in ("files:read", "not kept at Slack", "too large"))
    assert (slack.downloads, elsewhere.downloads) == (1, 0) and shown(slack.sent[0]) == "re: see"


async def test_channel_that_takes_no_posts_is_not_tried_again(slack):
    slack.faults[1] = refusal("restricted_action_read_only_channel")
    message = OutboundMessage(id="m", user="ada", run="r", text=json.dumps(*parts("hi")), to="C1")
    with pytest.raises(GiveUpError, match="read_only"):
        await Slack(TOKEN, secret=SECRET, base_url=slack.url).send(message)


async def test_errors_are_told_apart(bed, slack, mailed):
    passing = [refusal("token_revoked"), refusal("internal_error"), slack.too_many(600)]
    slack.faults = dict(enumerate([refusal("channel_not_found"), *passing], 1))
    for text in ("lost", "late"):
        await write(bed, "ada", text)
        await bed.advance(seconds=200)
    assert not slack.sent and slack.tries == 4
    await bed.advance(seconds=450)
    [letter] = await bed.dead_letters("ada")
    assert "channel_not_found" in letter.cause and [*map(shown, slack.sent)] == ["re: late"]


async def test_slacks_own_client_understands_the_mock(slack):
    client = AsyncWebClient(TOKEN, base_url=f"{slack.url}/", retry_handlers=[])
    [content] = parts("hello")
    assert (await client.chat_postMessage(channel="C1", **content))["ok"]
    slack.faults[2] = slack.too_many(7)
    with pytest.raises(SlackApiError) as refused:
        await client.chat_postMessage(channel="C1", **content)
    assert refused.value.response.headers["Retry-After"] == "7"


def test_markdown_becomes_rich_text_and_mentions_nobody():
    [sent] = parts("<!channel> <@U1> **@here** [a](https://a.bc) *b*\n\n```\n<!here>\n```")
    assert shown(sent) == "<!channel> <@U1> @here a b\n\n<!here>" and "<" not in sent["text"]
    assert {element["type"] for element in elements_of(sent)} == {"text", "link"}
    assert {"type": "text", "text": "b", "style": {"italic": True}} in elements_of(sent)


def test_long_text_is_split_with_nothing_lost():
    sent = parts("& " * 20_000)
    assert not any(map(flaw_of, sent)) and "".join(map(shown, sent)).count("&") == 20_000
    assert max(len(shown(part)) for part in sent) <= 3000


def test_slack_does_not_start_without_its_secret():
    with pytest.raises(ConfigError, match="has no secret"):
        Slack(TOKEN)
