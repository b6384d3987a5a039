"""The `template` action, which builds a new body from Jinja text."""

from __future__ import annotations

from functools import cached_property
from typing import Annotated

from pydantic import StringConstraints, ValidationInfo, field_validator

from shared.actions.base import Draft, Step
from shared.actions.templating.formats import format_of
from shared.actions.templating.rendering import CompiledTemplate, compiled
from shared.body.reading import JSON, Body
from shared.body.values import dump, parse
from shared.expressions.references import Flow, References
from shared.model.setting import setting


class Template(Step):
    """Builds a new body from text."""

    effect = "rebuilds"
    content_type: Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)] = setting(
        "Content type", JSON, placeholder=JSON
    )
    """JSON, XML, HTML, a form or plain text. Values are escaped to suit it."""
    template: str = setting(
        "Template", ..., placeholder='{"text": "{{ body.message }}"}', min_length=1, max_length=20_000
    )
    """Jinja over body, headers, query and eventType. An absent field fails the job unless it has a default."""

    @field_validator("content_type")
    @classmethod
    def _is_known(cls, content_type: str) -> str:
        format_of(content_type)
        return content_type

    @field_validator("template")
    @classmethod
    def _compiles(cls, template: str, info: ValidationInfo) -> str:
        if content_type := info.data.get("content_type"):
            compiled(template, content_type)
        return template

    @cached_property
    def _compiled(self) -> CompiledTemplate:
        return compiled(self.template, self.content_type)

    @property
    def references(self) -> References:
        return self._compiled.references

    @property
    def flows(self) -> set[Flow]:
        return self._compiled.flows

    @property
    def is_json(self) -> bool:
        return self._compiled.is_json

    def apply(self, draft: Draft) -> str:
        """A draft is always JSON, so any other result stands in it as one string."""
        text = self._compiled.render(draft.scope)
        return text if self.is_json else dump(text)

    def body_of(self, text: str) -> Body:
        """Returns the body that a draft's text stands for after this action."""
        return Body((text if self.is_json else parse(text)).encode(errors="backslashreplace"), self.content_type)

    def text_of(self, body: Body) -> str:
        """The reverse of `body_of`."""
        return body.data.decode() if self.is_json else dump(body.data.decode())
