"""Walks the OpenAPI document, so that a later operation is covered without a test of its own."""

import secrets
import uuid
from typing import NamedTuple

import pytest

from ingest.api.endpoint import Endpoints
from shared.enums import KEY_ROLES
from tests.harness.receiver import echo
from tests.team.keys import new_key, refusal

OPEN_TO_MONITORS = {"/metrics", "/overview"}
OPEN_TO_OPERATORS = {"replay", "retry", "cancel", "backfill", "test", "pull", "ack"}
BODIES = {
    "create_pipeline": {"name": "New"},
    "apply_pipelines": {"pipelines": [{"name": f"Applied {uuid.uuid4()}"}]},
    "change_pipeline": {"name": "Renamed"},
    "add_subscriber": {"url": "http://127.0.0.1:9/"},
    "change_subscriber": {"paused": False},
    "create_key": {"name": "New", "role": "viewer"},
    "acknowledge_deliveries": {"receipts": []},
    "dry_run": {"payload": {}},
    "dry_run_unsaved": {"payload": {}},
}


class Operation(NamedTuple):
    method: str
    path: str
    entry: dict
    fields: set

    def request(self, client, ids, **given):
        is_body = "requestBody" in self.entry
        body = {} if "jobId" in given else BODIES.get(self.entry["operationId"], {})
        path = self.path.replace("{id}", ids.get(self.path.split("/")[1], ""))
        if self.entry["operationId"] == "pull_deliveries":
            path = self.path.replace("{id}", ids["puller"])
        return client.request(self.method, path, body | given if is_body else None, params={} if is_body else given)

    def allows(self, role):
        return KEY_ROLES.index(role) >= KEY_ROLES.index(self.entry["x-role"])


@pytest.fixture(scope="module")
def operations(shared_gateway):
    document = shared_gateway.request("GET", "/openapi.json").json()

    def fields_of(entry):
        if "requestBody" not in entry:
            return {each["name"] for each in entry["parameters"] if each["in"] == "query"}
        name = entry["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        return set(document["components"]["schemas"][name]["properties"])

    return [
        Operation(method.upper(), path, entry, fields_of(entry))
        for path, methods in document["paths"].items()
        for method, entry in methods.items()
        if method != "parameters" and entry.get("security") != []
    ]


class World:
    """A pipeline with a secret of each kind, a job that failed and waits again, and the operation that replayed it."""

    def __init__(self, gateway, receiver):
        token, header, self.private = (secrets.token_hex(12) for _ in range(3))
        subscriber = {"url": f"{receiver.endpoint(echo(500)).url}/{token}", "headers": {"X-Key": header}}
        self.pipeline = gateway.pipeline(subscriber, retry={"maxAttempts": 1})
        (subscriber,) = self.pipeline["subscribers"]
        sent = {"headers": {"X-Customer": self.private}, "suffix": f"?customer={self.private}"}
        job_id = gateway.finished(gateway.send(self.pipeline, {"customer": self.private}, **sent))["id"]
        gateway.change_subscriber(subscriber, paused=True)
        puller = gateway.call("POST", f"/pipelines/{self.pipeline['id']}/subscribers", {"pull": True, "paused": True})
        self.secrets = [token, header, self.pipeline["sourceToken"], subscriber["secret"]]
        self.ids = {
            "pipelines": self.pipeline["id"],
            "subscribers": subscriber["id"],
            "puller": puller["id"],
            "jobs": job_id,
            "operations": gateway.call("POST", f"/jobs/{job_id}/replay")["operationId"],
            "keys": new_key(gateway, "viewer").stored["id"],
        }


def test_the_declared_roles_are_those_of_the_manual(operations):
    assert {each.path for each in operations if each.allows("monitor")} == OPEN_TO_MONITORS
    assert {each.method for each in operations if each.allows("viewer")} == {"GET"}
    others = {
        (each.method, each.path)
        for each in operations
        if each.allows("operator") and each.method != "GET" and each.path.rpartition("/")[2] not in OPEN_TO_OPERATORS
    }
    assert others == {("PATCH", "/subscribers/{id}"), ("DELETE", "/operations/{id}")}
    unaudited = {each.path for each in operations if each.method != "GET" and not each.entry["x-audited"]}
    assert unaudited == {"/pipelines/test", "/pipelines/{id}/test", "/subscribers/{id}/pull", "/subscribers/{id}/ack"}


def test_an_operation_that_declares_no_role_cannot_be_added():
    with pytest.raises(TypeError, match="needs"):
        Endpoints().read("/later", answer="text/plain")


def test_each_role_may_do_what_is_declared_and_no_more_and_each_change_is_audited(gateway, receiver, operations):
    clients, unchanged = {role: new_key(gateway, role) for role in KEY_ROLES}, World(gateway, receiver)
    for operation in operations:
        world = World(gateway, receiver) if operation.entry["x-audited"] else unchanged
        before = gateway.call("GET", "/audit?limit=1")
        for role, client in clients.items():
            response, place = operation.request(client, world.ids), (role, operation.method, operation.path)
            if not operation.allows(role):
                assert refusal(response) == (403, "forbidden"), place
                continue
            assert response.ok, (place, response.text)
            hidden = [*world.secrets * (role != "admin"), *[world.private] * (role in ("monitor", "viewer"))]
            assert [each for each in hidden if each in response.text] == [], place
            if operation.entry["x-audited"]:
                break
        after = gateway.call("GET", "/audit?limit=1")
        assert after[0]["keyName"] == client.stored["name"] if operation.entry["x-audited"] else after == before, place
        assert [each for each in [*world.secrets, world.private] if each in str(after)] == [], place


def test_another_pipeline_does_not_exist_in_a_path_a_query_or_a_body(gateway, receiver, operations):
    own, other = World(gateway, receiver), World(gateway, receiver)
    scopes = [[own.pipeline], [own.pipeline, gateway.pipeline()]]
    clients = [new_key(gateway, "admin", *scope) for scope in scopes]
    before = gateway.call("GET", "/audit?limit=1")
    marks = [*other.ids.values(), *other.secrets, other.private, other.pipeline["name"]]
    named = {"pipelineId": "pipelines", "subscriberId": "subscribers", "jobId": "jobs", "target": "subscribers"}
    unknown = dict.fromkeys(other.ids, str(uuid.uuid4()))
    for client in clients:
        for operation in operations:
            place = (operation.method, operation.path)
            if operation.entry["x-all-pipelines"]:
                assert refusal(operation.request(client, other.ids)) == (403, "forbidden"), place
                continue
            if "{id}" in operation.path:
                foreign, absent = (operation.request(client, ids) for ids in (other.ids, unknown))
                assert (foreign.status_code, foreign.text) == (404, absent.text), place
            if operation.method == "GET" and not operation.entry["x-audited"]:
                response = operation.request(client, own.ids)
                assert response.ok, place
                assert [each for each in marks if each in response.text] == [], place
            for field in operation.fields & named.keys():
                foreign, absent = (
                    operation.request(client, own.ids, **{field: ids[named[field]]}) for ids in (other.ids, unknown)
                )
                assert foreign.text == absent.text, (place, field)
                expected = 409 if operation.path.endswith("/result") else 200 if operation.method == "GET" else 404
                assert foreign.status_code == expected, (place, field)
    assert gateway.call("GET", "/audit?limit=1") == before
