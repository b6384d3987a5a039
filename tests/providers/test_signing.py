"""Signing as a provider, as a function."""

import hmac
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from multidict import CIMultiDict

from ingest.api.checks.sign_as import sign_as_problems
from shared.delivery.headers import signed_headers
from shared.model.source import Source
from shared.providers import SIGNABLE, Incoming, PresetError, preset_for
from shared.providers.signed_text import SignedText
from tests.destinations.targets import body_of, target_of
from tests.providers.signed_requests import NOW_S, OTHER_SECRET, SECRET, URL


def headers_for(provider, body, secret=SECRET, now_s=NOW_S, **subscriber):
    target = target_of(url=URL, signAs={"provider": provider, "secret": secret}, **subscriber)
    return signed_headers(target, body, now_s)


def verify(provider, secret, headers, data, now_s=NOW_S):
    request = Incoming("POST", URL, CIMultiDict(headers), {}, data, now_s)
    preset_for(Source(provider=provider, secret=secret)).verify(request)


@pytest.mark.parametrize("provider", SIGNABLE)
@settings(max_examples=25)
@given(
    data=st.binary(),
    secret=st.text(st.characters(categories=["L", "N", "P", "S"], exclude_characters="*"), min_size=1),
    now_s=st.floats(1e9, 4e9),
)
def test_a_preset_verifies_what_is_signed_as_its_provider_and_nothing_else(provider, data, secret, now_s):
    headers = headers_for(provider, body_of(data), secret, now_s)
    verify(provider, secret, headers, data, now_s)
    for wrong_secret, wrong_data in ((OTHER_SECRET, data), (secret, data + b" ")):
        with pytest.raises(PresetError, match="does not match"):
            verify(provider, wrong_secret, headers, wrong_data, now_s)


def test_no_signable_provider_signs_a_url_or_a_method_which_a_handler_may_see_otherwise():
    assert {"github", "stripe", "shopify", "slack"} <= SIGNABLE.keys()
    for preset in SIGNABLE.values():
        assert not {"url", "method"} & set(SignedText(preset.scheme.signed_text).placeholders)


def test_githubs_published_signature_is_made_beside_the_other_headers_of_its_handlers():
    secret, body = "It's a Secret to Everybody", body_of(b"Hello, World!")
    headers = headers_for(" GitHub ", body, secret)
    assert headers["x-hub-signature-256"] == "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert headers["x-hub-signature"] == "sha1=" + hmac.digest(secret.encode(), body.data, "sha1").hex()
    assert headers["x-github-delivery"] == body.job_id
    assert headers["user-agent"].startswith("GitHub-Hookshot/")


def test_the_senders_delivery_id_and_a_static_user_agent_are_kept():
    headers = headers_for("github", body_of(headers={"x-github-delivery": "theirs"}), headers={"User-Agent": "mine"})
    assert (headers["x-github-delivery"], headers["user-agent"]) == ("theirs", "mine")


@pytest.mark.parametrize(
    ("provider", "header", "form"),
    [
        ("stripe", "stripe-signature", r"t=1800000000,v1=[0-9a-f]{64}"),
        ("paddle", "paddle-signature", r"ts=1800000000;h1=[0-9a-f]{64}"),
        ("zoom", "x-zm-request-timestamp", r"1800000000"),
        ("zendesk", "x-zendesk-webhook-signature-timestamp", r"2027-01-15T08:00:00Z"),
        ("twitch", "twitch-eventsub-message-timestamp", r"2027-01-15T08:00:00\.500000Z"),
    ],
)
def test_the_time_is_written_as_the_provider_writes_it(provider, header, form):
    assert re.fullmatch(form, headers_for(provider, body_of(), now_s=NOW_S + 0.5)[header])


@pytest.mark.parametrize("provider", SIGNABLE)
def test_no_signature_or_time_of_the_senders_is_left(provider):
    preset = SIGNABLE[provider]
    names = {*preset.credential_headers - {"authorization"}, preset.scheme.timestamp_header or preset.scheme.header}
    body = body_of(headers={name.lower(): "stale" for name in names})
    headers = headers_for(provider, body)
    assert "stale" not in headers.values()
    verify(provider, SECRET, headers, body.data)


@pytest.mark.parametrize("prefix", ["x-shopify", "shopify"])
def test_shopifys_signature_is_named_as_the_senders_other_headers_are(prefix):
    """Shopify's JavaScript library tells by the signature's name which of the other headers to require."""
    headers = headers_for("shopify", body_of(headers={f"{prefix}-topic": "orders/paid", f"{prefix}-webhook-id": "1"}))
    assert {name for name in headers if "shopify" in name} == {
        f"{prefix}-{name}" for name in ("topic", "webhook-id", "hmac-sha256")
    }


def test_a_provider_that_a_later_release_stored_leaves_the_usual_signature():
    assert headers_for("of-the-future", body_of()).keys() == {"webhook-id", "webhook-timestamp", "webhook-signature"}


def test_a_subscriber_with_such_a_provider_can_still_be_paused():
    stored = target_of(url=URL, signAs={"provider": "of-the-future", "secret": SECRET}).settings
    assert list(sign_as_problems(stored, None))
    assert not list(sign_as_problems(stored.model_copy(update={"paused": True}), stored))
