"""POST /pipelines/{id}/sign"""

import json
import time
from base64 import b64encode

from shared.providers import PRESETS
from tests.providers.signed_requests import SECRET, SETTINGS

PROOF_IN_BODY = {"adyen", "graph", "mailgun"}
PRIVATE_KEY = {"discord", "paypal", "sendgrid", "sns", "telnyx"}
SEND_THE_SECRET = {"basic", "header", "telegram"}


def test_every_provider_with_a_shared_secret_in_its_headers_accepts_what_was_signed_as_it(gateway):
    for provider in sorted(PRESETS.keys() - PROOF_IN_BODY - PRIVATE_KEY):
        pipeline = gateway.pipeline(source={"provider": provider, "secret": SECRET, **SETTINGS.get(provider, {})})
        body = json.dumps({"id": "é", "webhookTimestamp": int(time.time() * 1000)}, ensure_ascii=False).encode()
        path, request = f"/pipelines/{pipeline['id']}/sign", {"body": b64encode(body).decode()}
        if provider in SEND_THE_SECRET:
            assert gateway.request("POST", path, request).status_code == 400, provider
            request["secret"] = SECRET
        headers = gateway.call("POST", path, request)["headers"]
        assert "secret" in request or SECRET.removeprefix("whsec_") not in str(headers), provider
        assert gateway.post(pipeline, body).status_code == 401, provider
        assert gateway.post(pipeline, body, headers=headers).ok, provider


def test_a_provider_that_cannot_be_signed_as_is_named(gateway):
    pipeline = gateway.pipeline(source={"provider": "mailgun", "secret": SECRET})
    response = gateway.request("POST", f"/pipelines/{pipeline['id']}/sign", {})
    assert (response.status_code, "cannot sign as Mailgun" in response.text) == (409, True)


def test_a_secret_of_the_wrong_kind_is_named_once(gateway):
    pipeline = gateway.pipeline(source={"provider": "stripe", "secret": "whsec_abc"})
    refusal = gateway.request("POST", f"/pipelines/{pipeline['id']}/sign", json={"body": "", "secret": "sk_test_abc"})
    assert refusal.json()["error"]["message"].startswith("secret: is a Stripe API key")
