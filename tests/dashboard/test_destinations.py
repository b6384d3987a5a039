"""The subscriber's form and page for each kind of destination, and for each kind of credential."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

from playwright.sync_api import expect

from tests.api.declared_settings import URLS, examples
from tests.dashboard.test_errors_beside_fields import expect_problem
from tests.dashboard.visitor import MARKUP

CREDENTIALS = {name: examples()[name] for name in ("auth", "tls", "signAs")}
SECRETS = [CREDENTIALS["auth"]["clientSecret"], CREDENTIALS["tls"]["key"][40:80], CREDENTIALS["signAs"]["secret"]]
ALWAYS = ["Destination", "Name", "Event types"]


def open_subscriber(visitor, gateway, **settings):
    path = f"/subscribers/{gateway.pipeline(settings)['subscribers'][0]['id']}"
    visitor.open(path)
    return path


def save(visitor):
    """Returns what was sent, once the form shows the saved version."""
    with visitor.page.expect_response(lambda response: response.request.method == "PATCH") as answer:
        visitor.press("Save settings")
    assert answer.value.ok, answer.value.text()
    expect(visitor.page.locator("form[aria-busy]")).to_have_count(0)
    return visitor.changes[-1]


def test_each_kind_of_destination_is_added_with_only_its_own_fields(visitor, gateway):
    path = f"/pipelines/{gateway.pipeline()['id']}"
    visitor.open(path)

    def labels():
        return set(visitor.page.locator("dialog label:visible").all_text_contents())

    def add(name):
        visitor.field("Name").fill(name)
        visitor.press("Add")
        expect(visitor.page.get_by_role("row").filter(has_text=name)).to_be_visible()
        expect(visitor.page.locator("dialog")).to_have_count(0)

    for queue in ("orders", MARKUP):
        visitor.press("Add subscriber…")
        expect(visitor.field("URL")).to_be_focused()
        assert labels() == {*ALWAYS, "URL"}
        visitor.field("URL").fill(f" {URLS['amqp']} ")
        assert labels() == {*ALWAYS, "URL", "Exchange", "Routing key"}
        visitor.field("Routing key").fill(queue)
        add(f"To {queue}")
    visitor.sees(f"Queue {MARKUP}")

    visitor.press("Add subscriber…")
    visitor.unfold()
    visitor.field("OAuth2").check()
    visitor.field("Destination").select_option("pull")
    assert labels() & {"URL", "Method", "OAuth2", "Own TLS certificates", "Exchange"} == set()
    visitor.field("Event types").fill("Push Hook, Tag Push Hook\n invoice.* \n")
    add("Laptop")
    saved = {each["name"]: each for each in gateway.call("GET", path)["subscribers"]}
    assert (saved["To orders"]["url"], saved["To orders"]["routingKey"]) == (URLS["amqp"], "orders")
    assert (saved["Laptop"]["pull"], saved["Laptop"]["url"]) == (True, None)
    assert saved["Laptop"]["eventTypes"] == ["Push Hook", "Tag Push Hook", "invoice.*"]


def test_a_subscriber_that_expires_is_listed_as_temporary(visitor, gateway):
    pipeline = gateway.pipeline(
        {"name": "Laptop", "pull": True, "expiresAfterIdleSeconds": 90}, {"name": "Worker", "pull": True}
    )
    visitor.open(f"/pipelines/{pipeline['id']}")
    expect(visitor.page.get_by_role("row").filter(has_text="Laptop")).to_contain_text("temporary")
    expect(visitor.page.get_by_role("row").filter(has_text="Worker")).not_to_contain_text("temporary")


def test_a_change_of_destination_removes_what_no_longer_fits(visitor, gateway):
    open_subscriber(visitor, gateway, url=URLS["http"], method="PUT", **CREDENTIALS)
    visitor.field("Destination").select_option("pull")
    visitor.sees("Saving removes what this destination does not take: Method, OAuth2, TLS.")
    visitor.press("Save settings")
    expect_problem(visitor.field("Secret"), "Secret is required.")
    visitor.field("Also sign as a provider").uncheck()
    assert save(visitor) == {"url": None, "pull": True, "method": "POST", "auth": None, "tls": None, "signAs": None}
    visitor.sees("How to fetch")
    visitor.field("Destination").select_option("http")
    expect(visitor.field("URL")).to_have_value("")
    visitor.field("URL").fill(URLS["http"])
    assert save(visitor) == {"url": URLS["http"], "pull": False}


def test_credentials_are_kept_replaced_and_removed_without_being_shown(visitor, gateway):
    path = open_subscriber(visitor, gateway, url=URLS["http"], **CREDENTIALS)
    for label in ("Client secret", "Private key", "Secret"):
        expect(visitor.field(label)).to_have_attribute("placeholder", "Saved. Type to replace it.")
    visitor.field("Scope").fill("read write")
    assert save(visitor) == {"auth": CREDENTIALS["auth"] | {"scope": "read write", "clientSecret": "***"}}
    visitor.field("Secret").fill(" another-secret ")
    assert save(visitor) == {"signAs": {"provider": "github", "secret": "another-secret"}}
    assert [each for each in (*SECRETS, "another-secret") if each in visitor.everything()] == []

    visitor.field("Token URL").fill("https://127.0.0.2:9/token")
    visitor.press("Save settings")
    expect_problem(visitor.field("Client secret"), "Client secret is required.")
    visitor.field("OAuth2").uncheck()
    visitor.field("Client certificate").clear()
    assert save(visitor) == {"auth": None, "tls": {"ca": CREDENTIALS["tls"]["ca"]}}
    assert gateway.call("GET", path)["tls"]["key"] is None


def test_a_removed_credential_stays_removed_after_someone_else_edited_it(visitor, gateway):
    path = open_subscriber(visitor, gateway, url=URLS["http"], auth=CREDENTIALS["auth"])
    visitor.expected_failures.append("412")
    visitor.field("OAuth2").uncheck()
    gateway.call("PATCH", path, {"auth": CREDENTIALS["auth"] | {"clientId": "theirs"}})
    visitor.press("Save settings")
    visitor.sees("This subscriber changed meanwhile", "clientId theirs")
    assert save(visitor) == {"auth": None}


def test_errors_inside_credentials_and_actions_stand_beside_their_fields(visitor, gateway):
    visitor.expected_failures.append("400")
    open_subscriber(visitor, gateway, url=URLS["http"], **CREDENTIALS)
    visitor.unfold()
    visitor.field("Token URL").fill("auth.example.com")
    visitor.press("Save settings")
    expect_problem(visitor.field("Token URL"), "Token URL must start with http:// or https://.")
    visitor.field("Token URL").fill(CREDENTIALS["auth"]["tokenUrl"])
    visitor.field("Private key").fill("Not a key")
    visitor.press("Save settings")
    expect_problem(visitor.field("Private key"), "Private key ")
    visitor.field("Private key").clear()
    visitor.press("Add filter")
    visitor.field("Action 1: filter").get_by_role("textbox").fill("body.[")
    visitor.page.get_by_text("Its own actions", exact=True).click()
    visitor.press("Save settings")
    expect_problem(visitor.field("Action 1: filter").get_by_role("textbox"), "Action 1: ")


def test_the_commands_on_the_page_of_a_subscriber_that_pulls_work_as_copied(visitor, gateway, receiver):
    pipeline, handler = gateway.pipeline({"pull": True}), receiver.endpoint()
    (subscriber,) = pipeline["subscribers"]
    job_id = gateway.send(pipeline)
    visitor.open(f"/jobs/{job_id}")
    visitor.sees_after_refreshing("has yet to pull this job")
    visitor.go(f"/subscribers/{subscriber['id']}")
    commands = {}
    for name in ("pull", "ack", "listen"):
        visitor.press(f"Copy {name} command")
        commands[name] = visitor.clipboard().replace("SIGNING_SECRET", subscriber["secret"])
    assert subscriber["secret"] not in visitor.everything()

    (pulled,) = json.loads(subprocess.check_output(commands["pull"], shell=True))["data"]
    visitor.go(f"/jobs/{job_id}")
    visitor.sees("It is fetched, but not yet acknowledged.")
    subprocess.check_output(commands["ack"].replace("RECEIPT", pulled["receipt"]), shell=True)
    visitor.sees_after_refreshing("Attempt 1Delivered")

    listen = "exec env " + commands["listen"].replace("http://localhost:8000/hook", handler.url)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with subprocess.Popen(listen, shell=True, env={"PATH": path}) as listener:
        try:
            later = gateway.send(pipeline)
            assert handler.one().job_id == later
        finally:
            listener.terminate()


def test_a_new_pipeline_takes_each_kind_of_destination(visitor, gateway, receiver):
    url, broker_url = receiver.endpoint().url, f"amqp://127.0.0.1:{receiver.port}/shop"
    visitor.expected_failures.append("400")
    visitor.open("/pipelines/new")
    visitor.field("Name").fill(uuid.uuid4().hex)
    visitor.field("Subscriber URLs").fill(f"{url} http://")
    for name in ("Add a RabbitMQ", "Add a RabbitMQ", "Add a subscriber that pulls"):
        visitor.press(name)
    visitor.button("Remove RabbitMQ").first.click()
    broker = visitor.page.get_by_role("group", name="RabbitMQ")
    broker.get_by_label("URL").fill("amqp://")
    broker.get_by_label("Routing key").fill(" orders.paid ")
    visitor.field("Subscriber that pulls").get_by_label("Name").fill("Laptop")
    visitor.press("Create pipeline")
    expect_problem(visitor.field("Subscriber URLs"), "Subscriber URLs (entry 2) has an invalid host")
    expect_problem(broker.get_by_label("URL"), "URL ", is_first=False)
    visitor.field("Subscriber URLs").fill(url)
    broker.get_by_label("URL").fill(broker_url)
    visitor.press("Create pipeline")
    visitor.sees("Pipeline created.")
    saved = gateway.call("GET", visitor.page.url.split("#")[1])["subscribers"]
    assert [(each["url"], each["routingKey"], each["name"], each["pull"]) for each in saved] == [
        (url, None, None, False),
        (broker_url, "orders.paid", None, False),
        (None, None, "Laptop", True),
    ]


def test_the_audit_log_describes_a_certificate_in_a_line(visitor, gateway, receiver):
    pipeline = gateway.pipeline({"url": f"https://127.0.0.1:{receiver.port}/hook", "tls": CREDENTIALS["tls"]})
    visitor.open(f"/audit?pipelineId={pipeline['id']}")
    visitor.sees("tls.certificate: none → OU=", "(SHA-256 ")
    assert "BEGIN" not in visitor.everything()
