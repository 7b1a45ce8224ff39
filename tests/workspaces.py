"""What the tests of workspaces share: an agent that runs each message as a command."""

import re
from base64 import b64decode, b64encode

from support import make_agent, until

from reveil import Sandbox
from reveil.testing import FunctionModel, last_text, reply, say, tool_results, tool_use


def obey(request):
    if tool_results(request):
        return say(last_text(request))
    commands = re.findall(r"run:([\w+/=,]+)", last_text(request))[-1].split(",")
    return reply(*(tool_use("bash", command=b64decode(each).decode()) for each in commands))


def shell_agent(services=(), **options):
    return make_agent(model=FunctionModel(obey), sandbox=Sandbox(**options), services=services)


def order(*commands):
    return "run:" + ",".join(b64encode(command.encode()).decode() for command in commands)


async def bash(bed, *commands, user="ada", thread=""):
    """What the model is told, once it has made these calls in one turn."""
    answer = await bed.client.send(user, order(*commands), thread=thread, timeout=60)
    return answer.messages[-1].text


async def kept(bed):
    """The state of the stream that holds the snapshots."""
    broker = bed.client.broker
    return await broker.nats.state(broker.subjects.kept_stream)


async def until_chunks(bed, count):
    async def reached():
        return (await kept(bed))["messages"] == count

    await until(reached)
