import base64
import gzip
import json
import zlib

import pytest

from tests.actions.running import MASKED, action, mask, upper

JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"


def part(disposition, value):
    return f"--b\r\nContent-Disposition: form-data; {disposition}\r\n\r\n{value}\r\n--b--\r\n".encode()


@pytest.fixture
def deliver(gateway, receiver):
    def deliver(actions, body, **options):
        endpoint = receiver.endpoint()
        gateway.send(gateway.pipeline(endpoint, actions=actions), body, **options)
        request = endpoint.one()
        return request.body, request.headers.get("content-type")

    return deliver


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (b'{ "n" :  1 }\n', JSON),
        (b"{broken", JSON),
        (b"[" * 500, JSON),
        (bytes(range(256)), "application/octet-stream"),
        (b"a=1&b=%FF", FORM),
        (b"<a>\xe9</a>", "text/xml; charset=ISO-8859-1"),
        (b"", "text/plain"),
        (b"unlabelled", None),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_pipeline_that_reads_no_fields_passes_any_body_through(deliver, body, content_type):
    assert deliver([], body, content_type=content_type) == (body, content_type)


@pytest.mark.parametrize(
    ("body", "content_type", "expected"),
    [
        (b'{"id":9007199254740993,"name":"a"}', JSON, '{"id":9007199254740993,"name":"A"}'),
        (b'[{"name":"open"},{"name":"click"}]', JSON, '[{"name":"OPEN"},{"name":"CLICK"}]'),
        (b'{"name":"a"}', "application/json; charset=utf-8", '{"name":"A"}'),
        (b'{"name":"a"}', "text/plain", '{"name":"A"}'),
        (b'{"name":"a=b"}', FORM, '{"name":"A=B"}'),
        (b'{"name":"a"}', None, '{"name":"A"}'),
        (b'{"other":"a"}', "text/plain", '{"other":"a"}'),
        ('{"name":"é"}'.encode("utf-8-sig"), JSON, '{"name":"É"}'),
        ('{"name":"é"}'.encode("utf-16"), JSON, '{"name":"É"}'),
        ('{"name":"é"}'.encode("latin-1"), "application/json; charset=ISO-8859-1", '{"name":"É"}'),
        (rb'{"name":"a\u0000\ud83d"}', JSON, r'{"name":"A\u0000\ud83d"}'),
        (b"name=a+%C3%A9&tag=1&tag=2", FORM, '{"name":"A É","tag":["1","2"]}'),
        (b"payload=%7B%22name%22%3A%22a%22%7D", FORM, '{"name":"A"}'),
        (part('name="name"', "é"), MULTIPART, '{"name":"É"}'),
        (b"", JSON, "{}"),
    ],
)
def test_a_readable_body_goes_out_as_json(deliver, body, content_type, expected):
    assert deliver([upper("name")], body, content_type=content_type) == (expected.encode(), JSON)


def test_a_form_that_no_action_changed_stays_a_form(deliver):
    body = b"payload=%7B%22a%22%3A1%7D"
    assert deliver([action("filter", when="body.a == `1`")], body, content_type=FORM) == (body, FORM)


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (b"charset=windows-1252&to=help&name=Ren%E9", FORM),
        (b"to=help&name=Ren%E9", FORM),
        (part('name="a"; filename="a.txt"', "x").removesuffix(b"--b--\r\n") + part('name="to"', "help"), MULTIPART),
    ],
)
def test_a_form_with_files_or_in_another_charset_is_filtered_and_keeps_its_bytes(deliver, body, content_type):
    assert deliver([action("filter", when="body.to == 'help'")], body, content_type=content_type) == (
        body,
        content_type,
    )


def test_a_multipart_field_with_a_non_ascii_name_is_masked(deliver):
    body, _ = deliver([mask("größe")], part('name="größe"', "7"), content_type=MULTIPART)
    assert json.loads(body) == {"größe": MASKED}


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
@pytest.mark.parametrize("size", [10, 156_000])
def test_a_compressed_body_is_inflated(deliver, encoding, compress, size):
    body = b'{"name":"%b"}' % (b"a" * size)
    expected = body.replace(b"a" * size, b"A" * size)
    assert deliver([upper("name")], compress(body), headers={"Content-Encoding": encoding}) == (expected, JSON)


def test_a_large_body_is_masked_like_a_small_one(deliver):
    body, _ = deliver([mask("a")], [{"a": 1, "b": "x" * 1000}] * 2000)
    assert json.loads(body) == [{"a": MASKED, "b": "x" * 1000}] * 2000


def test_an_enriched_body_keeps_its_numbers_and_order_on_every_attempt(gateway, receiver):
    endpoint, members = receiver.endpoint(500, 200), '{"zz":0.0,"b":1.10,"a":1E2'
    pipeline = gateway.pipeline(
        endpoint, actions=[action("enrich", addTimestamp=True, addRequestId=True)], retry={"initialDelaySeconds": 0}
    )
    job = gateway.finished(gateway.send(pipeline, f"{members}}}".encode()))
    first, second = endpoint.wait(2)
    assert first.body == second.body
    assert first.body.startswith(members.encode())
    assert first.json["_requestId"] == job["id"]
    assert f'"payload":{members}}},"result":{first.body.decode()}' in gateway.request("GET", f"/jobs/{job['id']}").text


@pytest.mark.parametrize(
    ("body", "encoding", "payload"),
    [
        (rb'{"s":"a\u0000b\ud83d"}', "json", {"s": "a\0b\ud83d"}),
        (b"<a>\0</a>", "text", "<a>\0</a>"),
        (b"\xff\x00\x80", "base64", base64.b64encode(b"\xff\x00\x80").decode()),
    ],
)
def test_any_body_is_stored_delivered_and_shown_intact(gateway, receiver, body, encoding, payload):
    endpoint = receiver.endpoint()
    job = gateway.finished(gateway.send(gateway.pipeline(endpoint), body))
    assert (job["payloadEncoding"], job["payload"], endpoint.one().body) == (encoding, payload, body)


@pytest.mark.parametrize(
    ("body", "content_type", "status", "code"),
    [
        (b'{"a":', JSON, 400, "invalid_json"),
        (b'{"a":NaN}', JSON, 400, "invalid_json"),
        (b'{"a":1}{"a":2}', JSON, 400, "invalid_json"),
        (b"{'a':'b=c'}", FORM, 400, "invalid_json"),
        (b'{"a":"\xe9"}', JSON, 400, "invalid_encoding"),
        (b'<?xml version="1.0"?><a>1</a>', FORM, 415, "unsupported_body"),
        (b"{}", "application/json; charset=nonsense", 415, "unsupported_charset"),
        (b"{}", "application/json; charset=hex", 415, "unsupported_charset"),
        (b"{}", "application/json; charset*0=a; charset*=b", 400, "invalid_header"),
        (part("name*0=a; name*=b", "x"), MULTIPART, 400, "invalid_header"),
        pytest.param(part('name="' + ";" * 100_000, "x"), MULTIPART, 400, "invalid_header", id="long header"),
        (b"<xml/>", "text/xml", 415, "unsupported_body"),
        (part('name="a"', "x")[:-9], MULTIPART, 400, "invalid_form"),
    ],
)
def test_an_unreadable_body_is_refused_with_its_cause(gateway, body, content_type, status, code):
    response = gateway.post(gateway.pipeline(actions=[upper("a")]), body, content_type)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)


def test_a_body_may_be_nested_200_deep_and_no_deeper(gateway, receiver):
    pipeline = gateway.pipeline(receiver.endpoint(), actions=[upper("a")])
    assert gateway.finished(gateway.send(pipeline, b"[" * 200 + b"]" * 200))["status"] == "completed"
    response = gateway.post(pipeline, b"[" * 201 + b"]" * 201)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "too_deep")


@pytest.mark.parametrize(
    ("encoding", "body", "status"),
    [
        ("gzip", gzip.compress(b"{}", mtime=0)[:-4], 400),
        ("gzip", b"{}", 400),
        ("deflate", zlib.compress(b"{}")[:-2], 400),
        ("br", b"{}", 415),
    ],
)
def test_a_cut_off_corrupt_or_unknown_encoding_is_refused(gateway, encoding, body, status):
    assert gateway.post(gateway.pipeline(), body, headers={"Content-Encoding": encoding}).status_code == status
