"""These tests fail if PyYAML changes how its composer reads events, or if reading comes to need libyaml."""

import subprocess
import sys

import pytest
import yaml

from fanpost.pipelines_file.yaml_reading import Mistake, read_documents


@pytest.fixture(params=[True, False], ids=["libyaml", "pure Python"])
def _each_loader(request, monkeypatch):
    monkeypatch.setattr(yaml, "__with_libyaml__", request.param)


@pytest.mark.usefixtures("_each_loader")
def test_values_keep_their_lines_and_their_quoting():
    (document,) = read_documents(b"a: &one 1\nb:\n  - '1'\n  - *one\n---\n")
    assert document.value({}) == {"a": 1, "b": ["1", 1]}
    assert document.line_of("b[0]") == 3


@pytest.mark.usefixtures("_each_loader")
@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [(b"a: 1\nb: c: d", 2, "indent evenly"), (b"a: 1\nb: \xff", 2, "UTF-8"), (b"- " * 5000, 1, "too deeply")],
    ids=["syntax", "encoding", "nesting"],
)
def test_a_mistake_has_a_line_and_a_cause(data, line, cause):
    with pytest.raises(Mistake, match=cause) as raised:
        read_documents(data)
    assert raised.value.line == line


def test_files_are_read_where_pyyaml_was_built_without_libyaml():
    program = """
import sys
sys.modules["yaml._yaml"] = None
import yaml, fanpost.pipelines_file.yaml_export
from fanpost.pipelines_file.yaml_reading import read_documents
print(yaml.__with_libyaml__, read_documents(b"a: 1")[0].value({}))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False {'a': 1}\n"
