import gzip
import time

import pytest
from twilio.request_validator import RequestValidator

from tests.actions.running import MASKED, mask
from tests.providers.signed_requests import BODY, OTHER_SECRET, SECRET, SETTINGS, sign

STATUSES = dict.fromkeys(["github", "gitlab", "stripe", "standard", "hmac", "basic", "header"], 202)
STATUSES |= dict.fromkeys(["shopify", "slack", "zoom", "meta", "twilio"], 200)


def source(provider, **fields):
    return {"provider": provider, "secret": SECRET, **SETTINGS.get(provider, {}), **fields}


def post_signed(gateway, pipeline, body=BODY, secret=SECRET, age_s=0):
    provider = pipeline["source"]["provider"]
    if provider == "twilio":
        signature = RequestValidator(secret).compute_signature(pipeline["sourceUrl"], {"Body": "hi"})
        return gateway.post(
            pipeline, b"Body=hi", "application/x-www-form-urlencoded", {"X-Twilio-Signature": signature}
        )
    return gateway.post(pipeline, body, headers=sign(provider, body, secret, int(time.time()) - age_s))


def rejections(gateway, pipeline):
    return gateway.call("GET", f"/pipelines/{pipeline['id']}/rejections", params={"limit": 1000})


@pytest.mark.parametrize(("provider", "status"), STATUSES.items())
def test_a_provider_is_let_in_and_others_are_listed_as_refused(gateway, receiver, provider, status):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint, source=source(provider))
    assert gateway.post(pipeline, BODY).status_code == 401
    assert post_signed(gateway, pipeline, secret=OTHER_SECRET).status_code == 401
    assert post_signed(gateway, pipeline).status_code == status
    request = endpoint.one()
    assert request.body == (b"Body=hi" if provider == "twilio" else BODY)
    assert [each["code"] for each in rejections(gateway, pipeline)] == ["signature_mismatch", "signature_missing"]
    job = gateway.job(request.job_id)
    assert next(iter(sign(provider))).lower() not in job["headers"]
    assert SECRET not in f"{pipeline} {job} {request.headers} {gateway.logs()}"


def test_a_stale_signature_is_refused(gateway):
    response = post_signed(gateway, gateway.pipeline(source=source("stripe")), age_s=400)
    assert (response.status_code, response.json()["error"]["code"]) == (401, "signature_stale")


def test_any_listed_secret_passes(gateway):
    pipeline = gateway.pipeline(source=source("github", secret=[SECRET, OTHER_SECRET]))
    assert [post_signed(gateway, pipeline, secret=each).status_code for each in (SECRET, OTHER_SECRET)] == [202, 202]


def test_a_compressed_body_may_be_signed_before_or_after_compressing(gateway):
    pipeline, zipped = gateway.pipeline(source=source("github")), gzip.compress(BODY)
    for signed in (BODY, zipped):
        job_id = gateway.send(pipeline, zipped, headers=sign("github", signed) | {"Content-Encoding": "gzip"})
        assert gateway.job(job_id)["payload"]["id"] == "evt_1"


def test_handshakes_are_answered_and_make_no_job(gateway):
    slack, meta = gateway.pipeline(source=source("slack")), gateway.pipeline(source=source("meta", verifyToken="v"))
    assert "c123" in post_signed(gateway, slack, b'{"type":"url_verification","challenge":"c123"}').text
    query = "?hub.mode=subscribe&hub.verify_token=v&hub.challenge=42"
    assert gateway.post(meta, b"", method="GET", suffix=query).text == "42"
    assert [gateway.call("GET", "/jobs", params={"pipelineId": each["id"]}) for each in (slack, meta)] == [[], []]


def test_a_providers_delivery_id_finds_repeats_even_when_it_is_masked(gateway):
    pipeline = gateway.pipeline(source=source("stripe"), actions=[mask("id")])
    bodies = (BODY, BODY, b'{"id":"evt_2"}')
    first, repeat, other = (post_signed(gateway, pipeline, body).json()["jobId"] for body in bodies)
    job = gateway.job(first)
    assert (repeat, job["deliveryId"], job["eventType"]) == (first, MASKED, "café.opened")
    assert other != first


def test_a_flood_of_refusals_leaves_the_last_hundred(gateway):
    pipeline = gateway.pipeline(source=source("github"))
    for number in range(230):
        gateway.post(pipeline, headers={"User-Agent": str(number)})
        if number == 70:
            assert len(rejections(gateway, pipeline)) == 71
    assert [int(each["userAgent"]) for each in rejections(gateway, pipeline)] == list(range(229, 129, -1))
    assert gateway.count(f"rejections where pipeline_id = '{pipeline['id']}'") == 100
