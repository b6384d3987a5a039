"""Answers, providers, templates and handshakes on the command line."""

import json
import random
import re

import yaml
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from fanpost.pipelines_file.declarations import read_declarations
from fanpost.pipelines_file.yaml_export import exported
from tests.providers.public_key_senders import TOPIC, KeySender

TEMPLATE = 'Hello "{{ body.name }}", \n\tyou owe ${{ body.total }}.\n'


def test_an_answer_is_set_shown_exported_and_waited_for(fanpost, gateway, name):
    id_ = fanpost.json("pipelines", "create", name, "--respond-status", "204", "--respond-body", "")["id"]
    assert re.search(r'Answer +status 204, body ""\n', fanpost("pipelines", "show", name))
    assert re.search("Status +filtered", fanpost("send", name, "{}", "--wait"))
    empty = fanpost("export", name)
    own = '{"jobId": "mine",\r\n "duplicate": true}'
    (fanpost.directory / "answer.json").write_bytes(own.encode())
    fanpost("pipelines", "update", name, "--respond-status", "200", "--respond-body", "@answer.json")
    assert gateway.post(gateway.call("GET", f"/pipelines/{id_}")).text == own
    sent = fanpost.run("send", name, "{}", "--json")
    assert (gateway.job(json.loads(sent.stdout)["jobId"])["pipelineId"], sent.stderr) == (id_, "")
    fanpost("apply", "-", stdin=empty)
    assert gateway.call("GET", f"/pipelines/{id_}")["respond"] == {"status": 204, "body": "", "contentType": None}


def test_a_source_moves_between_a_public_key_and_no_secret(fanpost, gateway, name):
    sender = KeySender("sendgrid")
    pem = sender.key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    pipeline = fanpost.json("pipelines", "create", name, "--provider", "sendgrid", "--secret", pem)
    assert gateway.post(pipeline, b"[]", headers=sender.sign(b"[]")).status_code == 202
    shown = fanpost("pipelines", "update", name, "--provider", "sns", "--topics", f"{TOPIC}, {TOPIC}2")
    assert f"topics {TOPIC} {TOPIC}2\n" in shown
    assert "Source secrets" not in shown
    assert "sns takes no secret" in fanpost.error("pipelines", "update", name, "--add-secret", "sesame")
    assert "Nothing to change" in fanpost("apply", "-", stdin=fanpost("export", name))
    assert fanpost.json("pipelines", "test", name, "{}")["status"] == "completed"
    assert "woocommerce" in fanpost("pipelines", "create", "--help")


def test_a_template_comes_from_a_file_keeps_the_mask_and_gives_text(fanpost, gateway, receiver, name):
    mask = {"type": "mask", "config": {"fields": ["name"]}}
    gateway.pipeline(receiver.endpoint(), name=name, actions=[mask])
    (fanpost.directory / "note.j2").write_text(TEMPLATE, encoding="utf-8-sig")
    flags, payload = ("--template", "@note.j2", "--template-content-type", "text/plain"), '{"name": "a", "total": 1.10}'
    text = 'Hello "***MASKED***", \n\tyou owe $1.10.'
    assert f"Result (text/plain)\n{text}\n" in fanpost("pipelines", "test", name, payload, *flags)
    assert f"Template of action 2\n{TEMPLATE}" in fanpost("pipelines", "update", name, *flags)
    assert f"Result\n{text}\n" in fanpost("send", name, payload, "--wait")
    file = fanpost("export", name)
    assert re.search(r'template: \|\n +Hello "{{ body.name }}", \n +\tyou owe', file)
    assert "line 2, column 4" in fanpost.error("pipelines", "update", name, "--template", "-", stdin="a\n{{ nobody }}")
    assert len(fanpost.json("pipelines", "update", name, "--template", "Hi")["actions"]) == 2
    fanpost("apply", "-", stdin=file)
    template = {"type": "template", "config": {"template": TEMPLATE, "contentType": "text/plain"}}
    assert fanpost.json("pipelines", "show", name)["actions"] == [mask, template]


def test_any_text_survives_an_export():
    chance = random.Random(15)
    pieces = [
        "\n",
        "\n",
        "\n",
        " ",
        "\t",
        "a",
        "é",
        "#",
        ": ",
        "---",
        "...",
        "${",
        "$",
        "'",
        '"',
        "\\",
        "|",
        "\r",
        "\x85",
    ]
    for _ in range(400):
        key, text = ("".join(chance.choices(pieces, k=chance.randrange(1, 7))) for _ in range(2))
        actions = [{"type": "plugin", "config": {key: text, "list": [text]}}]
        file = exported([{"name": "a", "actions": actions, "subscribers": [], "settingsError": None}])
        assert read_declarations(file.encode())[0].written["actions"] == actions, file
        assert yaml.safe_load(file)


def test_a_handshake_is_never_shown_as_a_refusal(fanpost, gateway, name):
    pipeline = gateway.pipeline(name=name, source={"provider": "dropbox", "secret": "sesame"})
    for suffix in ("?challenge=abc", ""):
        assert gateway.post(pipeline, b"", method="GET", suffix=suffix).status_code == 200
    shown = fanpost("pipelines", "show", name)
    assert re.search("Last handshake .*: answered with 200", shown)
    assert "Last refused" not in shown
    for flags, kind in (((), "handshake"), (("--kind", "probe"), "probe")):
        assert re.findall(r"(\w+) +200 ", fanpost("pipelines", "rejections", name, *flags)) == [kind]
