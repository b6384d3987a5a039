import json
import uuid
from urllib.parse import urlencode

import pytest

from shared.ids import new_id

FORM = "application/x-www-form-urlencoded"


def found(gateway, pipeline, q=None, **filters):
    return [job["id"] for job in gateway.call("GET", "/jobs", params={"pipelineId": pipeline["id"], "q": q, **filters})]


def mask(*fields):
    return {"type": "mask", "config": {"fields": list(fields)}}


def test_a_text_is_found_however_its_sender_wrote_it(gateway):
    pipeline, text = gateway.pipeline(), 'Zoë "Müller" <a/b@例え.jp> 100%_\\ 🙂'
    latin = 'Zoë "Müller"'
    bodies = [
        (json.dumps({"a": text}).encode(), "application/json"),
        (json.dumps({"a": text}, ensure_ascii=False).replace("/", "\\/").encode(), "application/json"),
        (json.dumps({"a": json.dumps({"b": text})}).encode(), "application/json"),
        (json.dumps({"a": text}, ensure_ascii=False).encode("utf-16"), "application/json"),
        (urlencode({"a": text}).encode(), FORM),
        (urlencode({"payload": json.dumps({"a": text})}).encode(), FORM),
        (b"\x00\xff" * 3 + text.encode(), "application/octet-stream; charset=utf-8"),
        ("<a>Zo&#235; &quot;Müller&quot; &lt;a/b@例え.jp&gt; 100%_\\ 🙂</a>".encode(), "text/xml"),
    ]
    ids = [gateway.send(pipeline, body, content_type=kind) for body, kind in bodies]
    ids.append(gateway.send(pipeline, suffix="?" + urlencode({"a": text})))
    legacy = [
        gateway.send(pipeline, latin.encode("latin-1"), content_type="text/plain; charset=iso-8859-1"),
        gateway.send(pipeline, urlencode({"a": latin}, encoding="latin-1").encode(), content_type=FORM),
    ]
    gateway.send(pipeline, {"a": "Zoe Muller 100 x"})
    for q in (text, text.upper(), "例え", "🙂", "100%_"):
        assert found(gateway, pipeline, q) == ids[::-1], q
    assert found(gateway, pipeline, 'zoë "müller"') == (ids + legacy)[::-1]
    assert [found(gateway, pipeline, q) for q in ("Z%r", "Zo_", ".*", "'; --", "headers")] == [[]] * 5


def test_a_job_is_found_by_any_of_its_ids(gateway):
    pipeline, long_key = gateway.pipeline(), "k" * 300 + uuid.uuid4().hex
    by_key = {
        "abc-1": gateway.send(pipeline, headers={"Idempotency-Key": '"abc-1"'}),
        "abc-2": gateway.send(pipeline, headers={"Idempotency-Key": "abc-2", "X-GitHub-Delivery": "d-1"}),
        long_key: gateway.send(pipeline, headers={"Idempotency-Key": long_key}),
    }
    for key, job_id in by_key.items():
        assert [found(gateway, pipeline, q) for q in (key, f' "{key}" ', job_id, job_id.upper())] == [[job_id]] * 4
    assert found(gateway, pipeline, "d-1") == [by_key["abc-2"]]


def test_a_masked_or_withheld_value_never_matches(gateway, receiver):
    secret = uuid.uuid4().hex
    body, headers = {"card": secret, "order": "o-77"}, {"X-GitHub-Event": secret, "Idempotency-Key": secret}
    masks = mask("card", "x-github-event", "idempotency-key")
    early, late = gateway.pipeline(actions=[masks]), gateway.pipeline()
    failing = {"type": "reshape", "config": {"expression": "abs(body)"}}
    withheld = gateway.pipeline(actions=[failing, mask("moved")])
    ids = [gateway.send(each, body, headers=headers) for each in (early, late)] + [gateway.send(withheld, body)]
    assert [gateway.finished(id_)["payloadEncoding"] for id_ in ids] == ["json", "json", "withheld"]
    assert found(gateway, late, secret) == found(gateway, late, eventType=secret) == [ids[1]]
    for actions in ([masks], []):
        gateway.call("PATCH", f"/pipelines/{late['id']}", {"actions": actions})
        for pipeline in (early, late, withheld):
            for wanted in ({"q": secret}, {"q": secret[:9]}, {"eventType": secret}, {"deliveryId": secret}):
                page = gateway.request(
                    "GET", "/jobs", params={"pipelineId": pipeline["id"], "limit": 1, **wanted}
                ).json()
                assert (page["data"], page["pagination"]["total"], page["pagination"]["nextCursor"]) == ([], 0, None)
                assert gateway.call("POST", f"/pipelines/{pipeline['id']}/replay", wanted)["count"] == 0
    assert [found(gateway, each, "O-77") for each in (early, late, withheld)] == [ids[:1], ids[1:2], []]


def test_the_cursor_leads_through_every_match_once(gateway):
    pipeline = gateway.pipeline()
    oldest = gateway.finished(gateway.send(pipeline, headers={"Idempotency-Key": "needle"}))["id"]
    ids = [new_id() for _ in range(4500)]
    gateway.query(
        "with job as (insert into jobs (id, pipeline_id, size_bytes) select unnest($1::uuid[]), $2, 20) "
        'insert into payloads (job_id, context, body) select id, \'{"headers": {}, "query": {}}\', '
        "case when n % 500 = 0 then 'a needle' else 'hay' end::bytea from unnest($1::uuid[]) with ordinality j(id, n)",
        ids,
        pipeline["id"],
    )
    pages, cursor = [], None
    while cursor or not pages:
        params = {"pipelineId": pipeline["id"], "q": "needle", "limit": 4, "cursor": cursor}
        page = gateway.request("GET", "/jobs", params=params).json()
        pages.append([job["id"] for job in page["data"]])
        cursor = page["pagination"]["nextCursor"]
    assert oldest in pages[0]
    assert sorted(id_ for page in pages for id_ in page) == [oldest, *ids[499::500]]


def test_jobs_are_filtered_by_what_became_of_each_delivery(gateway, receiver):
    later = {"maxAttempts": 5, "initialDelaySeconds": 600}
    subscribers = [
        {"url": receiver.endpoint().url, "when": "eventType == 'push'"},
        {"url": receiver.endpoint(400).url, "retry": {"maxAttempts": 1}, "when": "eventType == 'push'"},
        {"url": receiver.endpoint(400).url, "retry": later, "when": "eventType == 'push'"},
        {"url": receiver.endpoint().url, "paused": True},
    ]
    pipeline = gateway.pipeline(*subscribers)
    good, bad, retrying, paused = (each["id"] for each in pipeline["subscribers"])
    push, ping = (gateway.send(pipeline, headers={"X-GitHub-Event": kind}) for kind in ("push", "ping"))
    expected = ["succeeded", "failed", "retrying", "held"]
    gateway.job_when(push, lambda job: [each["status"] for each in job["subscribers"]] == expected)
    gateway.job_when(ping, lambda job: job["subscribers"])
    for filters, ids in [
        ({"eventType": "ping"}, [ping]),
        ({"status": "failed"}, []),
        ({"deliveryStatus": "failed"}, [push]),
        ({"deliveryStatus": "retrying"}, [push]),
        ({"deliveryStatus": "waiting"}, [ping, push]),
        ({"deliveryStatus": "waiting", "eventType": "push", "status": "processing"}, [push]),
        ({"deliveryStatus": "succeeded"}, [push]),
        ({"subscriberId": good}, [push]),
        ({"subscriberId": good, "deliveryStatus": "failed"}, []),
        ({"subscriberId": good, "deliveryStatus": "unsent"}, [ping]),
        ({"subscriberId": bad, "deliveryStatus": "unsent"}, [ping]),
        ({"subscriberId": paused, "deliveryStatus": "retrying"}, []),
        ({"subscriberId": new_id()}, []),
    ]:
        assert found(gateway, pipeline, **filters) == ids, filters
    (listed,) = gateway.call("GET", "/jobs", params={"subscriberId": retrying})
    assert (listed["delivery"]["waiting"]["reason"], listed["delivery"]["error"]) == ("retry", "HTTP 400 Bad Request")
    assert gateway.request("GET", "/jobs", params={"deliveryStatus": "unsent"}).status_code == 400


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (b"\0\0\0" + b"1", "application/octet-stream"),
        (b"", "text/plain"),
        (b"a=1&a=%FF", FORM),
        (b"<script>", "text/html"),
    ],
)
def test_a_download_has_the_bytes_that_were_sent(gateway, receiver, body, content_type):
    job_id = gateway.finished(gateway.send(gateway.pipeline(receiver.endpoint()), body, content_type=content_type))[
        "id"
    ]
    for part in ("payload", "result"):
        response = gateway.request("GET", f"/jobs/{job_id}/{part}")
        assert (response.content, response.headers["content-type"]) == (body, "application/octet-stream")
        assert response.headers["content-disposition"] == f'attachment; filename="{job_id}-{part}.bin"'


def test_a_download_follows_the_actions_and_later_masks(gateway, receiver):
    endpoint = receiver.endpoint()
    actions = [{"type": "enrich", "config": {"set": {"b": 2}}}]
    pipeline = gateway.pipeline(endpoint, actions=actions)
    job_id = gateway.finished(gateway.send(pipeline, b'{ "a": 1.0, "card": "4242"}'))["id"]
    assert gateway.request("GET", f"/jobs/{job_id}/result").content == endpoint.one().body
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": [mask("card"), *actions]})
    assert gateway.request("GET", f"/jobs/{job_id}/payload").content == b'{ "a": 1.0, "card": "***MASKED***"}'
    assert b"4242" not in gateway.request("GET", f"/jobs/{job_id}/result").content


def test_pipelines_and_subscribers_are_searched_and_sorted(gateway, receiver):
    tag, token = uuid.uuid4().hex, "Xq7Zk2Lp9Wv4Rt"
    first = gateway.pipeline(
        {"url": f"{receiver.url}/{token}", "name": "Billing", "paused": True}, name=f"Ölwerk {tag}"
    )
    second = gateway.pipeline({"url": f"{receiver.url}/crm"}, name=f"İzmir οδος 100% {tag}")

    def names(path, **params):
        return [each.get("pipelineName") or each["name"] for each in gateway.call("GET", path, params=params)]

    for path in ("/pipelines", "/subscribers"):
        assert names(path, q=tag.upper()) == [second["name"], first["name"]]
        assert names(path, q=tag, sort="oldest") == [first["name"], second["name"]]
        assert names(path, q=f"ölWERK {tag}") == names(path, q=tag, status="paused") == [first["name"]]
        assert names(path, q=f"% {tag}") == names(path, q=f"İzmir ΟΔΟΣ 100% {tag}") == [second["name"]]
    assert names("/subscribers", q=token) == []
    assert names(f"/pipelines/{first['id']}/subscribers", q="bill") == [first["name"]]
    assert gateway.request("GET", "/pipelines", params={"q": tag, "limit": 1}).json()["pagination"]["total"] == 2


def test_a_header_a_parameter_and_awkward_letters_are_found_as_they_are_typed(gateway):
    pipeline, body = gateway.pipeline(), b'{"a": "Tom \\u0026amp; Jerry", "b": "\\u0130zmir"}'
    job_id = gateway.send(pipeline, body, headers={"X-Shop": "acme.example"}, suffix="?order=4711")
    for q in ("order=4711", "X-Shop: acme.example", "tom & jerry", "İzmir"):
        assert found(gateway, pipeline, q) == [job_id], q


def test_a_label_that_is_moved_into_a_masked_field_is_hidden(gateway):
    moving = {
        "type": "reshape",
        "config": {"expression": '{ref: body.a.b && headers."idempotency-key", kind: eventType}'},
    }
    pipeline, headers = (
        gateway.pipeline(actions=[moving, mask("ref")]),
        {"Idempotency-Key": "cust-77", "X-GitHub-Event": "push"},
    )
    job_id = gateway.finished(gateway.send(pipeline, {"a": {"b": 1}}, headers=headers))["id"]
    for actions in ([moving, mask("ref")], []):
        gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": actions})
        assert "cust-77" not in json.dumps(gateway.job(job_id))
        assert found(gateway, pipeline, "cust-77") == found(gateway, pipeline, deliveryId="cust-77") == []
        assert found(gateway, pipeline, eventType="push") == [job_id]
    later_id = gateway.send(pipeline, headers={"Idempotency-Key": "cust-78"})
    assert found(gateway, pipeline, deliveryId="cust-78") == [later_id]
