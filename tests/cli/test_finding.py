"""Searching jobs, and reading their exact bytes."""

import json
import re
import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.harness.waiting import until


@pytest.fixture
def short_pages(relay, gateway):
    """Makes each page of a search cover three jobs, as it does when the API's time for a page is up."""

    def shorten(path, body):
        query = parse_qs(urlsplit(path).query)
        if not path.startswith("/jobs?") or "q" not in query:
            return body
        covered = gateway.call("GET", "/jobs", params=query | {"q": None, "limit": 3})
        page = json.loads(body)
        if len(covered) == 3 and (page["pagination"]["nextCursor"] or "") < (last := covered[-1]["id"]):
            page["data"] = [each for each in page["data"] if each["id"] >= last]
            page["pagination"] |= {"hasMore": True, "nextCursor": last, "total": None}
        return json.dumps(page).encode()

    relay.answer = shorten
    return relay


@pytest.fixture
def needles(gateway, name):
    """The ids of the jobs that hold the text, newest first. Some pages of three have none."""
    pipeline = gateway.pipeline(name=name)
    ids = [gateway.send(pipeline, {"order": "A-17" if mark == "x" else "B"}) for mark in "x.xx...x.."]
    return [ids[7], ids[3], ids[2], ids[0]]


def test_a_search_follows_short_pages_and_its_cursor_misses_nothing(fanpost, short_pages, needles, name):
    search = ("jobs", "list", "-p", name, "--search", "a-17")
    done = fanpost.run(*search)
    assert [row.split()[0] for row in done.stdout.splitlines()[1:]] == needles
    assert re.search(r"Searched back to \d.*found 1 job\.", done.stderr)
    first = json.loads(fanpost(*search, "--limit", "2", "--json"))
    rest = fanpost.json(*search, "--cursor", first["pagination"]["nextCursor"])
    assert (len(first["data"]), [each["id"] for each in first["data"] + rest]) == (2, needles)
    assert [each["id"] for each in fanpost.json(*search, "--offset", "2", "--limit", "1")] == needles[2:3]


def test_ctrl_c_ends_a_search_with_what_it_found_and_a_cursor(fanpost, short_pages, needles, name):
    shorten, is_over = short_pages.answer, threading.Event()
    short_pages.answer = lambda path, body: is_over.wait(30) and None if "cursor=" in path else shorten(path, body)
    running = fanpost.start("jobs", "list", "-p", name, "-q", "A-17")
    assert running.interrupt() == 130
    is_over.set()
    assert [id_ for id_ in needles if id_ in running.output()] == needles[:1]
    assert f"--cursor {needles[0]}" in running.errors()


def test_the_list_for_a_subscriber_shows_its_delivery_also_once_it_is_deleted(fanpost, gateway, receiver, name):
    subscribers = [{"url": receiver.endpoint(404).url, "name": name}, {"url": receiver.url, "paused": True}]
    pipeline = gateway.pipeline(*subscribers, retry={"maxAttempts": 1})
    job_id, id_ = gateway.send(pipeline), pipeline["subscribers"][0]["id"]
    until(lambda: gateway.call("GET", "/jobs", params={"subscriberId": id_, "deliveryStatus": "failed"}))
    listed = fanpost("jobs", "list", "--subscriber", name, "--delivery-status", "failed")
    assert re.search(f"{job_id} +processing .* failed +1 .* ms +HTTP 404 Not Found\n", listed)
    assert fanpost.json("jobs", "list", "--subscriber", name, "--event-type", "push") == []
    fanpost("subscribers", "delete", name, "--yes")
    assert job_id in fanpost("jobs", "list", "--subscriber", id_)
    assert "--subscriber" in fanpost.error("jobs", "list", "--delivery-status", "unsent", code=2)


def test_a_file_gets_the_exact_bytes_and_a_terminal_gets_them_escaped(fanpost, gateway, receiver):
    body, saved = b"\0\0\x001\xff\x1b[2J\r\n\xc2\x9b", fanpost.directory / "saved"
    job_id = gateway.send(gateway.pipeline(receiver.endpoint()), body, content_type="application/octet-stream")
    fanpost("jobs", "payload", job_id, "-o", saved.name)
    assert saved.read_bytes() == body
    assert fanpost.on_screen("jobs", "payload", job_id) == b"\\u0000\\u0000\\u00001\\xff\\u001b[2J\r\n\\u009b\r\n"
    assert "Cannot write" in fanpost.error("jobs", "payload", job_id, "-o", "absent/saved")
    failed = gateway.send(gateway.pipeline(actionType="validate", actionConfig={"requiredFields": ["total"]}))
    assert "no result" in fanpost.error("jobs", "result", failed, "-o", saved.name)
    assert saved.read_bytes() == body


def test_the_result_is_what_the_subscriber_got(fanpost, gateway, receiver):
    actions = [{"type": "reshape", "config": {"expression": "{sum: body.total}"}}]
    job_id = gateway.send(gateway.pipeline(endpoint := receiver.endpoint(), actions=actions), b'{"total":  1.10}')
    assert endpoint.one().body.decode() == fanpost("jobs", "result", job_id)
    assert fanpost("jobs", "payload", job_id) == '{"total":  1.10}'
