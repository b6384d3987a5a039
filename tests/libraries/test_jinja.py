"""These tests fail if Jinja changes what shared/actions/templating relies on beyond its documented interface."""

import pytest

from shared.actions.templating.rendering import compiled
from shared.expressions import text_functions
from shared.expressions.work_limit import ExpressionFailed


def test_nothing_is_evaluated_when_a_template_is_compiled(monkeypatch):
    calls = []
    monkeypatch.setattr(text_functions, "replace", lambda *args: calls.append(args) or "b")
    template = compiled("{% set b = 'a' | replace('a', 'b') %}{{ 'a' | replace('a', 'b') }}", "text/plain")
    assert calls == []
    assert (template.render({"headers": {}}), len(calls)) == ("b", 2)


def test_a_failure_is_traced_to_its_line():
    with pytest.raises(ExpressionFailed, match="in line 3,"):
        compiled("a\n{% for i in [0] %}\n{{ 1 / i }}\n{% endfor %}", "text/plain").render({"headers": {}})


@pytest.mark.parametrize("text", ["{% set body.a = 2 %}a", "{% set body.a %}2{% endset %}a"])
def test_a_template_cannot_assign_to_the_body(text):
    with pytest.raises(ValueError, match="only a namespace"):
        compiled(text, "text/plain")
