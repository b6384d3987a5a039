"""The pipeline settings for senders that have no preset."""

import uuid
from urllib.parse import parse_qsl

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from shared.model.queries import edited_query, with_query
from tests.actions.running import MASKED, action, mask
from tests.harness.receiver import echo
from tests.harness.waiting import until
from tests.receiving.wire import answer_to, begin_request

TEXT = "text/plain; charset=utf-8"


def without_job(gateway, pipeline, **filters):
    listed = gateway.call("GET", f"/pipelines/{pipeline['id']}/rejections", params=filters)
    return [(each["kind"], each["status"]) for each in listed]


def jobs_of(gateway, pipeline, **filters):
    return gateway.call("GET", "/jobs", params={"pipelineId": pipeline["id"], **filters})


@pytest.mark.parametrize(
    ("respond", "expected"),
    [
        ({"body": "Grüße"}, (200, TEXT, "Grüße")),
        ({"status": 201, "body": '{"ok": true}'}, (201, "application/json", '{"ok": true}')),
        ({"body": "<Response/>", "contentType": "text/xml"}, (200, "text/xml", "<Response/>")),
        ({"body": ""}, (200, TEXT, "")),
        ({"status": 204}, (204, None, "")),
    ],
)
def test_a_pipeline_answers_as_it_is_told_also_to_a_repeat(gateway, respond, expected):
    pipeline = gateway.pipeline(respond=respond)
    answers = [gateway.post(pipeline, headers={"Idempotency-Key": "a"}) for _ in range(2)]
    (job,) = jobs_of(gateway, pipeline)
    for answer in answers:
        content_type = answer.headers["Content-Type"] if answer.status_code != 204 else None
        assert (answer.status_code, content_type, answer.content.decode()) == expected
        assert answer.headers["Fanpost-Job-Id"] == job["id"]
        assert "sandbox" in answer.headers["Content-Security-Policy"]


def test_a_status_alone_keeps_the_receipt_and_a_refusal_stays_one(gateway):
    pipeline = gateway.pipeline(respond={"status": 200}, actions=[mask("a")])
    accepted, refused = (gateway.post(pipeline, body) for body in (b"{}", b"{"))
    assert (accepted.status_code, accepted.json()["status"], refused.status_code) == (200, "accepted", 400)


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"respond": {"status": 302}}, "respond.status"),
        ({"respond": {"status": 204, "body": "a"}}, "respond"),
        ({"respond": {"contentType": "text/xml"}}, "respond"),
        ({"respond": {"body": "é", "contentType": "text/plain; charset=latin1"}}, "respond"),
        ({"respond": {"body": "", "contentType": "a/b\r\nSet-Cookie: a"}}, "respond.contentType"),
        ({"idFrom": "id"}, "idFrom"),
        ({"idFrom": "'always'"}, "idFrom"),
        ({"idFrom": "eventType"}, "idFrom"),
        ({"idFrom": "headers.authorization"}, "idFrom"),
        ({"idFrom": "body.id", "source": {"provider": "mailgun", "secret": "s"}}, "idFrom"),
        ({"acceptGet": True, "actions": [mask("query.phone")]}, "actions[0].config.fields[0]"),
        ({"acceptGet": True, "actions": [mask("a", "body.phone")]}, "actions[0].config.fields[1]"),
        ({"actions": [action("template", template="1" + " " * 19_000)] * 3}, "actions"),
        ({"retentionDays": 1, "bodyRetentionDays": 2}, "bodyRetentionDays"),
        ({"eventTypeFrom": "query.token"}, "eventTypeFrom"),
        ({"acceptGet": True, "source": {"provider": "github", "secret": "s"}}, "acceptGet"),
    ],
)
def test_a_setting_that_could_not_work_is_refused(gateway, settings, field):
    response = gateway.request("POST", "/pipelines", {"name": "a", **settings})
    assert [each["field"] for each in response.json()["error"]["details"]] == [field]


def test_a_get_with_a_query_is_refused_or_becomes_a_job(gateway, receiver):
    source = {"provider": "header", "header": "X-Secret", "secret": "right"}
    pipeline = gateway.pipeline(endpoint := receiver.endpoint(), source=source, actions=[mask("to")])

    def get(query, secret="right", method="GET"):
        return gateway.post(pipeline, b"", None, {"X-Secret": secret}, query, method).status_code

    query = "?message_id=007&text=Gr%C3%BC%C3%9Fe+%26+more&tag=a&tag=b&flag&to=ada"
    assert (get(query), without_job(gateway, pipeline)) == (405, [("refusal", 405)])
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"acceptGet": True})
    assert [get(query, "wrong"), get(""), get(query, method="HEAD"), get(query)] == [401, 200, 200, 202]
    request = endpoint.one()
    assert request.json == {"message_id": "007", "text": "Grüße & more", "tag": ["a", "b"], "flag": "", "to": MASKED}
    assert (request.headers["content-type"], len(jobs_of(gateway, pipeline))) == ("application/json", 1)


def test_a_query_is_read_in_its_charset_and_without_the_source_token(gateway):
    pipeline = gateway.pipeline(acceptGet=True)

    def get(query):
        return gateway.post(pipeline, b"", None, None, query, "GET").json()

    job = gateway.job(get(f"?name=Ren%E9&charset=windows-1252&back={pipeline['sourceUrl']}")["jobId"])
    assert job["payload"] == {"name": "René", "charset": "windows-1252"}
    assert get("?name=Ren%E9")["error"]["code"] == "invalid_encoding"


def test_a_wrong_method_or_path_is_listed(gateway):
    pipeline = gateway.pipeline()
    statuses = [gateway.post(pipeline, **each).status_code for each in ({"method": "PATCH"}, {"suffix": "/orders"})]
    assert (statuses, without_job(gateway, pipeline)) == ([405, 404], [("refusal", 404), ("refusal", 405)])


@pytest.mark.parametrize(
    ("expression", "body", "is_id"),
    [
        ("join('-', [body.k, to_string(body.id)])", b'{"k": "a"}', False),
        ("to_string(body[].id)", b'[{"x": 1}]', False),
        ("body[].id", b'[{"id": 1}, {"x": 1}]', False),
        ("body.id", b"id=Ren%E9", False),
        ("body[].id", b'[{"id": 1}, {"id": 0}]', True),
        ("body.id || lower(body.uuid)", b'{"id": "", "uuid": "A"}', True),
        ("not_null(body.id, body.uuid)", b'{"uuid": 0}', True),
        ("body.id", rb'{"id": "cut \ud83d"}', True),
        ("body", b'{"a": null, "b": 1}', True),
        ("body.l[?k == 'id'].v | [0]", b'{"l": [{"x": 1}, {"k": "id", "v": 1}]}', True),
        *((f"[body.o, {each}]", b'{"o": 1, "l": [], "n": "a"}', False) for each in ("body.l", "body.l[1]")),
        ("join('-', [body.n, to_string(to_number(body.n))])", b'{"n": "a"}', False),
        *(("body.id", b'{"id": %b}' % each, False) for each in (b"[null]", b'[""]', b'{"id": null}', b'" "')),
    ],
)
def test_only_a_whole_id_makes_a_repeat(gateway, expression, body, is_id):
    pipeline, form = gateway.pipeline(idFrom=expression), "application/x-www-form-urlencoded"
    assert len({gateway.send(pipeline, body, content_type=form) for _ in range(2)}) == (1 if is_id else 2)


def test_an_id_from_another_field_repeats_no_earlier_webhook(gateway):
    first = gateway.send(pipeline := gateway.pipeline(idFrom="body.order"), {"order": 7})
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"idFrom": "body.n"})
    assert gateway.send(pipeline, {"n": 7}) != first


@pytest.mark.parametrize("value", ['{"email": "ada"}', "https://a.test/?email=ada", ['{"email": "ada"}'], {"a": "ada"}])
def test_a_value_that_a_mask_could_reach_into_is_no_label(gateway, value):
    pipeline = gateway.pipeline(eventTypeFrom="body.m", idFrom="body.m")
    (job_id,) = {gateway.send(pipeline, {"m": value}) for _ in range(2)}
    assert (gateway.job(job_id)["eventType"], gateway.job(job_id)["deliveryId"]) == (None, None)


def test_handshakes_and_probes_are_listed_and_push_out_no_refusal(gateway):
    pipeline = gateway.pipeline(source={"provider": "meta", "secret": "s", "verifyToken": "t"})
    gateway.post(pipeline)
    gateway.post(pipeline, b"", method="GET", suffix="?hub.mode=subscribe&hub.verify_token=t&hub.challenge=1")
    for _ in range(101):
        gateway.post(pipeline, b"", method="HEAD")
    assert without_job(gateway, pipeline) == [("handshake", 200), ("refusal", 401)]
    assert without_job(gateway, pipeline, kind="probe", limit=1000) == [("probe", 200)] * 100
    assert gateway.call("GET", f"/pipelines/{pipeline['id']}/activity")["refused"] == 1


def test_the_query_is_passed_on_as_written_less_credentials_masks_and_the_subscribers_own_names(gateway, receiver):
    plain, with_own, late = (receiver.endpoint() for _ in range(3))
    subscribers = [plain, f"{with_own.url}?tenant=ours", {"url": late.url, "paused": True}]
    pipeline = gateway.pipeline(*subscribers, forwardQuery=True, actions=[mask("email")])
    query = f"?a=%7e+b&a=2&flag&Tenant=theirs&x=1;tenant=y&api_key=k&email=ada&back={pipeline['sourceToken']}&phone=1"
    target = f"/webhooks/{pipeline['sourceToken']}{query}".encode()
    assert answer_to(begin_request(gateway, target, body=b"{}"))[0] == 202
    sent = f"a=%7e+b&a=2&flag&Tenant=theirs&x=1%3Btenant=y&email={MASKED}&phone=1"
    assert plain.one().target == f"/{plain.name}?{sent}"
    assert with_own.one().target == f"/{with_own.name}?tenant=ours&{sent.replace('&Tenant=theirs', '')}"
    assert [name for name in plain.one().headers if "query" in name] == []
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": [mask("email", "phone")]})
    gateway.change_subscriber(pipeline["subscribers"][2], paused=False)
    assert late.one().target == f"/{late.name}?{sent.replace('phone=1', f'phone={MASKED}')}"


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("&=#;%+ \r\n\udcff")))
def test_any_query_stays_a_query_and_keeps_its_meaning(raw):
    url = with_query(URL("http://a.test/b?own=1"), edited_query(raw, lambda _, value: value))
    assert (url.path, url.fragment) == ("/b", "")
    assert all("!" <= character <= "~" for character in url.raw_path_qs)
    if "\udcff" not in raw:
        assert parse_qsl(url.raw_query_string, True) == [("own", "1"), *parse_qsl(raw, True)]


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (b'{"kind": "paid", "id": 9007199254740993}', "application/json"),
        ('{"kind": "paid", "id": 9007199254740993}'.encode("utf-16"), "text/plain"),
        (b"kind=paid&id=9007199254740993", "application/x-www-form-urlencoded"),
        (b'{"kind": "paid", "id": "9007199254740993", "filler": "%b"}' % (b"x" * 200_000), "application/json"),
    ],
    ids=["json", "utf-16", "form", "large"],
)
def test_expressions_give_the_event_type_and_the_id_for_repeats(gateway, receiver, body, content_type):
    wants = {"url": (endpoint := receiver.endpoint()).url, "when": "eventType == 'paid'"}
    pipeline = gateway.pipeline(wants, eventTypeFrom="body.kind", idFrom="body.id")
    (job_id,) = {gateway.send(pipeline, body, content_type=content_type) for _ in range(2)}
    job = gateway.finished(job_id)
    assert (job["eventType"], job["deliveryId"], endpoint.one().body) == ("paid", "9007199254740993", body)
    tried = gateway.call("POST", f"/pipelines/{pipeline['id']}/test", {"payload": {"kind": "paid"}})
    assert len(tried["subscribers"]) == 1


@pytest.mark.parametrize(
    "expression",
    ["body.id", "to_string(body.id)", "[body.id, body.v]", "join('-', [body.id, 'a'])", "body.id || 'none'"],
)
def test_webhooks_without_an_id_are_never_repeats(gateway, expression):
    pipeline = gateway.pipeline(idFrom=expression)
    assert len({gateway.send(pipeline, body) for body in [{"v": 1}, {"v": 1, "id": None}] * 2}) == 4
    assert len({gateway.send(pipeline, {"v": 1, "id": id_}) for id_ in "aab"}) == 2


@pytest.mark.parametrize("expression", ["body.user.email", "query.email", "body.user | values(@)[0]"])
def test_a_label_never_shows_a_masked_value_and_repeats_are_still_told_apart(gateway, expression):
    def send(pipeline, email):
        return gateway.send(pipeline, {"user": {"email": email}}, suffix=f"?email={email}")

    labels = {"eventTypeFrom": expression, "idFrom": expression}
    masked, masked_later = gateway.pipeline(actions=[mask("email")], **labels), gateway.pipeline(**labels)
    assert len({send(masked, email) for email in ("ada", "ada", "bob")}) == 2
    assert gateway.job(send(masked_later, "ada"))["eventType"] == "ada"
    for change in (dict.fromkeys(labels), {"actions": [mask("email")]}):
        gateway.call("PATCH", f"/pipelines/{masked_later['id']}", change)
    for pipeline in (masked, masked_later):
        assert {(job["eventType"], job["deliveryId"]) for job in jobs_of(gateway, pipeline)} == {(MASKED, MASKED)}
        assert jobs_of(gateway, pipeline, eventType="ada") == jobs_of(gateway, pipeline, q="ada") == []


@pytest.mark.parametrize("hidden", ["body.id", "body.kind == 'paid' && body.id"])
def test_a_label_that_a_reshape_moves_into_a_masked_field_is_hidden_and_another_is_not(gateway, hidden):
    actions = [action("reshape", expression=f"{{hidden: {hidden}, shown: body.kind}}"), mask("hidden")]
    pipeline = gateway.pipeline(actions=actions, eventTypeFrom="body.kind", idFrom="body.id")
    gateway.send(pipeline, {"id": "ada", "kind": "paid"})
    (job,) = until(lambda: jobs_of(gateway, pipeline))
    assert (job["eventType"], job["deliveryId"]) == ("paid", MASKED)


def test_a_label_is_hidden_if_a_template_that_also_calculates_writes_it_into_a_masked_field(gateway):
    actions = [action("template", template='{"to": "{{ body.id }}", "m": {{ body.n / 100 }}}'), mask("to")]
    pipeline = gateway.pipeline(actions=actions, idFrom="body.id")
    assert gateway.job(gateway.send(pipeline, {"id": "ada", "n": 5}))["deliveryId"] == MASKED


def test_a_secret_that_travels_in_the_body_is_delivered_but_never_shown(gateway, receiver):
    source, endpoint = {"provider": "graph", "secret": "Zq9-client/state"}, receiver.endpoint(echo(200))
    pipeline, body = gateway.pipeline(endpoint, source=source), {"value": [{"clientState": source["secret"]}]}
    job_id = gateway.finished(gateway.send(pipeline, body))["id"]
    gateway.call("DELETE", f"/pipelines/{pipeline['id']}")
    job = gateway.job(job_id)
    assert (endpoint.one().json, job["payload"]) == (body, {"value": [{"clientState": "***"}]})
    assert "Zq9" not in f"{job} {gateway.request('GET', '/jobs/' + job['id'] + '/result').text}"
    assert jobs_of(gateway, pipeline, q="Zq9") == []


def test_a_graph_batch_past_its_limit_is_refused_unread(gateway):
    pipeline = gateway.pipeline(source={"provider": "graph", "secret": "s"})
    answers = [gateway.post(pipeline, {"value": [{"clientState": "s"}] * count}) for count in (50_000, 50_001)]
    assert [each.status_code for each in answers] == [202, 401]


def test_expressions_that_go_through_a_large_body_still_route_it_and_find_its_repeat(gateway, receiver):
    last = "body.items[?n > `0` && ends_with(id, 'last')] | [0]"
    wants = {"url": (endpoint := receiver.endpoint()).url, "eventTypes": ["paid"]}
    pipeline = gateway.pipeline(wants, eventTypeFrom=f"{last}.kind", idFrom=f"{last}.id")
    body = {"items": [{"n": 1, "id": "a"}] * 30_000 + [{"n": 1, "id": "the-last", "kind": "paid"}]}
    (job_id,) = {gateway.send(pipeline, body) for _ in range(2)}
    (job,) = jobs_of(gateway, pipeline)
    assert (job["eventType"], job["deliveryId"]) == ("paid", "the-last")
    assert endpoint.one().headers["webhook-id"] == job_id
    assert len(gateway.call("POST", f"/pipelines/{pipeline['id']}/test", {"payload": body})["subscribers"]) == 1


def test_a_malformed_request_is_listed_for_a_declared_token_with_dashes(gateway):
    pipeline = gateway.pipeline(sourceToken=f"my_own-{uuid.uuid4()}")
    target = f"/webhooks/{pipeline['sourceToken']}?a b".encode()
    assert answer_to(begin_request(gateway, target, body=b"{}"))[0] == 400
    assert without_job(gateway, pipeline) == [("refusal", 400)]
