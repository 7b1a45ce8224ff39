"""Having the model write memory files, and reading them back."""

from support import in_turn, keys_of

from reveil.broker.memories import memory
from reveil.testing import reply, say, tool_results, tool_use

NOTES = "/memories/notes.md"


def create(path=NOTES, text="likes tea\n"):
    return {"command": "create", "path": path, "file_text": text}


async def use(bed, model, *commands, user="ada", thread=""):
    """Have the model give memory commands in one turn, and return their results."""
    model.script = in_turn(reply(*(tool_use("memory", **c) for c in commands)), say("ok"))
    await bed.client.send(user, "go", thread=thread)
    return tool_results(model.requests[-1])


async def stored(bed, user="ada"):
    broker, keys = bed.client.broker, keys_of(bed, user)
    return await memory.read_all(broker, keys, await memory.index(broker.redis, keys))
