from urllib.parse import urlencode

import pytest
from multidict import MultiDict
from twilio.request_validator import RequestValidator

from shared.providers.preset import PresetError
from tests.providers.signed_requests import BODY, SECRET, URL, preset, request, sign, verdict

SDK = RequestValidator(SECRET)
FIELDS = [("To", "+1555"), ("Body", "é & 😀=%"), ("body", ""), ("Media", "b"), ("Media", "a"), ("Media", "b")]
FORM = urlencode(FIELDS).encode()


def judge(signature, body=FORM, url=URL, algorithm=None):
    headers = {"X-Twilio-Signature": signature}
    if algorithm:
        headers["X-Twilio-Webhooks-Signature-Settings"] = f"key=shared,algorithm={algorithm}"
    return verdict(preset("twilio"), request(headers, body, url=url))


ORIGINS = [
    "https://a.example",
    "https://a.example:443",
    "https://a.example:8443",
    "http://a.example:80",
    "http://a.example",
]


@pytest.mark.parametrize("signed", ORIGINS)
@pytest.mark.parametrize("called", ORIGINS)
def test_ports_and_repeated_or_empty_fields_are_judged_as_the_sdk_does(signed, called):
    path = "/webhooks/token?b=%20x&a=1:2"
    signature = SDK.compute_signature(signed + path, MultiDict(FIELDS))
    valid = SDK.validate(called + path, MultiDict(FIELDS), signature)
    assert judge(signature, url=called + path) == ("accepted" if valid else "signature_mismatch")


def test_a_json_body_is_bound_by_the_hash_in_the_url():
    url = f"{URL}?a=1&bodySHA256={SDK.compute_hash(BODY.decode())}"
    signature = SDK.compute_signature(url, {})
    assert judge(signature, BODY, url) == "accepted"
    assert judge(signature, b"{}", url) == "signature_mismatch"


def test_a_signature_of_the_url_alone_vouches_for_no_body():
    signature = SDK.compute_signature(URL, {})
    assert judge(signature, b"") == "accepted"
    assert judge(signature, BODY) == "signature_mismatch"
    assert judge(signature, b"a=1&" * 1_000_000) == "signature_mismatch"


def test_a_shared_key_signs_with_the_algorithm_that_the_request_names():
    signature = SDK.compute_signature(URL, MultiDict(FIELDS), "HMAC_SHA256")
    assert judge(signature, algorithm="HMAC_SHA256") == "accepted"
    assert judge(signature, algorithm="HMAC_MD5") == "signature_malformed"


def test_a_mismatch_points_at_the_public_url():
    with pytest.raises(PresetError, match="FANPOST_PUBLIC_URL"):
        preset("twilio").verify(request(sign("twilio"), url="http://127.0.0.1:3000/webhooks/token"))
