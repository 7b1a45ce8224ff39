"""A user's messages are read from the subjects of the default channel and of the others."""

from reveil import Agent, OutboundMessage
from reveil.broker.change import dump
from reveil.broker.watching import history
from reveil.testing import FunctionModel, say


async def test_messages_of_all_channels_come_newest_first_and_none_is_anothers(bed):
    agent = Agent(name="said", model=FunctionModel(lambda _: say("Hi.")), instructions="None.")
    broker = (await bed.start(agent, roles=())).broker
    outbox, sent = broker.subjects.outbox, broker.subjects.sent
    sequences = []
    for subject in (outbox, sent, sent, outbox, outbox, sent, outbox):
        for user in ("bob", "ada"):
            body = dump(OutboundMessage(id="m", user=user, run="r", text="Hi."))
            sequence = await broker.nats.publish(subject(user), body.encode())
        sequences.insert(0, sequence)

    assert [at async for at, _ in history.said(broker, "ada")] == sequences
    assert [at async for at, _ in history.said(broker, "ada", sequences[2])] == sequences[3:]
