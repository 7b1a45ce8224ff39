import asyncio

from support import claimed, make_agent, until, write

from reveil.broker.inboxes.reader import Reader


async def test_an_inbox_whose_every_read_is_overtaken_by_news_still_gets_a_run(
    bed, model, monkeypatch
):
    read = Reader.next

    async def slow_read(reader):
        found = await read(reader)
        if not (model.requests or hasattr(reader, "overtaken")):
            reader.overtaken = True
            await write(bed, "ada", "more")
            await claimed(bed)
            await asyncio.sleep(bed.settings.beat_seconds)  # the length of a turn
        return found

    monkeypatch.setattr(Reader, "next", slow_read)
    await bed.start(make_agent())
    await write(bed, "ada", "first")
    await until(lambda: model.requests)
    await bed.settle()
