import uuid

import requests
from playwright.sync_api import expect

from tests.dashboard.visitor import TOKEN


def test_no_page_holds_a_urls_tokens_until_they_are_revealed(visitor, gateway, receiver):
    endpoint, key, password = receiver.endpoint(), uuid.uuid4().hex, uuid.uuid4().hex
    url = f"{endpoint.url}/{TOKEN}?key={key}"
    pipeline = gateway.pipeline(
        {"url": url, "name": "Chat"},
        {"url": f"{url}&n=2".replace("//", f"//user:{password}@"), "paused": True},
        {"url": f"{url}&n=3", "name": "Picky", "when": "body.never"},
    )
    named, nameless, _ = sorted(pipeline["subscribers"], key=lambda each: (each["name"] != "Chat", bool(each["name"])))
    job_id = gateway.job_when(gateway.send(pipeline), lambda job: job["deliveries"])["id"]

    def sees_no_token(text):
        visitor.sees(text)
        assert [token for token in (TOKEN, key, password) if token in visitor.everything()] == []

    label = f"Chat {named['displayUrl']}"
    visitor.open("/")
    sees_no_token("Paused")
    for path in ("/subscribers", f"/jobs/{job_id}"):
        visitor.go(path)
        sees_no_token(label)
    visitor.press("Send again…")
    sees_no_token(f"To {label}")
    visitor.go(f"/pipelines/{pipeline['id']}")
    visitor.press("Run")
    sees_no_token("Would go to")
    visitor.go(f"/subscribers/{nameless['id']}")
    sees_no_token(nameless["displayUrl"])
    visitor.go(f"/subscribers/{named['id']}")
    expect(visitor.field("URL")).to_have_value(named["displayUrl"])
    visitor.field("URL").fill(f"{named['displayUrl']}&n=1")
    visitor.press("Save settings")
    sees_no_token("Settings saved.")
    visitor.press("Reveal URL")
    visitor.sees(f"{url}&n=1")
    visitor.page.get_by_text(url).select_text()
    visitor.press("Hide URL")
    sees_no_token("Reveal URL")


def test_a_sources_secrets_are_removed_and_added_one_by_one(visitor, gateway):
    pipeline = gateway.pipeline(source={"provider": "header", "header": "x-key", "secret": ["first", "second"]})
    visitor.open(f"/pipelines/{pipeline['id']}/edit")
    expect(visitor.field("Secrets").get_by_role("textbox")).to_have_count(0)
    visitor.press("Remove saved secret 1")
    visitor.press("Add a secret")
    visitor.field("Secret").fill("***third")
    visitor.press("Save settings")
    visitor.sees("A secret cannot start with ***.")
    visitor.field("Secret").fill("third")
    visitor.press("Save settings")
    visitor.sees("Settings saved.")
    passes = [gateway.post(pipeline, headers={"X-Key": key}).ok for key in ("first", "second", "third")]
    assert passes == [False, True, True]


def test_a_header_is_given_once_and_its_saved_value_is_not_left_readable(visitor, gateway, receiver):
    pipeline = gateway.pipeline({"url": (endpoint := receiver.endpoint()).url, "headers": {"X-Key": "stale"}})
    visitor.open(f"/subscribers/{pipeline['subscribers'][0]['id']}")
    expect(visitor.field("Value of X-Key")).to_have_value("")
    visitor.field("Value of X-Key").fill("sesame")
    visitor.press("Add a header")
    visitor.field("Header name").last.fill("x-key")
    visitor.press("Save settings")
    visitor.sees("The header X-Key is given twice.")
    visitor.field("Header name").last.fill("X-Team: navy:blue")
    visitor.press("Save settings")
    visitor.sees("Settings saved.")
    assert [value for value in ("sesame", "navy") if value in visitor.everything()] == []
    gateway.send(pipeline)
    assert [endpoint.one().headers[name] for name in ("x-key", "x-team")] == ["sesame", "navy:blue"]


def test_a_new_host_names_the_header_values_to_give_again(visitor, gateway, receiver):
    endpoint = receiver.endpoint()
    old_url = endpoint.url.replace("http:", "https:")
    pipeline = gateway.pipeline({"url": old_url, "headers": {"Authorization": "old", "X-Team": "blue"}})
    visitor.open(f"/subscribers/{pipeline['subscribers'][0]['id']}")
    visitor.field("URL").fill(f"{old_url}/elsewhere")
    expect(visitor.main).not_to_contain_text("Give again")
    visitor.field("URL").fill(endpoint.url)
    visitor.sees("Give again, or remove: Authorization, X-Team.")
    visitor.press("Save settings")
    visitor.press("Remove header X-Team")
    visitor.sees("Give again, or remove: Authorization.")
    visitor.field("Value of Authorization").fill("new")
    visitor.press("Save settings")
    visitor.sees("Settings saved.")
    assert visitor.changes == [{"url": endpoint.url, "headers": {"Authorization": "new"}}]
    gateway.send(pipeline)
    assert endpoint.one().headers["authorization"] == "new"


def test_a_generated_verify_token_is_shown_once_and_outlasts_an_edit(visitor, gateway):
    visitor.open("/pipelines/new")
    visitor.field("Name").fill(uuid.uuid4().hex)
    visitor.field("Provider").select_option("meta")
    visitor.field("Secret").fill("app secret")
    visitor.press("Create pipeline")
    visitor.press("Copy verify token")
    visitor.sees("Copied.")
    token = visitor.clipboard()
    visitor.follow("Settings")
    expect(visitor.field("Verify token")).to_have_value("")
    visitor.press("Add a secret")
    visitor.field("Secret").fill("next secret")
    visitor.press("Save settings")
    visitor.sees("Settings saved.", "Source URL")
    assert token not in visitor.everything()
    query = {"hub.mode": "subscribe", "hub.verify_token": token, "hub.challenge": "17"}
    assert requests.get(visitor.page.locator(".copyable code").inner_text(), query, timeout=10).text == "17"


def test_a_rotation_can_revoke_the_old_secrets(visitor, gateway, receiver):
    pipeline = gateway.pipeline(endpoint := receiver.endpoint())
    visitor.open(f"/subscribers/{pipeline['subscribers'][0]['id']}")
    visitor.press("Rotate…")
    visitor.page.get_by_label("Revoke the old secrets now").check()
    visitor.press("Rotate secret")
    visitor.sees("The old secrets no longer sign.")
    gateway.send(pipeline)
    assert len(endpoint.one().headers["webhook-signature"].split()) == 1
