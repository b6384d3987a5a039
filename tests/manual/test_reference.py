"""Checks that docs/reference is up to date, and runs its examples."""

import json
import os
import re
import subprocess
import sysconfig
from pathlib import Path

from scripts.reference.pages import DOCS, outdated_files
from shared.model.urls import display_url
from shared.settings import load_settings
from tests.actions.running import action, outcome, result, template

PAGES = {path.stem: path.read_text() for path in sorted(DOCS.glob("reference/*.md"))}


def blocks(language, text):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def rows(head, text):
    """The cells of the tables whose first line starts so, without their backticks."""
    tables = re.findall(rf"^{re.escape(head)}.*\n.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    found = [re.split(r"(?<!\\)\|", line)[1:-1] for table in tables for line in table.splitlines()]
    assert found
    return [[re.sub(r"^(`+) ?(.*?) ?\1$", r"\2", cell.strip()).replace("\\|", "|") for cell in row] for row in found]


def test_the_generated_pages_are_up_to_date():
    assert [path.name for path in outdated_files()] == [], "Run: make docs"


def test_each_action_gives_the_results_that_its_example_shows():
    examples = re.findall(r'```json\n(\{"type".*)\n```\n\n((?:\|.*\n)+)', PAGES["actions"])
    assert len(examples) == 7
    for config, table in examples:
        for body, expected in rows("| Body", table):
            stop = outcome(body, json.loads(config)).stop
            assert (stop.status if stop else result(body, json.loads(config))) == expected


def test_each_expression_has_the_value_shown(monkeypatch):
    (webhook,) = blocks("json", PAGES["expressions"])
    context, _, body = webhook.strip().removesuffix("}").partition('"body":')
    monkeypatch.setattr("tests.actions.running.CONTEXT", context.rstrip(", \n") + "}")
    examples = rows("| Expression", PAGES["expressions"])
    values = [result(body, action("reshape", expression=expression)) for expression, _, _ in examples]
    assert values == [value for _, value, _ in examples]


def test_each_template_gives_the_result_shown():
    (body,) = blocks("json", PAGES["templates"])
    examples = rows("| `contentType`", PAGES["templates"])
    assert [result(body, template(text, kind)) for kind, text, _ in examples] == [each for _, _, each in examples]


def test_display_urls_are_as_shown():
    examples = rows("| URL", PAGES["api"])
    assert [display_url(url) for url, _ in examples] == [shown for _, shown in examples]


def test_each_example_of_a_setting_is_accepted():
    examples = re.findall(r"^FANPOST_(\w+)(?<!_FILE)=(.*)", "".join(PAGES.values()), re.MULTILINE)
    assert len(examples) > 5
    for name, value in examples:
        assert getattr(load_settings(**{name.lower(): value}), name.lower())


def as_pipeline(example):
    """Returns a pipeline that holds the example, or None if that is no setting."""
    if "url" in example or "pull" in example:
        return {"name": "Example", "subscribers": [example]}
    if "provider" in example:
        return {"name": "Example", "source": example}
    if "config" in example:
        return {"name": "Example", "actions": [example]}
    return example if "name" in example else None


def test_the_api_accepts_each_example_of_a_pipeline_or_a_part_of_one(gateway):
    examples = [
        json.loads(each) for name, text in PAGES.items() if name != "templates" for each in blocks("json", text)
    ]
    pipelines = list(filter(None, map(as_pipeline, examples)))
    assert len(pipelines) > 25
    for pipeline in pipelines:
        gateway.call("POST", "/pipelines", pipeline | {"dryRun": True})


def test_the_commands_succeed(new_gateway, tmp_path):
    gateway = new_gateway(roles=["ingest"])
    Path(tmp_path, "pipelines.yaml").write_text(*blocks("yaml", PAGES["pipelines-file"]))
    script = "".join(each for text in PAGES.values() for each in blocks("sh", text))
    variables = {"FANPOST_URL": gateway.url, "FANPOST_API_KEY": gateway.key, "HOME": str(tmp_path)}
    done = subprocess.run(
        ["sh", "-ec", f'curl() {{ command curl --silent --fail-with-body "$@"; }}\n{script}'],
        cwd=tmp_path,
        env={"PATH": f"{sysconfig.get_path('scripts')}:{os.defpath}"} | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr + done.stdout[-500:]
