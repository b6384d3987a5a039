"""A batch that mixes types of event has no event type, so `eventTypes` goes by each of its events."""

import json
import time

import pytest

from shared.actions.plan import Plan
from shared.actions.process import Webhook, process
from shared.actions.routing import indexes_in
from shared.body.reading import Body
from shared.model.action import Action
from shared.model.subscriber import SubscriberOptions
from shared.providers import PRESETS
from tests.actions.running import JOB_ID, action
from tests.providers.samples import KEY
from tests.providers.signed_requests import b64, mac

TYPES = ["contact.creation", "deal.creation", "contact.deletion"]
HUBSPOT = [{"subscriptionType": each, "n": n} for n, each in enumerate(TYPES)]


def delivered(provider, body, *actions, **settings):
    """The indexes of the elements that a subscriber gets, "all", or None."""
    subscribers = {"s": SubscriberOptions(**settings)}
    plan = Plan.of([Action(**each) for each in actions], subscribers, PRESETS[provider].batch_type_path)
    context = json.dumps({"headers": {}, "query": {}, "eventType": None})
    recipients = process(plan, Webhook(JOB_ID, Body.of_json(json.dumps(body)), context)).recipients
    return next((indexes_in(each.elements) if each.elements else "all" for each in recipients), None)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"eventTypes": ["contact.*"]}, [0, 2]),
        ({"eventTypes": ["*.creation", "contact.deletion"]}, "all"),
        ({"eventTypes": ["ticket.creation"]}, None),
        ({"eventTypes": ["contact.*"], "when": "body.n > `0`"}, [2]),
        ({"eventTypes": ["deal.*"], "when": "body.n == `0`"}, None),
    ],
)
def test_a_subscriber_gets_the_elements_of_its_types(settings, expected):
    assert delivered("hubspot", HUBSPOT, **settings) == expected


def test_sendgrids_events_are_chosen_by_type_and_another_senders_are_not():
    body = [{"event": "open"}, {"event": "bounce"}, {"event": 1}, 7]
    assert [delivered(each, body, eventTypes=["bounce"]) for each in ("sendgrid", "stripe")] == [[1], None]


def test_a_batch_that_cannot_be_divided_goes_whole_to_whoever_wants_one_of_its_events():
    line = {"events": [{"type": "follow"}, {"type": "message"}]}
    assert [delivered("line", line, eventTypes=[each]) for each in ("message", "join")] == ["all", None]
    counting = action("reshape", expression="{count: length(body)}")
    assert [delivered("hubspot", HUBSPOT, counting, eventTypes=[each]) for each in ("deal.*", "x")] == ["all", None]


def test_a_mixed_batch_is_divided_when_it_is_sent_tried_and_backfilled(gateway, receiver):
    first, later = receiver.endpoint(), receiver.endpoint()
    source = {"provider": "hubspot", "secret": KEY}
    pipeline = gateway.pipeline(
        {"url": first.url, "eventTypes": ["deal.*"]}, {"pull": True, "eventTypes": ["ticket.*"]}, source=source
    )
    body, now_ms = json.dumps(HUBSPOT).encode(), str(int(time.time() * 1000))
    signature = b64(mac(KEY, f"POST{pipeline['sourceUrl']}".encode() + body + now_ms.encode()))
    headers = {"X-HubSpot-Signature-v3": signature, "X-HubSpot-Request-Timestamp": now_ms}
    job = gateway.finished(gateway.post(pipeline, body, headers=headers).json()["jobId"])
    assert first.one().json == [HUBSPOT[1]]
    assert [each["reason"] for each in job["skipped"]] == ["None of the batch's events passed its `eventTypes`."]
    tried = gateway.call("POST", f"/pipelines/{pipeline['id']}/test", {"payload": HUBSPOT})
    assert [each["elements"] for each in tried["subscribers"]] == [[1]]
    added = {"url": later.url, "eventTypes": ["contact.deletion"]}
    subscriber = gateway.call("POST", f"/pipelines/{pipeline['id']}/subscribers", added)
    gateway.call("POST", f"/subscribers/{subscriber['id']}/backfill", {})
    assert later.one().json == [HUBSPOT[2]]
