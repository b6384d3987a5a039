"""Finds a webhook's labels, which are its event type and its sender's id, and what it shares with its repeats."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ingest.receiving.metadata import MetadataPolicy, Pairs
from shared.actions.labels import LabelExpressions, labels_covered
from shared.actions.mask import URL_PARAMETER, Mask
from shared.actions.masked_values import apply_masks
from shared.body.reading import Body
from shared.body.values import dump, parse
from shared.expressions.analysis import references
from shared.expressions.evaluation import evaluate, is_blank
from shared.expressions.work_limit import ExpressionFailed
from shared.model.pipeline import PipelineSettings
from shared.providers.preset import FALLBACK_ID_HEADERS, as_labels, first_value

Scope = dict[str, Any]

_EMPTY_WEBHOOK: Scope = {"body": {}, "headers": {}, "query": {}}
_HOLDS_FIELDS = re.compile(rf'^[\s\ufeff]*[{{["]|{URL_PARAMETER.pattern}')
"""A mask may reach into a text that holds JSON or a URL's parameters, so such a text is never shown as a label."""


class Labels(NamedTuple):
    """The first two are shown, so they are taken from the masked webhook. The third is stored only as a hash."""

    event_id: str | None
    event_type: str | None
    repeat_id: str | None


class _Found(NamedTuple):
    event_type: str | None
    id: Any


class Labeller:
    __slots__ = (
        "_event_type_from",
        "_id_from",
        "_masks",
        "_metadata",
        "_preset",
        "_reads_body",
        "has_expressions",
        "reads_text",
    )

    def __init__(self, settings: PipelineSettings, metadata: MetadataPolicy, masks: Sequence[Mask]) -> None:
        self._metadata, self._preset = metadata, metadata.preset
        self._event_type_from, self._id_from = settings.event_type_from, settings.id_from
        self.has_expressions = bool(self._event_type_from or self._id_from)
        is_covered = any(labels_covered(self._preset, masks, LabelExpressions.of(settings)))
        self._masks = masks if is_covered else ()
        self._reads_body = any(references(each).reads_body for each in (self._event_type_from, self._id_from) if each)
        self.reads_text = is_covered or self._reads_body
        """Whether `labels` needs the body as JSON text."""

    def labels(self, headers: Mapping[str, str], query: Pairs, data: bytes, text: str = "null") -> Labels:
        """`headers` finds a name in lower case."""
        preset, shown_headers, shown_text = self._preset, headers, text
        if self._masks:
            shown_headers = self._metadata.masked("headers", [(name.lower(), value) for name, value in headers.items()])
            shown_text = apply_masks(self._masks, text)
        shown_data = data if shown_text == text else Body.of_json(shown_text).data
        event_id, event_type = preset.identify(shown_headers, shown_data)
        repeat_id = preset.repeat_id(headers, data) if self._masks or preset.repeats_by_body else event_id
        event_id = event_id or first_value(shown_headers, FALLBACK_ID_HEADERS)
        if not self.has_expressions:
            return Labels(event_id, event_type, repeat_id)

        query = list(query)
        shown = whole = self._evaluate(shown_text, self._metadata.context_of(headers.items(), query), event_type)
        if self._masks and self._id_from:
            context = self._metadata.unmasked().context_of(headers.items(), query)
            whole = self._evaluate(text, context, preset.identify(headers, data)[1])
        return Labels(
            as_labels(_shown(shown.id), None)[0] or event_id,
            shown.event_type,
            # With the expression in it, an id cannot meet one that an earlier expression made of another field.
            repeat_id if whole.id is None else f"{self._id_from} {_as_text(whole.id)}",
        )

    def _evaluate(self, text: str, context: Scope, event_type: str | None) -> _Found:
        scope = {"body": parse(text) if self._reads_body else None, **context, "eventType": event_type}
        own_type = _shown(_value_of(self._event_type_from, scope))
        scope["eventType"] = as_labels(None, own_type)[1] or event_type
        return _Found(scope["eventType"], _id_of(self._id_from, scope))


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
