"""The secrets of OAuth2, mutual TLS, signAs and the proxy, through all three roles."""

import json

import pytest
import trustme

from tests.destinations.http_peers import TokenServer, ca_of, client_pair, serving
from tests.harness.receiver import echo
from tests.team.dump import found_in_database
from tests.team.keys import new_key

URL_TOKEN, SIGNING_SECRET = "Zq8xK2mV7wTn", "handler-5ecret-77"


def test_no_secret_shows_anywhere_and_each_is_kept_when_it_is_sent_back_hidden(new_gateway, peers):
    proxy, private = peers.tinyproxy("BasicAuth fanpost proxy-pw.7"), trustme.CA()
    proxy_url = proxy.url.replace("//", "//fanpost:proxy-pw.7@")
    gateway = new_gateway(encryption_key="k" * 32, proxy_url=proxy_url, log_level="debug")
    receiver = peers.receiver(serving(private, private))
    server, endpoint = TokenServer(receiver), receiver.endpoint(echo(200))
    settings = {
        "auth": server.auth | {"tokenUrl": f"{server.endpoint.url}?code={URL_TOKEN}"},
        "tls": client_pair(private) | {"ca": ca_of(private)},
        "signAs": {"provider": "github", "secret": SIGNING_SECRET},
    }
    pipeline = gateway.pipeline({"url": endpoint.url, "method": "PATCH", **settings})
    path = f"/subscribers/{pipeline['subscribers'][0]['id']}"
    shown, entries = gateway.call("GET", path), gateway.call("GET", "/audit")
    gateway.call("PATCH", path, {name: shown[name] for name in settings})
    gateway.call("PATCH", path, settings)
    assert gateway.call("GET", "/audit") == entries

    job = gateway.finished(gateway.send(pipeline))
    assert (job["status"], endpoint.one().method, proxy.requests()[0][0]) == ("completed", "PATCH", "CONNECT")
    assert server.endpoint.one().target.endswith(URL_TOKEN)
    assert "Bearer ***" in json.dumps(job)

    new_pair = client_pair(private)
    new_auth = settings["auth"] | {"clientSecret": "second-client-secret"}
    new_signing = settings["signAs"] | {"secret": "second-signing-secret"}
    gateway.call("PATCH", path, {"auth": new_auth, "tls": settings["tls"] | new_pair, "signAs": new_signing})
    changes = gateway.call("GET", "/audit")[0]["changes"]
    assert [changes[each] for each in ("auth.clientSecret", "tls.key", "signAs.secret")] == [
        {"from": "***", "to": "***"}
    ] * 3

    keys = [each["key"].splitlines()[1] for each in (settings["tls"], new_pair)]
    secrets = ["s3cr+t", URL_TOKEN, SIGNING_SECRET, "second-", "proxy-pw", *server.issued, *keys]
    paths = [path, "/pipelines", f"/pipelines/{pipeline['id']}", f"/pipelines/{pipeline['id']}/subscribers"]
    paths += [f"/jobs/{job['id']}", "/jobs", "/overview", "/metrics", "/audit"]
    clients = [new_key(gateway, role) for role in ("monitor", "viewer", "operator", "admin")]
    answers = [client.request("GET", each) for client in clients for each in paths]
    assert all(each.ok for each in answers[-len(paths) :])
    everything = json.dumps(pipeline) + "".join(each.text for each in answers) + gateway.logs()
    assert [each for each in secrets if each in everything] == []
    assert found_in_database(gateway.database_url, secrets) == []


HERE, THERE = "https://127.0.0.1:1/hooks", "https://127.0.0.2:1/hooks"
AUTH = {"type": "oauth2", "tokenUrl": f"{HERE}?code={URL_TOKEN}", "clientId": "a", "clientSecret": "hush"}
PAIR = client_pair(trustme.CA())
STORED = {"auth": AUTH, "tls": PAIR, "signAs": {"provider": "github", "secret": SIGNING_SECRET}}
MOVED_AUTH = AUTH | {"tokenUrl": THERE}


@pytest.mark.parametrize(
    ("stored", "change", "field"),
    [
        ("auth", {"url": THERE}, "auth.tokenUrl"),
        ("auth", {"url": THERE, "auth": AUTH | {"clientSecret": "***"}}, "auth.clientSecret"),
        ("tls", {"url": THERE}, "tls.key"),
        ("tls", {"url": THERE, "tls": PAIR | {"key": "***"}}, "tls.key"),
        ("signAs", {"url": THERE}, "signAs.secret"),
        ("auth", {"auth": MOVED_AUTH | {"clientSecret": "***"}}, "auth.clientSecret"),
        ("auth", {"auth": AUTH | {"tokenUrl": f"{THERE}?code=***"}}, "auth.tokenUrl"),
        ("auth tls", {"auth": MOVED_AUTH}, "tls.key"),
    ],
)
def test_a_secret_does_not_follow_a_url_to_another_host(gateway, stored, change, field):
    settings = {name: STORED[name] for name in stored.split()}
    path = f"/subscribers/{gateway.pipeline({'url': HERE, **settings})['subscribers'][0]['id']}"
    (detail,) = gateway.request("PATCH", path, change).json()["error"]["details"]
    assert (detail["field"], "was saved for another host" in detail["message"]) == (field, True)
    assert gateway.request("PATCH", path, {"url": f"{HERE}/2"}).ok
    given = settings | ({"url": THERE} if "url" in change else {"auth": MOVED_AUTH})
    assert gateway.request("PATCH", path, given).ok


@pytest.mark.parametrize(
    ("stored", "change", "message"),
    [
        ("auth", {"pull": True}, "auth: has no effect on a subscriber that pulls; remove it"),
        ("tls", {"pull": True}, "tls: has no effect on a subscriber that pulls; remove it"),
        ("auth", {"url": "amqp://a:b@broker.invalid", "routingKey": "a"}, "auth: has no effect on an amqp:// URL"),
        ("signAs", {"pull": True}, "signAs.secret: was saved for the subscriber's URL, so it must"),
    ],
)
def test_a_switch_to_another_kind_of_subscriber_names_what_stands_in_its_way(gateway, stored, change, message):
    path = f"/subscribers/{gateway.pipeline({'url': HERE, stored: STORED[stored]})['subscribers'][0]['id']}"
    assert gateway.request("PATCH", path, change).json()["error"]["message"].startswith(message)
    assert gateway.request("PATCH", path, change | {stored: None}).ok
