"""Runs the pipelines that docs/how-to/recipes.md shows."""

import json
import re
import time
from base64 import b64encode
from pathlib import Path
from urllib.parse import urlencode

from tests.actions.running import MASKED
from tests.providers.provider_hosts import post_sns, provider_hosts
from tests.providers.public_key_senders import TOPIC, KeySender, sns_envelope
from tests.providers.signed_requests import SECRET, sign

SENDGRID = KeySender("sendgrid")
PAGE = (Path(__file__).parents[2] / "docs/how-to/recipes.md").read_text().replace("YOUR_SECRET", SECRET)
PAGE = PAGE.replace("YOUR_PUBLIC_KEY", SENDGRID.secret).replace("YOUR_TOPIC_ARN", TOPIC)
BLOCKS = re.findall(r"```json\n(.*?)\n```", PAGE, re.DOTALL)
PUSHES, MESSAGE, ALERTS, ALERT_MESSAGE, BOUNCES, ORDERS, _, STRIPE = map(json.loads, BLOCKS)


def create(gateway, shown, *endpoints):
    subscribers = [each | {"url": endpoint.url} for each, endpoint in zip(shown["subscribers"], endpoints, strict=True)]
    return gateway.call("POST", "/pipelines", shown | {"subscribers": subscribers})


def test_a_github_push_becomes_a_chat_message(gateway, receiver):
    pipeline = create(gateway, PUSHES, chat := receiver.endpoint())
    commits = [{"message": 'Fix the "Pay" button\r\n\r\nIt was grey.'}, {"message": "Tell <!channel>"}]
    push = {"ref": "refs/heads/main", "commits": commits, "pusher": {"name": "octocat"}}
    push |= {"repository": {"full_name": "example/shop"}, "compare": "https://example.com/compare/a...b"}

    def status(event, body, content_type="application/json"):
        headers = sign("github", body.encode()) | {"X-GitHub-Event": event}
        job_id = gateway.send(pipeline, body.encode(), content_type=content_type, headers=headers)
        return gateway.finished(job_id)["status"]

    assert status("ping", "{}") == status("push", json.dumps(push | {"ref": "refs/heads/other"})) == "filtered"
    assert status("push", json.dumps(push)) == "completed"
    assert status("push", urlencode({"payload": json.dumps(push)}), "application/x-www-form-urlencoded") == "completed"
    assert [request.json for request in chat.requests] == [MESSAGE, MESSAGE]


def test_alerts_become_a_chat_message_of_at_most_2000_characters(gateway, receiver):
    pipeline = create(gateway, ALERTS, chat := receiver.endpoint())
    headers = {"Authorization": "Basic " + b64encode(f"alertmanager:{SECRET}".encode()).decode()}
    firing = {"status": "firing", "labels": {"alertname": "DiskFull"}, "annotations": {"summary": "/var is 97% full"}}
    resolved = {"status": "resolved", "labels": {"alertname": "HighLoad"}, "annotations": {}}
    unspaced = firing | {"annotations": {"summary": "満" * 3000}}
    for alerts in ([firing, resolved], [firing] * 100, [unspaced]):
        gateway.finished(gateway.send(pipeline, {"version": "4", "alerts": alerts}, headers=headers))
    short, *long = (request.json for request in chat.requests)
    assert short == ALERT_MESSAGE
    assert [(len(each["content"]), each["content"][-3:]) for each in long] == [(2000, "...")] * 2


def test_only_sendgrids_bounces_are_passed_on(gateway, receiver):
    pipeline = create(gateway, BOUNCES, app := receiver.endpoint())
    bounce, opened = b'{"event":"bounce","email":"a@example.com"}', b'{"event":"open"}'
    bodies = [b"[%b]\r\n" % b",\r\n".join(events) for events in ([opened, bounce, opened], [opened])]
    jobs = [gateway.finished(gateway.send(pipeline, body, headers=SENDGRID.sign(body))) for body in bodies]
    assert ([job["status"] for job in jobs], app.one().body) == (["completed", "filtered"], b"[%b]" % bounce)


def test_an_event_inside_sns_is_unwrapped_and_masked(new_gateway, receiver, tmp_path):
    event = BLOCKS[6].replace(MASKED, "a@example.com")
    with provider_hosts(tmp_path) as hosts:
        gateway = hosts.gateway(new_gateway)
        pipeline = create(gateway, ORDERS, app := receiver.endpoint())
        posts = [post_sns(gateway, pipeline, sns_envelope(each)) for each in (event, '{"type": "other"}', "text")]
        jobs = [gateway.finished(post.json()["jobId"]) for post in posts]
    assert [job["status"] for job in jobs] == ["completed", "filtered", "failed"]
    assert app.one().body.decode() == BLOCKS[6].replace(" ", "")
    assert "a@example.com" not in json.dumps(jobs)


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
