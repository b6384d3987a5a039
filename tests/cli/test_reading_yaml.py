import pytest

from fanpost.pipelines_file.declarations import read_declarations
from fanpost.pipelines_file.yaml_reading import Mistake

BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
MERGE_BOMB = "x-0: &a0 {}\n" + "".join(f"x-{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60))


def read(text):
    return [each.written for each in read_declarations(text.encode())]


@pytest.mark.parametrize("text", ["no", "on", "012", "2027-01-31", "1:30", "1.10", "1e3", "true", "0x1F", "1_000"])
def test_unquoted_text_stays_as_written_where_text_is_expected(text):
    actions = f"actions: [{{type: mask, config: {{fields: [{text}]}}}}]"
    (pipeline,) = read(f"pipelines:\n- name: {text}\n  source: {{provider: github, secret: {text}}}\n  {actions}")
    assert pipeline["name"] == pipeline["source"]["secret"] == pipeline["actions"][0]["config"]["fields"][0] == text


def test_a_field_decides_what_a_word_or_a_variable_means(monkeypatch):
    monkeypatch.setenv("TRIES", "7")
    text = """
pipelines:
- name: ${TRIES} $${TRIES}
  alerts: yes
  retry: {maxAttempts: "${TRIES}"}
  subscribers:
  actionType: enrich
  actionConfig: {addTimestamp: On, set: {country: NO, zip: 012, count: 12, live: true}}
"""
    config = {"addTimestamp": True, "set": {"country": "NO", "zip": "012", "count": 12, "live": True}}
    settings = {"name": "7 ${TRIES}", "alerts": True, "retry": {"maxAttempts": 7}, "subscribers": []}
    assert read(text) == [settings | {"actionType": "enrich", "actionConfig": config}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_several_documents_is_read(encoding):
    text = "---\r\npipelines:\r\n- name:\tcafé\t\r\n---\r\npipelines: [{name: b}]\r\n---\r\n"
    assert [each.name for each in read_declarations(text.encode(encoding))] == ["café", "b"]


def test_merged_settings_yield_to_a_pipelines_own():
    text = "x-usual: &usual {name: a, alerts: true}\npipelines:\n- name: b\n  <<: *usual"
    assert read(text) == [{"name": "b", "alerts": True}]


MISTAKES = {
    "already set on line 2": (b"pipelines:\n- name: a\n  name: b", 3),
    "already used on line 2": (b"pipelines:\n- name: a\n- name: a", 3),
    "no tabs": (b"pipelines:\n\t- name: a", 2),
    "pipelines[0].retries: is not a known field": (b"pipelines:\n- name: a\n  retries: 3", 3),
    "pipelines[1].name: is required": (b"pipelines:\n- name: a\n- alerts: true", 3),
    "maxAttempts: should be a valid integer": (b"pipelines:\n- name: a\n  retry:\n    maxAttempts: 012", 4),
    "NEVER_SET, which is missing": (b"pipelines:\n- name: ${NEVER_SET}", 2),
    "write a variable as": (b"pipelines:\n- name: ${A:-b}", 2),
    "tags are not supported": (b"pipelines:\n- name: !include a", 2),
    "save the file as UTF-8": (b"pipelines:\n- name: caf\xe9 noir", 2),
    "pass --dry-run": (b"pipelines:\n- name: a\n  dryRun: true", 3),
    "cannot be combined": (b"pipelines:\n- name: a\n  subscribers: []\n  subscriberUrls: []", 3),
    "expected `pipelines:`": (b"- name: a", 1),
    "no-break space": (b"pipelines:\n- name:\xc2\xa0a\n  alerts: true", 2),
    "Markdown fence": (b"```yaml\npipelines: []\n```", 1),
    "the file is empty": (b"# nothing\n", 1),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_names_its_line(words):
    data, line = MISTAKES[words]
    with pytest.raises((Mistake, ExceptionGroup)) as caught:
        read_declarations(data)
    (mistake,) = getattr(caught.value, "exceptions", [caught.value])
    assert words in mistake.message
    assert mistake.line == line


@pytest.mark.parametrize(
    "text", [BOMB, MERGE_BOMB, "pipelines: &a [*a]", "- " * 900], ids=["aliases", "merges", "cycle", "depth"]
)
def test_a_file_that_expands_without_end_is_refused(text):
    with pytest.raises(Mistake, match="nested too deeply"):
        read(text)
