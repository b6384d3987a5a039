"""A credential that a provider sends in its body is delivered, and is hidden from those who must not use it."""

import time
from urllib.parse import urlencode

import pytest

from shared.body.reading import Body
from shared.jobs.visibility import VisibleJob
from shared.providers import PRESETS
from tests.actions.running import action, mask
from tests.providers.public_key_senders import SNS, TOPIC
from tests.providers.samples import KEY, MAILGUN_PROOF
from tests.providers.signed_requests import mac
from tests.providers.test_particulars import as_json, multipart
from tests.team.keys import new_key

SUBSCRIPTION_ID = "5c1f6a52-0b1e-4f0e-9a57-2f4f3b6f8d10"


def shown(provider, payload, headers=()):
    job = VisibleJob(Body(payload, None), None, {"headers": dict(headers), "query": {}}, None, frozenset())
    job = job.without(PRESETS[provider].credential_pattern, payload)
    return job.payload.data.decode(), job.context["headers"]


@pytest.mark.parametrize("encode", [multipart, lambda fields: urlencode(fields).encode(), as_json])
def test_only_the_signature_is_hidden_in_each_form_of_a_mailgun_webhook(encode):
    fields = MAILGUN_PROOF | {"sha256": "a" * 64}
    body = encode(fields)
    assert shown("mailgun", body)[0] == body.decode().replace(fields["signature"], "***")


def test_the_id_that_ends_an_sns_subscription_is_hidden_in_the_body_and_the_headers():
    url, header = f"{SNS}/?Action=Unsubscribe&SubscriptionArn={TOPIC}:", "x-amz-sns-subscription-arn"
    body = as_json({"MessageId": SUBSCRIPTION_ID[::-1], "UnsubscribeURL": url + SUBSCRIPTION_ID})
    payload, headers = shown("sns", body, {header: f"{TOPIC}:{SUBSCRIPTION_ID}"})
    assert (payload, headers) == (body.decode().replace(SUBSCRIPTION_ID, "***"), {header: f"{TOPIC}:***"})


def test_mailguns_signature_reaches_subscribers_and_admins_but_no_operator(gateway, receiver):
    endpoint, now = receiver.endpoint(), str(int(time.time()))
    signature = mac(KEY, f"{now}token".encode()).hex()
    body = {"signature": {"timestamp": now, "token": "token", "signature": signature}}
    pipeline = gateway.pipeline(endpoint, source={"provider": "mailgun", "secret": KEY})
    job = gateway.finished(gateway.post(pipeline, body).json()["jobId"])
    assert endpoint.one().json == job["payload"] == body
    operator = new_key(gateway, "operator")
    for path in ("", "/payload", "/result"):
        text = operator.request("GET", f"/jobs/{job['id']}{path}").text
        assert (signature in text, "***" in text) == (False, True)
    assert operator.call("GET", "/jobs", params={"pipelineId": pipeline["id"], "q": signature[:20]}) == []


def test_a_client_state_is_hidden_in_the_result_of_a_withheld_payload(gateway, receiver):
    moving = action("reshape", expression="{state: body.value[0].clientState, to: body.email[:5]}")
    source = {"provider": "graph", "secret": "Zq9-state"}
    pipeline = gateway.pipeline(receiver.endpoint(), source=source, actions=[moving, mask("to")])
    job = gateway.finished(gateway.send(pipeline, {"value": [{"clientState": "Zq9-state"}], "email": "ann@a.test"}))
    assert (job["payloadEncoding"], job["result"]["state"]) == ("withheld", "***")
