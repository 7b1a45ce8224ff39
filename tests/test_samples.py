"""The manual's samples run. A page's share one namespace, with what its text takes as given."""

import ast
import asyncio
import hashlib
import hmac
import inspect
import json
import re
import shlex
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace as Stub
from unittest.mock import patch

import httpx2
import pytest
from manual import PAGES, ROOT, command_line, name_of, samples, text
from mocks.service import Mock
from processes import finished
from stored.clerk import script, use
from support import make_agent, texts, until

from reveil import Context
from reveil.evals import load_cases
from reveil.loader import load_agent
from reveil.local import free_port
from reveil.testing import call, last_text, say

# test_install.py and test_improving.py follow these from end to end.
WALKED = {"quickstart.md", "improving.md"}
SCENES = {}
MODULES = {"agent", "shop"}  # the examples have modules of these names too
SECRETS = """GITHUB_SECRET BILLING_SECRET TELEGRAM_BOT_TOKEN SLACK_BOT_TOKEN SLACK_SIGNING_SECRET
    MAIL_PASSWORD LINK_SECRET TICKETS_TOKEN"""
SECRET = "123456:made-up-for-the-manuals-samples"


def scene(*pages):
    """Gives these pages what they assume, runs their samples, and uses what those made."""
    return lambda function: SCENES.update(dict.fromkeys(pages, function))


class Page:
    def __init__(self, file):
        self._file, self.left = file, samples(file.read_text(), "python")
        self.names = {"__name__": "sample"}

    async def run(self, count=None, **given):
        """Run the next samples, by default all. Returns the names that there are then."""
        self.names.update(given)
        for _ in range(count or len(self.left)):
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            result = eval(compile(self.left.pop(0), self._file, "exec", flags), self.names)
            if inspect.iscoroutine(result):
                await result
        return Stub(**self.names)


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in SECRETS.split():
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("CHANNEL_SECRET", "whsec_" + "A" * 32)
    with patch.object(sys, "path", [*sys.path]):
        own = {name: sys.modules.pop(name) for name in MODULES & sys.modules.keys()}
        yield
    for name in MODULES:
        sys.modules.pop(name, None)
    sys.modules.update(own)


@pytest.mark.parametrize(
    "file",
    [page for page in PAGES if page.name not in WALKED and samples(page.read_text(), "python")],
    ids=name_of,
)
async def test_python_runs(file, bed, model, monkeypatch):
    for name, value in bed.environ.items():
        monkeypatch.setenv(name, value)
    model.script, page = script, Page(file)
    if file.name in SCENES:
        await SCENES[file.name](page, bed, model)
    await page.run()


async def answers(bed, agent):
    client = await bed.start(agent)
    assert (await client.send("ada", "Hello")).text.endswith("Hello")
    return client


@scene("README.md")
async def readme(page, bed, model):
    client = await bed.start((await page.run()).agent)
    (request,) = (await client.send("ada", use("send_mail", to="bob", body="Hi"))).requests
    assert (
        "Sent from ada to bob." in (await client.answer("ada", request.request, approved=True)).text
    )


@scene("agents.md")
async def agents(page, bed, model):
    made = await page.run()

    async def since(user, cursor):
        return [] if cursor else [Stub(id=7)]

    ctx = Stub(user="ada", state={}, deps=Stub(mail=Stub(since=since), total=lambda: 3))
    verdicts = [type(await made.new_mail(ctx, None)) for _ in range(2)]
    assert verdicts == [made.Wake, made.Drop]
    assert [made.adds_up(ctx, made.Sales(total)) is True for total in (3, 4)] == [True, False]
    await answers(bed, made.agent)


@scene("attention.md")
async def attention(page, bed, model):
    assert (await page.run()).attention == make_agent().attention  # "those are the defaults"


@scene("runs.md")
async def runs(page, bed, model):
    await answers(bed, make_agent(**(await page.run()).options))


@scene("api.md")
async def api(page, bed, model):
    client = await bed.start(make_agent(), roles=[])
    await client.publish("ada", {"kind": "message", "text": "Hello"})
    await page.run(agent=make_agent(), stop=Stub(wait=bed.settle))
    assert len(await bed.messages("ada")) == 1


@scene("events.md")
async def events(page, bed, model):
    agent, printed = make_agent(name="assistant"), []

    @agent.tool(tier="irreversible")
    def mail() -> str:
        """Mail."""
        return "Sent."

    model.script = lambda it: call("mail") if last_text(it).endswith("figures") else say("Done.")
    client = await bed.start(agent)
    running = asyncio.create_task(page.run(print=lambda *what: printed.append(what)))

    await until(lambda: printed or running.done())
    while len(printed) < 2 and not running.done():  # its last loop listens for ever
        await client.send("ada", "Hello")
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert printed[0][0] == "Done."
    assert [action.outcome for action in (await client.actions.page()).items] == ["done"]


@scene("operating.md")
async def operating(page, bed, model):
    await answers(bed, make_agent(name="assistant"))
    assert "Hello" in str((await page.run()).run)


@scene("memory.md")
async def memory(page, bed, model):
    client = await answers(bed, make_agent())
    await client.memory.write("/memories/notes.md", "In York.", user="ada")
    await page.run(client=client)
    assert (await client.memory.get("/memories/notes.md", user="ada")).text == "In Leeds."


@scene("permissions.md")
async def permissions(page, bed, model):
    made = await page.run(agent=make_agent())
    client = await bed.start(made.agent)
    (request,) = (await client.send("ada", use("pay", euros=120, to="Acme"))).requests
    assert "€120 to Acme" in request.text
    assert isinstance(made.limits(None, Stub(name="add", input={"euros": 101})), made.Ask)


@scene("replay.md")
async def replay(page, bed, model):
    agent = make_agent()

    @agent.tool(tier="read")
    def look() -> str:
        """Look."""
        return "[1]"

    await bed.set_time(datetime(2027, 3, 2, tzinfo=UTC))
    client = await bed.start(agent)
    run = (await client.send("ada", use("look"))).run.id
    made = await page.run(client=client, agent=agent, run=run)
    assert (len(made.compared.episodes), made.changed) == (1, [])
    assert "Be []" in str(made.branch)


@scene("http.md")
async def http(page, bed, model):
    made = await page.run(agent=make_agent())
    await answers(bed, made.agent)
    headers = {"Authorization": f"Bearer {bed.settings.token}"}
    transport = httpx2.ASGITransport(made.app)
    async with made.lifespan(made.app), httpx2.AsyncClient(transport=transport) as web:
        response = await web.get("http://app/agent/v1/users/ada", headers=headers)
    assert response.json()["id"] == "ada"


@scene("credentials.md")
async def credentials(page, bed, model):
    made, asked = await page.run(2), []

    async def get(url):
        asked.append(url)
        return Stub(text="{}")

    assert await made.get_invoice(Stub(http=Stub(get=get)), "in_1") == "{}"
    assert asked == ["https://api.stripe.com/v1/invoices/in_1"]

    bed.settings = bed.settings.model_copy(update={"proxy_port": free_port()})
    async with Mock() as crm, httpx2.AsyncClient() as web:
        agent = make_agent(services=[crm.service(identity=True)])

        @agent.tool(tier="read")
        async def look(ctx: Context) -> str:
            """Look."""
            return (await ctx.http.get(crm.url)).text

        await (await bed.start(agent)).send("ada", use("look"))
        jwks = (await web.get(f"{bed.settings.own_proxy_url}/.well-known/jwks.json")).json()
    page.left[0] = page.left[0].replace("https://crm.example.com", crm.url)
    assert (await page.run(headers=crm.seen[0].headers, jwks=jwks)).who.user == "ada"


@scene("channels.md")
async def channels(page, bed, model):
    sent = []

    async def send(to, text, key):
        sent.append((to, text))
        return True

    made = await page.run(carrier=Stub(send=send))
    client = await bed.start(make_agent(channels=[made.Sms()]))
    await client.publish("ada", {"kind": "profile", "addresses": {"sms": "555"}})
    await client.publish("ada", {"kind": "message", "text": "Hello"})
    await bed.settle()
    assert sent == [("555", "Be Hello")]


@scene("email.md")
async def email(page, bed, model):
    client = await bed.start(make_agent())
    await page.run(client=client, connected_addresses=[], access_token_of=lambda address: None)
    await bed.settle()
    assert (await client.users.profile("ada")).addresses == {"email": "ada@example.com"}


@scene("webhooks.md")
async def webhooks(page, bed, model):
    made = await page.run()
    await bed.start(make_agent(webhooks=[made.Billing()]), ["agent", "dispatcher", "gateway"])
    stamp, body = str(int(time.time())), b'{"id": "i1", "account": "ada"}'
    signature = hmac.new(SECRET.encode(), f"{stamp}.".encode() + body, hashlib.sha256).hexdigest()
    async with httpx2.AsyncClient(headers={"x-time": stamp, "x-signature": signature}) as web:
        sent = [await web.post(f"{bed.url}/hooks/billing", content=each) for each in (body, b"{}")]
    assert [response.status_code for response in sent] == [200, 401]
    assert (await until(lambda: bed.runs("ada")))[0].events == ("i1",)


@scene("mcp-and-skills.md")
async def toolsets(page, bed, model):
    write("skills/refunds/SKILL.md", samples(text("mcp-and-skills.md"), "markdown")[0])
    made = await page.run(KEY="Bearer made-up")
    await answers(bed, make_agent(toolsets=[made.Skills("skills")]))
    assert "asks for their money back" in json.dumps(model.requests)


@scene("evals.md")
async def evals(page, bed, model):
    write("agent.py", samples((ROOT / "README.md").read_text(), "python")[0])
    write("evals/case.yaml", samples(text("evals.md"), "yaml")[0])
    assert (await page.run()).test_case.pytestmark[0].args[1] == load_cases("evals")


def write(path, content):
    (file := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content)


def test_manifests_load():
    tools = ("find_order", "refund", "word_refund")
    write("shop.py", "".join(f'def {name}(id: int) -> str:\n    """Do."""\n' for name in tools))
    first, overlay = samples(text("manifests.md"), "yaml")
    write("first.yaml", first)
    assert load_agent("first.yaml").budget.steps == 12
    write("agent.py", "from reveil.loader import load_agent\nagent = load_agent('first.yaml')")
    write("overlay.yaml", overlay)
    agent = load_agent("overlay.yaml")
    assert (agent.budget.steps, agent.budget.usd_per_day) == (20, 2)


async def test_javascript_and_curl_reach_the_agent(bed, tmp_path):
    await bed.start(make_agent(name="assistant"), ["agent", "dispatcher", "gateway"])
    shell = {"program": ("bash", "-ec"), "cwd": tmp_path, "env": bed.environ}
    (publisher,) = samples(text("events.md"), "js")
    write("publish.mjs", publisher.replace('"reveil.', f'"{bed.settings.namespace}.'))
    Path("node_modules").symlink_to(ROOT / "tests/peers/node_modules")
    post = "curl " + samples(text("http.md"), "sh")[0].rpartition("\ncurl ")[2]
    for command in ("node publish.mjs", post.replace("localhost:8000", bed.url)):
        done = await finished(command, **shell)
        assert done.status == 0, done.err
        await bed.settle()
    assert await texts(bed) == ["re: Move my 3pm", "re: Hello"]


def test_each_command_line_parses():
    app, count = command_line(), 0
    for page in PAGES:
        for sample in samples(page.read_text(), "(?:sh|console)"):
            for line in re.findall(r"(?m)^(?!kubectl)(?:.*[ (])?reveil ([^\n#|<>)&]*)", sample):
                app.parse_args(shlex.split(re.sub(r"[][]", "", line)), exit_on_error=False)
                count += 1
    assert count > 50
