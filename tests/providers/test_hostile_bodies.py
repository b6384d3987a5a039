"""Bodies that are built to cost much work, or to read differently at a subscriber."""

import gzip
import json
import tracemalloc
from urllib.parse import urlencode

import pytest
from multidict import CIMultiDict
from pydantic import ValidationError

from shared.body.syntax import check_json
from shared.providers import PresetError
from shared.store.receiving.pending_jobs import REPEAT_WINDOW
from tests.providers.samples import ADYEN, ADYEN_ITEM, KEY, MAILGUN, MAILGUN_PROOF, MAILGUN_TOKEN, adyen_body
from tests.providers.signed_requests import preset, request, verdict
from tests.providers.test_particulars import ADYEN_FORM, as_json, labels, multipart
from tests.receiving.test_presets import source

FORGED = b'[{"NotificationRequestItem": {"pspReference": "forged"}}]'


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("sample", "body", "limit"),
    [
        (ADYEN, b'{"notificationItems":[' + b"{}," * 200_000 + b"{}]}", "524288 bytes"),
        (ADYEN, b"a=1&" * 1000 + ADYEN_FORM, "1000 fields"),
        (MAILGUN, b"--B\r\n" * 2000, "1000 fields"),
        (MAILGUN, b"token=a&" * 2000, "1000 fields"),
    ],
    ids=range(4),
)
def test_an_unverified_body_past_a_limit_is_refused_by_that_limit(sample, body, limit):
    with pytest.raises(PresetError, match=limit):
        sample.preset().verify(request(body=body))


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("hubspot", b"[" + b"{}," * 500_000 + b"{}]"),
        ("stripe", b"[" + b"{}," * 500_000 + b"{}]"),
        ("line", b'{"events":[' + b"{}," * 500_000 + b"{}]}"),
        ("telegram", b"{" + b"".join(b'"%d":0,' % each for each in range(200_000)) + b'"a":0}'),
        ("mailgun", b"{" + rb"\ud" * 500_000),
    ],
    ids=range(5),
)
def test_finding_labels_needs_little_more_memory_than_the_body(provider, body):
    assert peak_bytes(lambda: labels(provider, body)) < 3 * len(body)


def test_gzip_may_have_several_members_but_not_thousands(gateway):
    pipeline, headers = gateway.pipeline(source=source("github")), {"Content-Encoding": "gzip"}
    headers["X-Hub-Signature-256"] = "sha256=" + "0" * 64
    bodies = (gzip.compress(b" ") * count + bytes(9) for count in (1000, 1001))
    assert [gateway.post(pipeline, body, headers=headers).status_code for body in bodies] == [401, 413]


@pytest.mark.parametrize(
    "body",
    [
        b'{"notificationItems":' + FORGED + b"," + ADYEN.body[1:],
        ADYEN.body[:-1] + b',"NotificationItems":' + FORGED + b"}",
        ADYEN.body[:-1] + rb',"notificationItem\u017f":' + FORGED + b"}",
        ADYEN.body.replace(b'{"Notif', b'{"NotificationRequestItem": {}, "Notif'),
        ADYEN.body.replace(b'"success"', b'"success": "false", "success"'),
        ADYEN.body.replace(b'"value"', rb'"v\u0061lue": 1, "value"'),
        adyen_body(ADYEN_ITEM, ADYEN_ITEM | {"OriginalReference": "forged"}),
        adyen_body(ADYEN_ITEM | {"amount": ADYEN_ITEM["amount"] | {"Value": 1}}),
        ADYEN_FORM + b"&VALUE=1",
    ],
    ids=range(9),
)
def test_adyen_refuses_a_signed_field_that_is_repeated_or_in_another_case(body):
    assert verdict(ADYEN.preset(), request(body=body)) == "signature_malformed"


def test_adyen_leaves_the_merchants_own_fields_alone():
    own = ADYEN_ITEM["additionalData"] | {"metadata.a": "cut \ud83d", "metadata.A": "", "Value": ""}
    body = b"\xef\xbb\xbf" + adyen_body(ADYEN_ITEM | {"additionalData": own})
    assert verdict(ADYEN.preset(), request(body=body)) == "accepted"


def test_adyen_names_a_field_of_the_wrong_type():
    with pytest.raises(PresetError, match=r"NotificationRequestItem\.success") as caught:
        ADYEN.preset().verify(request(body=adyen_body(ADYEN_ITEM | {"success": True})))
    assert caught.value.code == "signature_malformed"


@pytest.mark.parametrize("decoy", [{"signature": "Regards"}, {"token": "abc"}, {"timestamp": "1", "token": "a"}])
def test_a_mail_header_named_like_mailguns_fields_changes_nothing(decoy):
    forms = [urlencode([*decoy.items(), *MAILGUN_PROOF.items()]), urlencode([*MAILGUN_PROOF.items(), *decoy.items()])]
    parts = multipart(decoy).removesuffix(b"--edge--\r\n") + multipart(MAILGUN_PROOF)
    for body in (*map(str.encode, forms), parts):
        assert verdict(MAILGUN.preset(), request(body=body)) == "accepted"
        assert labels("mailgun", body) == (MAILGUN_TOKEN, None)


def test_a_mailgun_signature_cannot_outlast_repeat_detection():
    window_s = int(REPEAT_WINDOW.total_seconds())
    preset("mailgun", toleranceSeconds=window_s)
    with pytest.raises(ValidationError, match="toleranceSeconds"):
        preset("mailgun", toleranceSeconds=window_s + 1)


def test_a_charset_in_content_encoding_is_no_compression():
    assert verdict(MAILGUN.preset(), request({"Content-Encoding": "UTF-8"}, MAILGUN.body)) == "accepted"


@pytest.mark.parametrize("odd", [5, True, [1], [[]], {"type": 1, "event": 1, "event_type": 1}])
def test_one_odd_field_does_not_cost_the_other_label(odd):
    assert labels("paddle", as_json({"event_id": "e", "event_type": odd})) == ("e", None)
    assert labels("paddle", as_json({"event_id": odd, "event_type": "t"})) == (None, "t")
    assert labels("slack", as_json({"event_id": "e", "event": odd})) == ("e", None)
    assert labels("mailgun", as_json({"signature": MAILGUN_PROOF, "event-data": odd})) == (MAILGUN_TOKEN, None)
    paypal = preset("paypal", secret="WEBHOOK_ID")
    assert paypal.identify(CIMultiDict(), json.dumps({"id": "e", "event_type": odd}).encode()) == ("e", None)


@pytest.mark.parametrize("provider", ["square", "hubspot"])
def test_a_provider_that_sends_no_get_does_not_vouch_for_one(provider):
    assert not preset(provider, secret=KEY).verifies_get


def test_checking_json_full_of_surrogates_needs_little_more_memory_than_the_body():
    body = b'"' + rb"\ud83d" * 500_000 + b'"'
    assert peak_bytes(lambda: check_json(body)) < 3 * len(body)
