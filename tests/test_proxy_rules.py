"""The proxy's judgements, as pure functions. Nothing here resolves a name or opens a socket."""

import json
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reveil import ConfigError, FromEnv, InvalidInputError, ProxyError, Rule, Service, Stored
from reveil.actors.proxy.masking import Mask
from reveil.actors.proxy.policy import choose, may_connect
from reveil.config.passes import Pass
from reveil.config.urls import parse_url

SHOP = Service(
    "shop",
    "https://API.shop.test",
    allow=[
        Rule("GET", "/invoices/*"),
        Rule("GET", "/users/{user}/**"),
        Rule("GET", "/projects/*%2F*/issues"),
        Rule("POST", "/v1/*/close", tier="irreversible"),
        Rule("POST", "/search", tier="read"),
        Rule("POST", "/v1/**"),
        Rule("POST", "/v1/refunds", tier="irreversible"),
    ],
)
AT = "https://api.shop.test"


def verdict(tier, method, url):
    try:
        return choose([SHOP], Pass("a@b", "", "", tier, 0), method, parse_url(url)).name
    except ProxyError as error:
        return error.code
    except InvalidInputError:
        return "bad"


def test_only_what_a_rule_names_is_allowed_and_only_to_its_tier():
    for tier, method, path, expected in [
        ("read", "GET", "/invoices/7?x=/../y", "shop"),
        ("read", "HEAD", "/invoices/caf%C3%A9", "shop"),
        ("read", "GET", "/invoices/7/pay", "not_allowed"),
        ("read", "GET", "/invoices/", "not_allowed"),
        ("read", "GET", "/Invoices/7", "not_allowed"),
        ("read", "GET", "/users/a%40b/mail/1", "shop"),
        ("read", "GET", "/users/bob/mail/1", "not_allowed"),
        ("read", "POST", "/search", "shop"),
        ("read", "POST", "/v1/notes", "tier"),
        ("write", "POST", "/v1/notes", "shop"),
        ("irreversible", "POST", "/v1/refunds", "shop"),
        ("irreversible", "DELETE", "/v1/notes", "not_allowed"),
    ]:
        assert verdict(tier, method, AT + path) == expected, (tier, method, path)


def test_no_spelling_of_a_guarded_path_passes_by_a_broader_rule():
    for tail in ("refunds", "Refunds", "refunds/", "%72efunds", "refunds.json", "refunds%20"):
        assert verdict("write", "POST", f"{AT}/v1/{tail}") == "tier", tail
    for tail in (
        *("x/../refunds", "./refunds", "x/%2E%2e/refunds", "x/..;/refunds", "refunds;x"),
        *("/refunds", "x%2f..%2frefunds", "x%252f", "x\\..\\refunds", "x%5c", "refunds%00"),
        *("x/%c0%ae%c0%ae/refunds", "x/%ef%bc%8e%ef%bc%8e/refunds", "refunds#x", "refunds\t"),
    ):
        assert verdict("write", "POST", f"{AT}/v1/{tail}") == "bad", tail


def test_an_encoded_slash_must_be_allowed_both_as_text_and_as_a_slash():
    for method, path, expected in [
        ("GET", "/projects/acme%2fsite/issues", "shop"),
        ("GET", "/projects/acme/site/issues", "not_allowed"),
        ("GET", "/projects/acme%2Fsite%2Fsecrets/issues", "not_allowed"),
        ("GET", "/invoices/7%2Fpay", "not_allowed"),
        ("GET", "/users/a%40b/files/src%2Fmain.py", "shop"),
        ("GET", "/users/a%40b%2Fother/files", "not_allowed"),
        ("POST", "/v1%2Fnotes", "not_allowed"),
        ("POST", "/v1/refunds%2F", "tier"),
        ("POST", "/v1/7%2Fclose", "tier"),
        ("POST", "/v1/acme%2Fsite/close", "tier"),
        ("POST", "/v1/%2Frefunds", "bad"),
        ("POST", "/v1/x%2F%2E%2E%2Frefunds", "bad"),
    ]:
        assert verdict("write", method, AT + path) == expected, path


def test_a_host_is_matched_whole_with_its_port():
    for origin, expected in {
        "HTTPS://Api.Shop.Test:443": "shop",
        "http://api.shop.test": "shop",
        "https://api.shop.test:8443": "unlisted_host",
        "https://api.shop.test:80": "unlisted_host",
        "https://api.shop.test.other.test": "unlisted_host",
        "https://api.shop.test@other.test": "bad",
        "https://other.test\\@api.shop.test": "bad",
        "https://api.\u017fhop.test": "bad",
        "ftp://api.shop.test": "bad",
    }.items():
        assert verdict("read", "GET", f"{origin}/invoices/7") == expected, origin


def test_only_public_or_listed_addresses_pass():
    for address in (
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.0.9"),
        *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%eth0", "fd00::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "ff02::1"),
    ):
        assert not may_connect(address, ["10.9.0.0/16"]), address
    assert all(may_connect(each, ["10.9.0.0/16"]) for each in ("10.9.1.1", "::ffff:10.9.1.1"))
    assert may_connect("93.184.216.34", []) and may_connect("2606:2800::1", [])
    assert not may_connect("93.184.216.34", ["10.0.0.0/8"], public=False)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    secret=st.text('abcXYZ019_-+/=&"<~', min_size=12, max_size=40),
    before=st.binary(max_size=5),
    size=st.integers(1, 20),
)
def test_no_form_of_a_secret_survives_any_split(secret, before, size):
    raw = secret.encode()
    forms = [raw, quote(secret, safe="").encode(), json.dumps(secret)[1:-1].encode()]
    forms += [encode(before + raw + before) for encode in (b64encode, urlsafe_b64encode)]
    for form in forms:
        data, mask = b"[ " + form + b" ]", Mask([secret])
        parts = [mask.feed(data[at : at + size]) for at in range(0, len(data), size)]
        masked = b"".join(parts) + mask.end()
        assert len(masked) == len(data) and masked[:2] + masked[-2:] == b"[  ]"
        assert masked.count(b"*") >= len(raw)


def test_what_a_stream_holds_back_does_not_tell_a_right_guess_from_a_wrong_one():
    passed = {len(Mask(["sk_live_secret"]).feed(b"one\necho: sk_live_%c" % c)) for c in b"rst"}
    assert passed == {len(b"one\n")}


def test_a_wrong_definition_is_refused_without_quoting_a_secret():
    allow = [Rule("GET", "/")]
    for words, make in {
        "never the secret": lambda: Service("s", AT, allow=allow, credential="sk_live_1"),
        "not its value": lambda: FromEnv("sk_live_1"),
        "unencrypted": lambda: Service("s", "http://s.test", allow=allow, credential=Stored()),
        "no user name": lambda: Service("s", "https://sk_live_1@s.test", allow=allow),
        "paths in its rules": lambda: Service("s", f"{AT}/v1", allow=allow),
        "allow= takes": lambda: Service("s", AT, allow=[]),
        "network": lambda: Service("s", AT, allow=allow, networks=["lan"]),
        "method": lambda: Rule("TRACE", "/"),
        "starts with /": lambda: Rule("GET", "/{id}"),
    }.items():
        with pytest.raises(ConfigError, match=words) as caught:
            make()
        assert "sk_live_1" not in str(caught.value)
