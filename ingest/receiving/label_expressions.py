"""Evaluates a pipeline's `eventTypeFrom` and `idFrom`. The sandbox's processes import this module too."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any, NamedTuple

from shared.actions.mask import URL_PARAMETER
from shared.body.values import dump, parse
from shared.expressions.evaluation import evaluate, is_blank
from shared.expressions.work_limit import ExpressionFailed
from shared.providers.preset import as_labels

Scope = dict[str, Any]

_EMPTY_WEBHOOK: Scope = {"body": {}, "headers": {}, "query": {}}
_HOLDS_FIELDS = re.compile(rf'^[\s\ufeff]*[{{["]|{URL_PARAMETER.pattern}')
"""A mask may reach into a text that holds JSON or a URL's parameters, so such a text is never shown as a label."""


class Labels(NamedTuple):
    """The first two are shown, so they are taken from the masked webhook. The third is stored only as a hash."""

    event_id: str | None
    event_type: str | None
    repeat_id: str | None


class ExpressionInput(NamedTuple):
    text: str
    """The body as JSON."""
    context: Scope
    event_type: str | None
    """The preset's."""


class LabelEvaluation(NamedTuple):
    """It holds only plain values, so that it can be sent to a child process."""

    event_type_from: str | None
    id_from: str | None
    of_preset: Labels
    shown: ExpressionInput
    unmasked: ExpressionInput | None
    """Set if a mask may hide the id, by which repeats must still be told apart."""

    def labels(self) -> Labels:
        event_type, shown_id = self._evaluate(self.shown)
        whole_id = self._evaluate(self.unmasked)[1] if self.unmasked else shown_id
        return Labels(
            as_labels(_shown(shown_id), None)[0] or self.of_preset.event_id,
            event_type,
            # With the expression in it, an id cannot equal one that an earlier expression made of another field.
            self.of_preset.repeat_id if whole_id is None else f"{self.id_from} {_as_text(whole_id)}",
        )

    def _evaluate(self, given: ExpressionInput) -> tuple[str | None, Any]:
        """Returns the event type and the id."""
        scope = {"body": parse(given.text), **given.context, "eventType": given.event_type}
        own_type = _shown(_value_of(self.event_type_from, scope))
        scope["eventType"] = event_type = as_labels(None, own_type)[1] or given.event_type
        return event_type, _id_of(self.id_from, scope)


def _id_of(expression: str | None, scope: Scope) -> Any:
    """Returns None unless the value tells this webhook from others, since one with the same id would be dropped.

    So it must not lack a field, or be a constant that stands in for one, or hold text that could not be decoded.
    """
    value = _value_of(expression, scope, needs_every_field=True)
    if _lacks_a_part(value) or isinstance(value, bool) or "\N{REPLACEMENT CHARACTER}" in _as_text(value):
        return None
    return None if value == _value_of(expression, scope | _EMPTY_WEBHOOK) else value


def _lacks_a_part(value: Any) -> bool:
    """An array needs each of its elements. An object may be a whole body, so it needs only one of its values."""
    if isinstance(value, list):
        return not value or any(map(_lacks_a_part, value))
    return all(map(_lacks_a_part, value.values())) if isinstance(value, dict) else is_blank(value)


def _shown(value: Any) -> str | None:
    """Takes a text, a number, or an array of those."""
    parts = value if isinstance(value, list) else [value]
    return _as_text(value) if parts and all(map(_may_be_shown, parts)) else None


def _may_be_shown(value: Any) -> bool:
    return not _HOLDS_FIELDS.search(value) if isinstance(value, str) else isinstance(value, int | float)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dump(value)


def _value_of(expression: str | None, scope: Scope, *, needs_every_field: bool = False) -> Any:
    with suppress(ExpressionFailed):
        return expression and evaluate(expression, scope, needs_every_field=needs_every_field)
    return None
