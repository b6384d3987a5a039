"""Plants every kind of secret, drives failures and edits, and searches every way that data leaves Fanpost."""

import base64
import hmac
import json
from contextlib import closing

import requests

from tests.actions.running import action, mask
from tests.cli.terminal import Terminal
from tests.harness.receiver import echo
from tests.harness.waiting import until

KINDS = [
    *("source secret", "verify token", "sender's credential", "sender's query credential", "referring credential"),
    *("password", "path token", "query token", "header value", "replaced header value"),
    *("masked", "masked in a string", "masked in the query", "masked in a header", "masked later", "moved", "unmoved"),
]
PLANTED = {kind: f"Zq9{number:02}xK7planted4Vb" for number, kind in enumerate(KINDS)}
OF_THE_URL = ("path token", "query token")


def found_in(text, secrets):
    return sorted(kind for kind, secret in secrets.items() if secret.lower() in text.lower())


def send(gateway, pipeline):
    body = json.dumps(
        {
            "email": PLANTED["masked"],
            "Message": json.dumps({"card": {"number": PLANTED["masked in a string"]}}),
            "phone": PLANTED["masked later"],
        }
    ).encode()
    headers = {
        "X-Hub-Signature-256": "sha256=" + hmac.digest(PLANTED["source secret"].encode(), body, "sha256").hex(),
        "Authorization": PLANTED["sender's credential"],
        "Referer": f"https://a.test/?email={PLANTED['masked in a header']}&token={PLANTED['referring credential']}",
        "X-Original-URI": pipeline["sourceUrl"],
    }
    query = f"?card[number]={PLANTED['masked in the query']}&api_key=" + PLANTED["sender's query credential"]
    gateway.post(pipeline, body + b" ", headers=headers, suffix=query)  # Its signature is refused.
    return gateway.post(pipeline, body, headers=headers, suffix=query).json()["jobId"]


def api_answers(gateway, ids):
    """Calls every GET in the OpenAPI document, so that a new one is searched too."""
    for path, methods in gateway.request("GET", "/openapi.json").json()["paths"].items():
        if "get" in methods and not path.startswith("/webhooks/") and not path.endswith("/secret"):
            for id_ in ids[path.split("/")[1]] if "{id}" in path else [""]:
                response = gateway.request("GET", path.replace("{id}", id_))
                assert response.ok or response.json()["error"]["code"] in ("payload_withheld", "no_result"), path
                yield path, response.text


def test_no_secret_leaves_by_any_way(new_gateway, receiver, tmp_path):
    gateway = new_gateway(log_level="debug")
    operator, failing, gone, paused = (receiver.endpoint(each) for each in (200, echo(500), echo(410), 200))
    gateway.pipeline(operator, alerts=True)

    def subscriber(endpoint, **more):
        url = endpoint.url.replace("//", f"//user:{PLANTED['password']}@")
        url += f"/{PLANTED['path token']}?sig={PLANTED['query token']}"
        return {"url": url, "headers": {"X-Key": f"Bearer {PLANTED['replaced header value']}"}, **more}

    masked = ["email", "card.number", "Message.card.number"]
    pipeline = gateway.pipeline(
        *(subscriber(failing), subscriber(gone), subscriber(paused, paused=True)),
        source={"provider": "meta", "secret": PLANTED["source secret"], "verifyToken": PLANTED["verify token"]},
        actions=[mask(*masked)],
        retry={"maxAttempts": 1},
    )
    moving = gateway.pipeline(operator, actions=[action("reshape", expression="[{a: body.b}, abs(body.n)]"), mask("a")])
    job_ids = [send(gateway, pipeline), gateway.send(moving, {"b": PLANTED["moved"], "n": 1})]
    job_ids.append(gateway.finished(gateway.send(moving, {"b": PLANTED["unmoved"]}))["id"])
    gateway.job_when(job_ids[0], lambda job: len(job["deliveries"]) == 2)

    # Edits: a new mask, no masks at all, new secrets, and changes that are refused.
    first, _, held = pipeline["subscribers"]
    for each, actions in ((pipeline, [mask(*masked, "phone")]), (pipeline, []), (moving, [])):
        gateway.call("PATCH", f"/pipelines/{each['id']}", {"actions": actions})
    sent_before_the_new_mask = len(failing.requests)
    gateway.change_subscriber(first, headers={"X-Key": PLANTED["header value"]})
    rotated = gateway.call("POST", f"/subscribers/{first['id']}/secret/rotate")["secret"]
    invalid = [
        subscriber(failing, url=f"ftp://{PLANTED['password']}"),
        {"headers": {"A": PLANTED["header value"] + "\n!"}},
    ]
    errors = [
        gateway.request("PATCH", f"/subscribers/{first['id']}", each) for each in [*invalid, {"url": "http://[::1]"}]
    ]
    assert [each.status_code for each in errors] == [400] * 3
    gateway.change_subscriber(held, paused=False)
    operation_id = gateway.call("POST", f"/jobs/{job_ids[0]}/replay")["operationId"]
    gateway.settled(pipeline)
    until(
        lambda: (
            {"delivery.failed", "subscriber.disabled"} <= {r.headers.get("fanpost-alert") for r in operator.requests}
        )
    )

    secrets = PLANTED | {
        "signing secret": first["secret"].removeprefix("whsec_"),
        "rotated secret": rotated.removeprefix("whsec_"),
        "basic login": base64.b64encode(f"user:{PLANTED['password']}".encode()).decode(),
        "API key": gateway.key,
        "source token": pipeline["sourceToken"],
    }
    subscriber_ids = [each["id"] for each in pipeline["subscribers"]]
    ids = {
        "pipelines": [pipeline["id"], moving["id"]],
        "subscribers": subscriber_ids,
        "jobs": job_ids,
        "operations": [operation_id],
    }
    for path, text in api_answers(gateway, ids):
        # An admin reads a pipeline's source URL, and a subscriber's own URL, whole.
        is_settings = path.endswith(("pipelines", "subscribers", "pipelines/{id}", "subscribers/{id}"))
        assert set(found_in(text, secrets)) <= ({*OF_THE_URL, "source token"} if is_settings else set()), path

    with closing(Terminal(tmp_path, FANPOST_URL=gateway.url, FANPOST_API_KEY=gateway.key)) as fanpost:
        commands = [
            ["export"],
            ["status"],
            ["subscribers", "list"],
            ["subscribers", "show", first["id"]],
            ["jobs", "list"],
        ]
        printed = [fanpost(*command) for command in [*commands, ["jobs", "show", job_ids[0]]]]
    deliveries = [*failing.requests[sent_before_the_new_mask:], *paused.requests]
    assert len(deliveries) == 2
    tried = [gateway.request("POST", f"/pipelines/{pipeline['id']}/test", {"jobId": id_}).text for id_ in job_ids]
    ways_out = {
        "deliveries": [request.body for request in deliveries],
        "alerts": [(request.headers, request.body) for request in operator.requests],
        "dry runs": tried,
        "errors": [each.text for each in errors],
        "commands": printed,
        "logs": gateway.logs(),
        "metrics": [requests.get(f"{role.url}/metrics", timeout=10).text for role in gateway.roles],
    }
    assert {way: found for way, texts in ways_out.items() if (found := found_in(str(texts), secrets))} == {}
    answers = gateway.query("select url, encode(response, 'escape') from attempts")
    assert found_in(str(answers), secrets) == ["masked later"]  # It was no secret when it was echoed.

    gateway.call("DELETE", f"/pipelines/{pipeline['id']}")
    settings = gateway.query("select s::text from subscribers s union all select settings::text from pipelines")
    assert found_in(str(settings), secrets) == []
