"""What the tests of Slack and Telegram share."""

from support import make_agent, until

from reveil.broker.state import links
from reveil.testing import call, last_text, say, tool_results

ROLES = ("agent", "timer", "dispatcher", "gateway")
MAIL = {"to": "bob@example.com", "body": "*not bold* <!channel> \u202egnp.exe"}


def script(request):
    last = last_text(request).splitlines()[-1]
    if tool_results(request):
        return say("noted")
    if last == "mail":
        return call("send_mail", **MAIL)
    if last == "ask":
        return call("ask_user", question="Which day?")
    return (
        call("send_message", text="News!")
        if "headline" in last_text(request)
        else say(f"re: {last}")
    )


async def start(bed, model, *channels):
    """Run every role. Returns the list of the mails that the agent sends."""
    agent, mailed = make_agent(channels=channels), []

    @agent.tool(tier="irreversible")
    def send_mail(to: str, body: str) -> str:
        """Send a mail."""
        mailed.append({"to": to, "body": body})
        return "sent"

    model.script = script
    await bed.start(agent, ROLES)
    return mailed


async def link(bed, user, source, identity, address):
    """Link with no word to the person, which would use up their chat's limit."""
    code = await bed.client.links.code(user)
    assert await links.link(bed.client.broker, source, str(identity), code, str(address)) == user


async def nth(messages, number):
    """Wait for a mock's message, counted from 1."""
    await until(lambda: len(messages) >= number)
    return messages[number - 1]
