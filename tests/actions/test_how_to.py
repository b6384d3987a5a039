"""Runs the pipelines that docs/how-to.md shows."""

import json
import re
import time
from pathlib import Path
from urllib.parse import urlencode

from tests.actions.running import MASKED
from tests.providers.signed_requests import SECRET, sign

PAGE = (Path(__file__).parents[2] / "docs" / "how-to.md").read_text().replace("YOUR_SECRET", SECRET)
PUSHES, MESSAGE, STRIPE = map(json.loads, re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL))


def create(gateway, shown, *endpoints):
    subscribers = [each | {"url": endpoint.url} for each, endpoint in zip(shown["subscribers"], endpoints, strict=True)]
    return gateway.call("POST", "/pipelines", shown | {"subscribers": subscribers})


def test_a_github_push_becomes_a_chat_message(gateway, receiver):
    pipeline = create(gateway, PUSHES, chat := receiver.endpoint())
    push = {"ref": "refs/heads/main", "commits": [{"id": "a"}, {"id": "b"}], "pusher": {"name": "octocat"}}
    push |= {"repository": {"full_name": "example/shop"}, "compare": "https://example.com/compare/a...b"}

    def status(event, body, content_type="application/json"):
        headers = sign("github", body.encode()) | {"X-GitHub-Event": event}
        job_id = gateway.send(pipeline, body.encode(), content_type=content_type, headers=headers)
        return gateway.finished(job_id)["status"]

    assert status("ping", "{}") == status("push", json.dumps(push | {"ref": "refs/heads/other"})) == "filtered"
    assert status("push", json.dumps(push)) == "completed"
    assert status("push", urlencode({"payload": json.dumps(push)}), "application/x-www-form-urlencoded") == "completed"
    assert [request.json for request in chat.requests] == [MESSAGE, MESSAGE]


def test_stripe_events_reach_two_services_masked_and_once(gateway, receiver):
    pipeline = create(gateway, STRIPE, billing := receiver.endpoint(), analytics := receiver.endpoint())

    def events(email):
        return [
            {"id": "evt_1", "type": "invoice.paid", "data": {"object": {"total": 5, "customer_email": email}}},
            {"id": "evt_2", "type": "charge.succeeded", "data": {"object": {"billing_details": {"email": email}}}},
        ]

    for event in events("a@example.com") * 2:
        body = json.dumps(event).encode()
        gateway.finished(gateway.send(pipeline, body, headers=sign("stripe", body, at_s=int(time.time()))))
    assert [request.json for request in analytics.requests] == events(MASKED)
    assert [request.json for request in billing.requests] == events(MASKED)[:1]
