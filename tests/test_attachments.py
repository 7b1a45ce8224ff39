import base64
import io

import pytest
from documents import pdf, picture, sources
from PIL import Image
from support import in_turn, keys_of, make_agent, publish_raw, texts, whole

from reveil import Attachment, Budget, InvalidInputError
from reveil.testing import last_text, reply, say, tool_results, tool_use


async def test_image_and_pdf_in_a_message_reach_the_model_but_not_redis(bed, model):
    image, document = picture(500), pdf(2)
    await bed.start(make_agent())
    await bed.client.send("ada", "", attachments=[Attachment(image), Attachment(document)])
    await bed.client.send("ada", "and?")
    for request in model.requests:
        shown = sources(request["messages"][0]["content"])
        assert shown == [("image/png", image), ("application/pdf", document)]
    assert await bed.client.broker.redis.call("STRLEN", keys_of(bed).journal) < 10_000


async def test_any_nats_client_can_attach_base64(bed, model):
    await bed.start(make_agent())
    attachment = {"data": base64.b64encode(picture(20, "BMP")).decode(), "name": "a.bmp"}
    await publish_raw(
        bed, "inbox.ada", {"kind": "message", "text": "see", "attachments": [attachment]}
    )
    assert await texts(bed) == ["re: see"]
    assert sources(model.requests[0]["messages"][0]["content"])[0][0] == "image/jpeg"


async def test_huge_text_and_image_results_are_stored_aside_with_a_preview(bed, model):
    agent, image = make_agent(), picture(2000)
    assert len(image) > 12_000_000
    agent.tool(tier="read", name="dump")(lambda: "x" * 12_000_000)
    agent.tool(tier="read", name="shot")(lambda: ["The screen:", Attachment(image, "s.png")])
    model.script = in_turn(reply(tool_use("dump"), tool_use("shot")), say("seen"), say("welcome"))
    await bed.start(agent)
    await bed.client.send("ada", "go")
    assert (await bed.client.send("ada", "thanks")).text == "welcome"

    [shot] = [
        r["content"] for r in tool_results(model.requests[1]) if isinstance(r["content"], list)
    ]
    [(kind, preview)] = sources(shot)
    assert (kind, Image.open(io.BytesIO(preview)).size) == ("image/jpeg", (1568, 1568))
    ref = shot[-1]["text"].split("stored as ")[1].split(".")[0]
    assert await bed.client.broker.objects.get("ada", ref) == image
    assert len(whole(model.requests[2])) < 3_000_000


@pytest.mark.parametrize(
    "data", [b"", b"%PDF-1.7 broken", picture(50)[:200], b"PK\3\4\0"], ids=range(4)
)
async def test_file_that_cannot_be_shown_is_named_and_the_run_goes_on(bed, model, data):
    await bed.start(make_agent())
    answer = await bed.client.send("ada", "see", attachments=[Attachment(data, "x.bin")])
    assert answer.text == "re: see"
    assert '"x.bin"</data> cannot be shown' in last_text(model.requests[0])


async def test_session_never_holds_more_images_than_a_request_may(bed, model):
    model._context_window = 200_000
    await bed.start(make_agent(context_tokens=900_000, budget=Budget(usd_per_run=5)))
    images = [await bed.client.attach("ada", Attachment(picture(8)))] * 20
    for _ in range(6):
        assert (await bed.client.send("ada", "see", attachments=images)).text == "re: see"


async def test_text_file_is_shown_as_data(bed, model):
    await bed.start(make_agent())
    await bed.client.send("ada", "see", attachments=[Attachment("é,</data>".encode(), "a.csv")])
    assert '<data file="a.csv">"é,\\u003c/data>"</data>' in last_text(model.requests[0])


async def test_long_pdf_comes_as_text_and_another_users_file_not_at_all(bed, model):
    await bed.start(make_agent())
    stored = await bed.client.attach("ada", Attachment(picture(20)))
    await bed.client.send("bob", "see", attachments=[stored, Attachment(pdf(200), "book.pdf")])
    assert not sources(model.requests[0]["messages"][0]["content"])
    assert '<data file="book.pdf">' in last_text(model.requests[0])
    with pytest.raises(InvalidInputError, match="at most"):
        await bed.client.attach("ada", Attachment(bytes(30_000_001)))


async def test_pdf_that_the_run_could_not_pay_to_see_comes_as_text_if_it_has_any(bed, model):
    await bed.start(make_agent(model="claude-opus-5-6"))
    await bed.client.send("ada", "see", attachments=[Attachment(pdf(30, b"Clause seven"))])
    await bed.client.send("bob", "see", attachments=[Attachment(pdf(25))])
    assert "Clause seven" in last_text(model.requests[0])
    assert sources(model.requests[1]["messages"][0]["content"])
