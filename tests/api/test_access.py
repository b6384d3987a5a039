import uuid

import pytest
import requests

from ingest.application import ENDPOINTS
from tests.harness.client import Client
from tests.receiving.wire import answer_to, begin_request


def test_every_call_needs_the_key(gateway):
    calls = [(each.method, each.path.format(id=uuid.uuid4())) for each in ENDPOINTS] + [("GET", "/metrics")]
    for method, path in calls:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {gateway.key}"}):
            response = requests.request(method, gateway.url + path, headers=headers, timeout=30)
            assert (response.status_code, response.json()["error"]["code"]) == (401, "unauthorized"), path


def test_a_key_that_is_not_text_is_refused(gateway):
    assert answer_to(begin_request(gateway, b"/pipelines", b"Authorization: Bearer \xff"))[0] == 401


def test_health_readiness_and_the_openapi_document_need_no_key(gateway):
    health, ready, document = (
        requests.get(gateway.url + path, timeout=30).json() for path in ("/health", "/ready", "/openapi.json")
    )
    assert (health["status"], set(health)) == (200, {"status", "timestamp"})
    assert (ready["database"], ready["broker"]) == ("up", "up")
    assert "/pipelines/{id}" in document["paths"]


def test_each_of_several_keys_works(new_gateway):
    url = new_gateway(roles=["ingest"], api_key="old, new").url
    assert [Client(url, key).request("GET", "/jobs").status_code for key in ("old", "new", "")] == [200, 200, 401]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/nowhere", 404),
        ("PUT", "/pipelines", 405),
        ("GET", "/pipelines/7", 404),
        *(("GET", f"/{things}/{uuid.UUID(int=1)}", 404) for things in ("pipelines", "jobs", "subscribers")),
    ],
)
def test_every_error_has_the_same_shape(gateway, method, path, status):
    response = gateway.request(method, path)
    answer = response.json()
    assert (response.status_code, answer["success"]) == (status, False)
    assert set(answer["error"]) == {"code", "message", "details"}
