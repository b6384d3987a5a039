"""What pipelines and subscribers are called, in commands and in output."""

import re
import secrets

import pytest


def test_no_output_shows_a_urls_tokens(fanpost, gateway, receiver, name):
    endpoint, tokens = receiver.endpoint(), [secrets.token_hex(16) for _ in range(3)]
    url = f"{endpoint.url.replace('//', f'//ada:{tokens[0]}@')}/{tokens[1]}?key={tokens[2]}"
    printed = []

    def run(*arguments, code=0):
        done = fanpost.run(*arguments, code=code)
        printed.append(done.stdout + done.stderr)
        return printed[-1]

    created = run("pipelines", "create", name, "--to", url)
    (subscriber,) = fanpost.json("subscribers", "list", name)
    assert tokens[1] in subscriber["url"]
    showing = [
        created,
        run("pipelines", "test", name, "{}"),
        run("send", name, "{}", "--wait"),
        run("subscribers", "list", name),
        run("subscribers", "update", url, "--timeout-seconds", "3"),
        run("subscribers", "pause", url),
        run("status"),
        run("export", name),
        run("subscribers", "add", name, url, code=1),
        run("subscribers", "add", url, name, code=1),
        run("pipelines", "update", name, url, code=2),
        run("subscribers", "delete", url, code=1),
        run("subscribers", "delete", url, "--yes"),
    ]
    run("subscribers", "show", url.removeprefix("http://"), code=1)
    assert [text for text in showing if subscriber["displayUrl"] not in text] == []
    assert [text for text in printed if any(token in text for token in tokens)] == []


def test_a_subscriber_is_found_by_name_url_or_display_url_but_never_guessed(fanpost, gateway, receiver, name):
    base = receiver.endpoint().url
    first, second = gateway.pipeline(), gateway.pipeline()
    one = fanpost.json("subscribers", "add", first["name"], f"{base}?key=1", "--name", name)
    for called in (name, one["url"], one["displayUrl"], one["id"]):
        assert fanpost.json("subscribers", "show", called)["id"] == one["id"]
    other = fanpost.json("subscribers", "add", second["name"], f"{base}?key=2", "--name", name)
    for called in (name, one["displayUrl"]):
        error = fanpost.error("subscribers", "pause", called)
        assert one["id"] in error
        assert other["id"] in error
    assert fanpost.json("subscribers", "show", other["url"])["id"] == other["id"]
    assert "no such subscriber" in fanpost.error("subscribers", "pause", one["id"], "-p", second["name"])
    assert fanpost("subscribers", "pause", name, "-p", second["name"]) == f"{name} ({base}?key=***) is paused.\n"
    assert [gateway.call("GET", f"/subscribers/{each['id']}")["paused"] for each in (one, other)] == [False, True]
    assert fanpost.json("subscribers", "update", other["id"], "--set", "name=null")["name"] is None


def test_a_name_that_is_taken_is_asked_about(fanpost, gateway, name):
    def count():
        return sum(each["name"] == name for each in gateway.call("GET", "/pipelines?limit=1000"))

    taken, other = gateway.pipeline(name=name), gateway.pipeline()
    fanpost("pipelines", "update", name, "--name", name)
    for command in (["create", f" {name}"], ["update", other["id"], "--name", name]):
        assert "--yes" in fanpost.error("pipelines", *command)
    assert "--yes" in fanpost.error("pipelines", "update", other["id"], "--set", f"name={name}")
    code, question = fanpost.answering("n", "pipelines", "create", name)
    assert (code, count()) == (1, 1)
    assert taken["id"] in question
    assert fanpost.answering("y", "pipelines", "create", name)[0] == 0
    fanpost("pipelines", "update", other["id"], "--name", name, "--yes")
    assert count() == 3


def test_a_url_that_the_pipeline_has_is_asked_about(fanpost, gateway, receiver):
    url = f"{receiver.url}/hook?key=1"
    pipeline = gateway.pipeline(url)
    other = fanpost.json("subscribers", "add", pipeline["id"], f"{receiver.url}/hook?key=2")
    assert "already sends to" in fanpost.error("subscribers", "add", pipeline["id"], f"{url} ")
    assert "already sends to" in fanpost.error("subscribers", "update", other["id"], "--url", url)
    fanpost("subscribers", "update", other["id"], "--url", other["displayUrl"])
    fanpost("subscribers", "add", pipeline["id"], url, "--yes")
    assert sorted(each["url"] for each in fanpost.json("subscribers", "list", pipeline["id"])) == [
        url,
        url,
        other["url"],
    ]


@pytest.mark.parametrize("separator", [",", ", ", " ", "\n"])
def test_two_urls_in_one_value_are_refused(fanpost, receiver, name, separator):
    urls = f"{receiver.url}/a{separator}{receiver.url}/b"
    assert re.search("more than one URL|control characters", fanpost.error("pipelines", "create", name, "--to", urls))


def test_values_are_taken_as_their_settings_need_them(fanpost, gateway, receiver):
    url = f"{receiver.url}/relay?to=a,{receiver.url}/b"
    pipeline = gateway.pipeline(receiver.url, source={"provider": "hmac", "secret": "x", "header": "X-Signed"})
    id_ = pipeline["subscribers"][0]["id"]
    fanpost("subscribers", "update", id_, "--url", url, "--order-key", "user", "--unordered", "--timeout-seconds", "3")
    fanpost("subscribers", "update", id_, "--set", "headers.X-N=5", "--set", "timeoutSeconds=null")
    fanpost("pipelines", "update", pipeline["id"], "--provider", "github", "--secret", "y")
    stored = gateway.call("GET", f"/pipelines/{pipeline['id']}")
    (subscriber,) = stored["subscribers"]
    assert (subscriber["url"], subscriber["timeoutSeconds"], list(subscriber["headers"])) == (url, 15, ["X-N"])
    assert stored["source"]["provider"] == "github"
    assert "Deliver in order no" in " ".join(fanpost("subscribers", "show", id_).split())


@pytest.mark.parametrize("prefix", ["ΣΟΣ İ ", "50%_*/?a=1 ", "注文"])
def test_a_name_is_searched_for_and_only_its_equal_is_taken(fanpost, gateway, receiver, relay, name, prefix):
    called = prefix + name
    wanted = gateway.pipeline({"url": receiver.url, "name": called}, name=called)
    for other in (f"{called}2", called.upper()):
        gateway.pipeline({"url": receiver.url, "name": other}, name=other)
    assert fanpost.json("pipelines", "show", called)["id"] == wanted["id"]
    assert fanpost.json("subscribers", "show", called)["pipelineId"] == wanted["id"]
    assert [path for path in relay.paths if "?" in path and "q=" not in path] == []


def test_a_look_alike_name_is_asked_about_and_no_search_holds_a_token(fanpost, gateway, receiver, relay, name):
    token = secrets.token_hex(16)
    gateway.pipeline(url := f"{receiver.url}/{token}?key={token}", name=f"{name}e\u0301\xa0x")
    assert "already named" in fanpost.error("pipelines", "create", f"{name}\xe9 x")
    fanpost("subscribers", "show", url)
    fanpost.error("subscribers", "show", url.removeprefix("http://"))
    assert [path for path in relay.paths if token in path] == []
