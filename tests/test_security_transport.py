"""TLS, passwords and credentials files. No failure shows a secret."""

import base64
import json
import os
import sys
import time
from urllib.parse import quote

import nkeys
import pytest
import trustme
from clusters import PASSWORD, SharedRedis, running
from processes import finished
from support import make_agent

from reveil import ConfigError, Settings
from reveil.broker.broker import connect_servers
from reveil.broker.servers.nats import connect_nats
from reveil.broker.servers.redis import connect_redis
from reveil.local import NatsServer, free_port
from reveil.testing import Testbed


class OwnLogin(NatsServer):
    def _settings(self):
        return [f'listen: "127.0.0.1:{self.port}"']

    def _greet(self, connection):
        return connection.readline().startswith(b"INFO")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The settings for servers that demand TLS and a client certificate, from an own CA."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(ca := folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(cert := folder / "cert.pem")
    issued.private_key_pem.write_to_path(key := folder / "key.pem")
    port = free_port()
    tls = f'tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{ca}", verify: true }}'
    nats = NatsServer(folder, config=tls, durable=False)
    files = f"tls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {ca}"
    with running(nats, SharedRedis(folder, f"tls-port {port}\n{files}")):
        yield {
            "nats_url": nats.url.replace("nats://", "tls://"),
            "redis_url": f"rediss://:{PASSWORD}@127.0.0.1:{port}",
            **{
                f"{server}_{name}": file
                for server in ("nats", "redis")
                for name, file in {"ca": ca, "cert": cert, "key": key}.items()
            },
        }


async def refusal(settings, patience=1):
    with pytest.raises(ConfigError) as caught:
        async with connect_servers(Settings(**settings), patience):
            pass
    assert caught.value.__cause__ is None and "\n" not in str(caught.value)
    return str(caught.value)


async def test_agent_answers_over_mutual_tls(reveil_servers, model, secured):
    async with Testbed(reveil_servers, **secured) as bed:
        client = await bed.start(make_agent())
        assert (await client.send("ada", "Hello")).text == "re: Hello"


@pytest.mark.parametrize("server", ["nats", "redis"])
async def test_bad_tls_is_refused(secured, server):
    ca, cert, key, url = (f"{server}_{name}" for name in ("ca", "cert", "key", "url"))
    # A role waits for a server that is away, but not for one that it cannot trust.
    role = {"connect_seconds": 3600}
    for untrusted in ({ca: secured[ca].with_name("other.pem")}, {ca: None}):
        text = await refusal(secured | role | untrusted, patience=None)
        assert "CERTIFICATE_VERIFY_FAILED" in text and ca.upper() in text
    assert "mismatch" in await refusal(
        secured | {url: secured[url].replace("127.0.0.1", "localhost")}
    )
    assert "cannot use" in await refusal(secured | {cert: None, key: None})
    assert "set both" in await refusal(secured | {cert: None})
    assert "PEM" in await refusal(secured | {ca: secured[key]})
    assert "PEM" in await refusal(secured | {key: secured[ca]})


async def test_tls_never_falls_back_to_plain_text(reveil_servers, secured):
    plain = reveil_servers.nats.url
    assert "secure" in await refusal(secured | {"nats_url": plain})
    only_scheme = {"nats_url": plain.replace("nats://", "tls://"), "redis_url": "unused"}
    assert "secure" in await refusal(only_scheme)
    assert "rediss://" in await refusal(secured | {"redis_url": reveil_servers.redis.url})


@pytest.mark.parametrize("server", ["nats", "redis"])
@pytest.mark.parametrize("password", ["hunter2", "hunter2/x", "hunter2#x", "[hunter2", "1?hunter2"])
async def test_wrong_password_fails_at_once_and_is_never_shown(bed, logs, server, password):
    good = getattr(bed.settings, f"{server}_url")
    wrong = f"{server}://default:{password}@{good.rpartition('@')[2]}"
    given = bed.settings.model_dump() | {f"{server}_url": wrong, "connect_seconds": 3600}
    text = await refusal(given, patience=None)
    assert f"REVEIL_{server.upper()}_URL" in text
    assert "hunter2" not in f"{text} {logs} {Settings(**given)!r}"


async def test_command_line_shows_no_password(bed):
    wrong = bed.settings.nats_url.replace("reveil:", "reveil:hunter2")
    env = bed.environ | {"REVEIL_NATS_URL": wrong, "REVEIL_LOG_LEVEL": "debug"}
    done = await finished("send", "ada", "Hello", env=env)
    assert done.status == 1 and "Authorization" in done.err and "hunter2" not in done.out + done.err


async def test_password_with_punctuation_and_token(tmp_path):
    secret = "p@ss/w:rd,#1"
    logins = {f'user: "u", password: "{secret}"': "u:", f'token: "{secret}"': ""}
    for number, (config, user) in enumerate(logins.items()):
        with running(
            OwnLogin(tmp_path / str(number), config=f"authorization {{ {config} }}")
        ) as up:
            url = f"nats://{user}{quote(secret, safe='')}@127.0.0.1:{up[0].port}"
            async with connect_nats(url, Settings(), 1) as nats:
                assert (await nats.api("INFO"))["streams"] == 0
    with running(SharedRedis(tmp_path, f'user u on ">{secret}" ~* +@all')) as (server,):
        url = f"redis://u:{quote(secret, safe='')}@127.0.0.1:{server.port}"
        async with connect_redis(url, Settings(), 1) as redis:
            assert await redis.call("ACL", "WHOAMI") == b"u"


def key_pair(prefix):
    return nkeys.from_seed(bytearray(nkeys.encode_seed(os.urandom(32), prefix)))


def jwt(issuer, subject, **claims):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {
        "iat": int(time.time()),
        "iss": issuer.public_key.decode(),
        "sub": subject.public_key.decode(),
        "nats": claims | {"version": 2},
    }
    head = {"typ": "JWT", "alg": "ed25519-nkey"}
    signed = b".".join(part(json.dumps(each).encode()) for each in (head, body))
    return (signed + b"." + part(issuer.sign(signed))).decode()


def credentials(file, issuer):
    user = key_pair(nkeys.PREFIX_BYTE_USER)
    token = jwt(issuer, user, type="user", subs=-1, data=-1, payload=-1)
    file.write_text(
        f"-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )
    return file


async def test_credentials_file(reveil_servers, model, tmp_path, monkeypatch):
    operator = key_pair(nkeys.PREFIX_BYTE_OPERATOR)
    system, account, stranger = (key_pair(nkeys.PREFIX_BYTE_ACCOUNT) for _ in range(3))
    limits = dict.fromkeys(["subs", "conn", "data", "payload", "imports", "exports"], -1)
    storage = dict.fromkeys(["disk_storage", "streams", "consumer"], -1)
    accounts = {
        key.public_key.decode(): jwt(operator, key, type="account", limits=allowed)
        for key, allowed in [(system, limits), (account, limits | storage)]
    }
    config = (
        f'operator: "{jwt(operator, operator, type="operator")}"\n'
        f'system_account: "{system.public_key.decode()}"\n'
        f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}"
    )
    with running(OwnLogin(tmp_path, config=config)) as (server,):
        url, file = f"nats://127.0.0.1:{server.port}", credentials(tmp_path / "creds", account)
        async with Testbed(reveil_servers, nats_url=url, nats_credentials=file) as bed:
            client = await bed.start(make_agent())
            assert (await client.send("ada", "Hello")).text == "re: Hello"

        given = bed.settings.model_dump()
        foreign = credentials(tmp_path / "foreign", stranger)
        assert "Authorization" in await refusal(given | {"nats_credentials": foreign})
        assert ".creds" in await refusal(given | {"nats_credentials": server.log})
        monkeypatch.setitem(sys.modules, "nkeys", None)
        assert 'pip install "reveil[nkeys]"' in await refusal(given)
