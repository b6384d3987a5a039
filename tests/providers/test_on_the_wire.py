import pytest

from tests.providers.signed_requests import BODY, NOW_S, OTHER_SECRET, SECRET, b64, mac, preset, request, sign, verdict
from tests.receiving.test_presets import source


@pytest.mark.parametrize("prefix", ["x-shopify-", "shopify-"])
def test_a_shopify_subscriber_learns_the_shop_from_webhooks_and_from_events(gateway, receiver, prefix):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint, source=source("shopify"))
    facts = {prefix + name: name for name in ("topic", "webhook-id", "shop-domain", "api-version", "triggered-at")}
    forged, signed = (facts | {f"{prefix}hmac-sha256": b64(mac(key, BODY))} for key in (OTHER_SECRET, SECRET))
    assert [gateway.post(pipeline, BODY, headers=each).status_code for each in (forged, signed)] == [401, 200]
    delivered = endpoint.one()
    assert {name: delivered.headers.get(name) for name in signed} == facts | {f"{prefix}hmac-sha256": None}
    job = gateway.job(delivered.job_id)
    assert (job["deliveryId"], job["eventType"]) == ("webhook-id", "topic")


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer a"}, sign("basic", secret=OTHER_SECRET)])
def test_a_basic_source_challenges_a_sender_without_the_right_login(gateway, headers):
    response = gateway.post(gateway.pipeline(source=source("basic")), headers=headers)
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, 'Basic realm="Fanpost"')


def test_zooms_last_retry_passes_with_the_signature_of_its_first_attempt():
    retry = request(sign("zoom", at_s=NOW_S - (5 + 20 + 60) * 60))
    assert verdict(preset("zoom"), retry) == "accepted"
    assert verdict(preset("zoom", toleranceSeconds=300), retry) == "signature_stale"
