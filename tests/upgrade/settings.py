"""Settings and secrets that were saved before the upgrade."""

import hmac
from base64 import b64encode

from standardwebhooks import Webhook

from tests.local.foreground import fanpost
from tests.upgrade.deployment import assert_kept, mask


def _signed(secret, body=b"{}"):
    return {"X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()}


def each_source_secret_still_verifies(deployment):
    secrets = [deployment.secret("a source secret") for _ in range(2)]
    pipeline = deployment.pipeline(deployment.receiver.endpoint(), source={"provider": "github", "secret": secrets})
    yield
    for secret in secrets:
        assert deployment.finished(deployment.send(pipeline, headers=_signed(secret)))["status"] == "completed"
    assert deployment.post(pipeline, headers=_signed("another")).status_code == 401


def a_rotated_secret_and_the_one_before_both_sign(deployment):
    pipeline = deployment.pipeline(endpoint := deployment.receiver.endpoint())
    (subscriber,) = pipeline["subscribers"]
    rotated = deployment.call("POST", f"/subscribers/{subscriber['id']}/secret/rotate")
    deployment.secrets |= dict.fromkeys([subscriber["secret"], rotated["secret"]], "a signing secret")
    yield
    assert_kept(rotated, deployment.call("GET", f"/subscribers/{subscriber['id']}/secret"))
    deployment.send(pipeline, {"n": 1})
    request = endpoint.one()
    for secret in (subscriber["secret"], rotated["secret"]):
        assert Webhook(secret).verify(request.body, request.headers) == {"n": 1}


def credentials_are_still_sent_and_jobs_show_display_urls(deployment):
    password, key = deployment.secret("a URL's password"), deployment.secret("a header value")
    tokens = f"/hooks/{deployment.url_token('a path token')}?key={deployment.url_token('a query token')}"
    endpoint = deployment.receiver.endpoint(400, 200)
    url = endpoint.url.replace("//", f"//ada:{password}@") + tokens
    pipeline = deployment.pipeline({"url": url, "headers": {"X-Api-Key": key}}, retry={"maxAttempts": 1})
    job_id = deployment.finished(deployment.send(pipeline))["id"]
    yield
    subscriber = deployment.call("GET", f"/subscribers/{pipeline['subscribers'][0]['id']}")
    assert subscriber["url"] == url.replace(password, "***")
    assert subscriber["displayUrl"] == endpoint.url.replace("//", "//ada:***@") + "/hooks/***?key=***"
    job = deployment.job(job_id)
    assert [each["subscriberUrl"] for each in job["subscribers"] + job["deliveries"]] == [subscriber["displayUrl"]] * 2
    request = deployment.replay(job_id, endpoint)
    assert request.target == f"/{endpoint.name}{tokens}"
    assert request.headers["authorization"] == f"Basic {b64encode(f'ada:{password}'.encode()).decode()}"
    assert request.headers["x-api-key"] == key


def two_pipelines_of_one_name_stay_apart(deployment):
    endpoints = [deployment.receiver.endpoint() for _ in range(2)]
    pipelines = [deployment.pipeline(endpoint, name="Orders") for endpoint in endpoints]
    yield
    for pipeline, endpoint in zip(pipelines, endpoints, strict=True):
        assert deployment.send(pipeline) == endpoint.one().job_id


def settings_that_are_refused_today_still_open_and_deliver(deployment):
    endpoint, secret = deployment.receiver.endpoint, deployment.secret("a Meta app secret")
    pipelines = [
        deployment.pipeline(endpoint(), actions=[mask("email, phone")]),
        deployment.pipeline(endpoint(), actions=[mask("users.*.email")]),
        deployment.pipeline(endpoint(), {"url": endpoint().url, "when": "query.key == 'x'"}),
        deployment.pipeline({"url": endpoint().url, "headers": {"X-Team": "north", "x-team": "***south"}}),
        deployment.pipeline(f"{endpoint().url}/a,{endpoint().url}"),
        deployment.pipeline(endpoint(), source={"provider": "github", "secret": [secret, "***new"]}),
        deployment.pipeline(endpoint(), source={"provider": "meta", "secret": secret}),
    ]
    yield
    home = deployment.up.home
    (home / "exported.yaml").write_text(fanpost(home, "export", *(each["id"] for each in pipelines)).stdout)
    applied = fanpost(home, "apply", "exported.yaml")
    assert applied.stdout == f"Nothing to change: {len(pipelines)} pipelines as the file says.\n", applied.stderr
    for pipeline in pipelines:
        path = f"/pipelines/{pipeline['id']}"
        deployment.call("PATCH", path, {"name": f"{pipeline['name']}, renamed"})
        deployment.call("PATCH", path, deployment.call("GET", path) | {"name": pipeline["name"]})
        for subscriber in pipeline["subscribers"]:
            deployment.change_subscriber(subscriber, timeoutSeconds=5)
        assert deployment.post(pipeline, headers=_signed(secret)).ok
        (job,) = deployment.call("GET", "/jobs", params={"pipelineId": pipeline["id"]})
        assert deployment.finished(job["id"])["status"] == "completed"


def a_condition_on_headers_with_an_at_sign_takes_any_body(deployment):
    endpoint, sender = deployment.receiver.endpoint(), {"X-Sender": "ada@example.com"}
    pipeline = deployment.pipeline({"url": endpoint.url, "when": "headers.\"x-sender\" == 'ada@example.com'"})
    yield
    deployment.send(pipeline, b"<order/>", content_type="application/xml", headers=sender)
    assert endpoint.one().body == b"<order/>"
    assert deployment.finished(deployment.send(pipeline))["status"] == "filtered"


CASES = [
    each_source_secret_still_verifies,
    a_rotated_secret_and_the_one_before_both_sign,
    credentials_are_still_sent_and_jobs_show_display_urls,
    two_pipelines_of_one_name_stay_apart,
    settings_that_are_refused_today_still_open_and_deliver,
    a_condition_on_headers_with_an_at_sign_takes_any_body,
]
