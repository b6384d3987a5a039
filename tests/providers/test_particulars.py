"""What sets one provider apart: forms, batches, handshakes and signatures inside the body."""

import json
from urllib.parse import urlencode

import pytest
from multidict import CIMultiDict

from shared.providers import PresetError, Reply
from tests.providers.samples import (
    ADYEN,
    ADYEN_ITEM,
    KEY,
    MAILGUN,
    MAILGUN_PROOF,
    MAILGUN_TOKEN,
    TELEGRAM,
    adyen_body,
    twitch_headers,
)
from tests.providers.signed_requests import NOW_S, URL, b64, mac, preset, request, verdict

ADYEN_FORM = urlencode(
    {name: value for name, value in ADYEN_ITEM.items() if isinstance(value, str)}
    | ADYEN_ITEM["amount"]
    | {"originalReference": "", "additionalData.hmacSignature": ADYEN_ITEM["additionalData"]["hmacSignature"]}
).encode()


def as_json(value):
    return json.dumps(value).encode()


def multipart(fields):
    parts = (
        b'--edge\r\nContent-Disposition: form-data; name="%b"\r\nContent-Type: text/plain\r\n\r\n%b\r\n'
        % (name.encode(), value.encode("latin-1"))
        for name, value in fields.items()
    )
    return b"".join(parts) + b"--edge--\r\n"


def labels(provider, body, headers=()):
    return preset(provider, secret=KEY).identify(CIMultiDict(headers), body)


@pytest.mark.parametrize("encode", [multipart, lambda fields: urlencode(fields).encode(), as_json])
def test_a_mailgun_route_passes_whatever_its_mail_holds(encode):
    decoy = 'Content-Disposition: form-data; name="token"\r\n\r\nquoted\r\n&token=quoted&é'
    body = encode({"body-plain": decoy + "x" * 1_000_000, "X-Token": "other", **MAILGUN_PROOF})
    assert verdict(MAILGUN.preset(), request(body=body)) == "accepted"
    assert labels("mailgun", body) == (MAILGUN_TOKEN, None)


@pytest.mark.parametrize(
    ("change", "code", "field"),
    [
        ({"token": ""}, "signature_missing", "token"),
        ({"timestamp": ""}, "signature_missing", "timestamp"),
        ({"signature": ""}, "signature_missing", "signature"),
        ({"signature": "abc"}, "signature_malformed", "signature"),
        ({"timestamp": "soon"}, "signature_malformed", "timestamp"),
        ({"token": "another"}, "signature_mismatch", "signature"),
        ({"timestamp": f"{NOW_S}123", "token": MAILGUN_TOKEN[3:]}, "signature_malformed", "timestamp"),
    ],
)
def test_a_mailgun_refusal_names_the_field(change, code, field):
    for body in (as_json({"signature": MAILGUN_PROOF | change}), urlencode(MAILGUN_PROOF | change).encode()):
        with pytest.raises(PresetError, match=f"body's field {field}") as caught:
            MAILGUN.preset().verify(request(body=body))
        assert caught.value.code == code


def test_a_mailgun_subaccounts_event_passes_with_its_parents_key():
    proof = MAILGUN_PROOF | {"timestamp": NOW_S, "signature": "0" * 64, "parent-signature": MAILGUN_PROOF["signature"]}
    assert verdict(MAILGUN.preset(), request(body=as_json({"signature": proof}))) == "accepted"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (adyen_body(ADYEN_ITEM, ADYEN_ITEM | {"originalReference": None}), "accepted"),
        (adyen_body(ADYEN_ITEM | {"amount": {"value": 1, "currency": "EUR"}}), "signature_mismatch"),
        (adyen_body(ADYEN_ITEM, ADYEN_ITEM | {"success": "false"}), "signature_mismatch"),
        (adyen_body(ADYEN_ITEM, {}), "signature_missing"),
        (adyen_body(ADYEN_ITEM | {"additionalData": {"hmacSignature": "abc"}}), "signature_malformed"),
        (adyen_body(), "signature_missing"),
        (ADYEN_FORM, "accepted"),
        (ADYEN_FORM.replace(b"1130", b"1"), "signature_mismatch"),
        (b"value=1&" + ADYEN_FORM, "signature_malformed"),
        (b'["&' + ADYEN_FORM + b'&"]', "signature_missing"),
    ],
    ids=range(10),
)
def test_adyen_checks_every_item_in_json_or_a_form(body, expected):
    assert verdict(ADYEN.preset(), request(body=body)) == expected


def test_adyen_is_told_accepted_and_soap_is_refused_by_name():
    assert ADYEN.preset().success("job").body == b"[accepted]"
    assert ADYEN.preset().identify(CIMultiDict(), ADYEN_FORM) == (None, "CAPTURE")
    with pytest.raises(PresetError, match="SOAP"):
        ADYEN.preset().verify(request(body=b"<soap:Envelope/>"))


@pytest.mark.parametrize("sample", [ADYEN, MAILGUN], ids=["adyen", "mailgun"])
def test_a_signature_inside_a_body_that_will_be_inflated_proves_nothing(sample):
    assert verdict(sample.preset(), request({"Content-Encoding": "deflate"}, sample.body)) == "signature_malformed"
    assert verdict(sample.preset(), request({"Content-Encoding": "identity"}, sample.body)) == "accepted"


def test_giteas_form_is_signed_as_the_json_in_it():
    payload = '{"message": "a & b + é"}'
    headers, form = {"X-Gitea-Signature": mac(KEY, payload.encode()).hex()}, urlencode({"payload": payload}).encode()
    verdicts = [verdict(preset("gitea", secret=KEY), request(headers, form + more)) for more in (b"", b"1", b"&ref=x")]
    assert verdicts == ["accepted", "signature_mismatch", "signature_mismatch"]


def test_grafana_takes_its_contact_points_header_names():
    checker = preset("grafana", secret=KEY, header="X-Proof", timestampHeader="X-Time")
    for at_s, expected in ((NOW_S, "accepted"), (NOW_S - 301, "signature_stale")):
        headers = {"X-Proof": mac(KEY, b"%d:{}" % at_s).hex(), "X-Time": str(at_s)}
        assert verdict(checker, request(headers, b"{}")) == expected
    assert "x-proof" in checker.credential_headers


def test_hubspot_signs_some_characters_of_its_url_unescaped():
    signature = b64(mac(KEY, f"POST{URL}?to=a@b%20c[]{NOW_S}000".encode()))
    headers = {"X-HubSpot-Signature-v3": signature, "X-HubSpot-Request-Timestamp": f"{NOW_S}000"}
    assert verdict(preset("hubspot", secret=KEY), request(headers, b"[]", url=f"{URL}?to=a%40b%20c")) == "accepted"
    with pytest.raises(PresetError, match="FANPOST_PUBLIC_URL"):
        preset("hubspot", secret=KEY).verify(request(headers, b"[]"))


def test_linear_needs_the_time_in_its_body():
    with pytest.raises(PresetError, match="webhookTimestamp"):
        preset("linear", secret=KEY).verify(request({"Linear-Signature": mac(KEY, b"{}").hex()}, b"{}"))


def test_a_batch_has_only_the_labels_that_all_its_events_share():
    follows = [{"type": "follow", "webhookEventId": each} for each in "ab"]
    assert labels("line", as_json({"events": follows})) == (None, "follow")
    assert labels("line", as_json({"events": [follows[0], {}]})) == (None, None)
    assert labels("hubspot", as_json([{"subscriptionType": each} for each in "ab"])) == (None, None)


@pytest.mark.parametrize("provider", ["woocommerce", "dropbox", "grafana", "hubspot", "lemonsqueezy", "teams"])
def test_equal_requests_are_not_repeats_where_they_can_be_different_events(provider):
    headers = CIMultiDict({"X-WC-Webhook-Delivery-ID": "d"})
    assert preset(provider).repeat_id(headers, b'{"id": "1", "eventId": "1"}') is None


@pytest.mark.parametrize("sample", [ADYEN, TELEGRAM], ids=["adyen", "telegram"])
def test_an_equal_body_is_a_repeat_where_it_holds_the_events_time_or_number(sample):
    first, retry, other = (sample.preset().repeat_id({}, sample.body + more) for more in (b"", b"", b" "))
    assert first == retry != other


def test_woocommerce_decodes_its_secret_as_wordpress_does():
    headers = {"X-WC-Webhook-Signature": b64(mac("a&b<'&copy;", b"{}"))}
    assert verdict(preset("woocommerce", secret="a&amp;b<&#039;&copy;"), request(headers, b"{}")) == "accepted"


@pytest.mark.parametrize("body", [b"webhook_id=4&status=paid", b"webhook_id=", b'{"webhook_id": 4}'])
def test_only_woocommerces_exact_ping_needs_no_signature(body):
    assert verdict(preset("woocommerce"), request(body=body)) == "signature_missing"


def test_dropbox_gets_back_a_token_but_never_markup():
    answer = preset("dropbox").handshake(request(body=b"", method="GET", query={"challenge": "aB_3-x"}))
    assert answer == Reply(200, "text/plain", b"aB_3-x", (("X-Content-Type-Options", "nosniff"),))
    with pytest.raises(PresetError, match="challenge"):
        preset("dropbox").handshake(request(body=b"", method="GET", query={"challenge": "<script>"}))


def test_twitch_gets_its_challenge_back_only_on_a_signed_post():
    checker, body = preset("twitch", secret=KEY), b'{"challenge": "abc", "subscription": {}}'
    signed = request(twitch_headers(body, "webhook_callback_verification"), body)
    assert (verdict(checker, signed), checker.handshake(signed).body) == ("accepted", b"abc")
    assert verdict(checker, request(body=body)) == "signature_missing"
    assert checker.handshake(request(body=body, method="GET")) is None


def test_a_twitch_revocation_does_not_pass_for_an_event():
    assert labels("twitch", b"{}", twitch_headers(b"{}", "revocation")) == ("d", "revocation")


def test_lines_empty_batch_is_a_handshake():
    assert preset("line").handshake(request(body=b'{"destination": "U1", "events": []}')).status == 200


def test_teams_gets_a_message_and_telegram_nothing():
    assert json.loads(preset("teams").success("job").body)["type"] == "message"
    assert TELEGRAM.preset().success("job").body == b""


def test_a_large_webhook_has_the_labels_that_a_small_one_has():
    text = "cut \ud83d" * 200_000
    event = {"type": "message", "webhookEventId": "e", "message": {"text": text}}
    assert labels("line", as_json({"events": [event]})) == ("e", "message")
    assert labels("hubspot", as_json([{"subscriptionType": "a.b", "value": "x" * 100}] * 10_000)) == (None, "a.b")
    for update in ({"update_id": 1, "poll": {"question": text}}, {"poll": {"question": text}, "update_id": 1}):
        assert labels("telegram", as_json(update)) == (None, "poll")
    form = urlencode({"payload": json.dumps({"type": "view_submission", "view": text})})
    assert labels("slack", form.encode()) == (None, "view_submission")
