"""Which of a job's labels a pipeline's masks cover. The labels are its event type and its sender's id."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import reduce
from itertools import starmap
from typing import Any, NamedTuple

from shared.actions.base import Draft
from shared.actions.mask import Mask
from shared.actions.plan import Plan
from shared.actions.steps import run_steps
from shared.body.values import dump
from shared.expressions.analysis import references
from shared.expressions.references import Path, header_name
from shared.ids import FIRST_ID
from shared.model.action import Action
from shared.model.pipeline import PipelineSettings
from shared.providers import Preset, preset_for
from shared.providers.preset import FALLBACK_ID_HEADERS

_TYPE_MARKER, _ID_MARKER = "marker of the event type", "marker of the event id"
_PATH = r'\w+(?:\.(?:\w+|"[^"\\]*"))*'
_PLAIN_PATHS = re.compile(rf"(?:\[\s*)?{_PATH}(?:\s*(?:\|\||,)\s*{_PATH})*(?:\s*])?")


class HiddenLabels(NamedTuple):
    """The masked headers and body paths that each label may come from."""

    event_type: frozenset[str]
    event_id: frozenset[str]


class LabelExpressions(NamedTuple):
    """The values of `eventTypeFrom` and of `idFrom`."""

    event_type: Sequence[str] = ()
    event_id: Sequence[str] = ()

    @classmethod
    def of(cls, settings: PipelineSettings) -> LabelExpressions:
        return cls(*([each] if each else [] for each in (settings.event_type_from, settings.id_from)))


def labels_covered(preset: Preset, masks: Sequence[Mask], expressions: LabelExpressions) -> HiddenLabels:
    def covered(fields: Sequence[str], expressions: Sequence[str]) -> frozenset[str]:
        of_preset = frozenset(field for mask in masks for field in fields if mask.hides_label(field))
        return of_preset.union(*(_fields_covering(each, mask) for each in expressions for mask in masks))

    event_type = covered(preset.event_fields, expressions.event_type)
    event_id = covered((*preset.id_fields, *FALLBACK_ID_HEADERS), expressions.event_id)
    reads_event_type = any(("eventType",) in references(each).paths for each in expressions.event_id)
    return HiddenLabels(event_type, event_id | event_type if reads_event_type else event_id)


def _fields_covering(expression: str, mask: Mask) -> set[str]:
    """A plain path shows where its value comes from. Any other expression may read any masked field."""
    if not _is_plain(expression):
        return set(mask.fields)
    return {".".join(path) for path in references(expression).paths if mask.hides(*path) or mask.hides(*path[1:])}


def _is_plain(expression: str) -> bool:
    return bool(_PLAIN_PATHS.fullmatch(expression))


def hidden_labels(
    settings: PipelineSettings, actions: Sequence[Action] | None = None, expressions: LabelExpressions | None = None
) -> HiddenLabels:
    """`actions` and `expressions` stand in for the pipeline's own."""
    masks = Plan.of(settings.actions if actions is None else actions, {}).chain.masks
    return labels_covered(preset_for(settings.source), masks, expressions or LabelExpressions.of(settings))


class MovedLabels(NamedTuple):
    """Whether a reshape puts each label into a field that is then masked."""

    event_type: bool
    event_id: bool


def moved_labels(settings: PipelineSettings) -> MovedLabels:
    """Runs the actions on a webhook whose labels are markers, and looks for those among the masked values.

    Its body has every field that a reshape reads, since a label may be moved only if another field is set.
    """
    chain = Plan.of(settings.actions, {}).chain
    if not chain.masks_moved_values:
        return MovedLabels(event_type=False, event_id=False)
    preset = preset_for(settings.source)
    markers = dict.fromkeys(preset.event_fields, _TYPE_MARKER)
    markers |= dict.fromkeys((*preset.id_fields, *FALLBACK_ID_HEADERS), _ID_MARKER)
    read = [
        path
        for _, step in chain.steps
        if step.effect == "rebuilds" and step.references
        for path in step.references.paths
    ]
    fields = {path: "text" for path in read if path[:1] == ("body",) and path[1:]}
    for name, marker in markers.items():
        fields |= {("headers", name): marker, ("body", *name.split(".")): marker}
    own = {_TYPE_MARKER: settings.event_type_from, _ID_MARKER: settings.id_from}
    for marker, expression in own.items():
        for path in references(expression).paths if expression else ():
            place = ("headers", header_name(path[1])) if path[:1] == ("headers",) and path[1:] else path
            if path[1:]:
                fields[place] = f"{fields.get(place, '')} {marker}"
    made_up: dict[str, Any] = {"body": {}, "headers": {}, "query": {}, **_nested(fields), "eventType": _TYPE_MARKER}
    body = dump(made_up.pop("body"))
    draft = Draft(FIRST_ID, body, dump(made_up), has_secrets=True)
    run = run_steps([(name, step) for name, step in chain.steps if not step.needs_sandbox], draft, follows_values=True)
    masked, sent = " ".join(run.moved_values), draft.text.casefold() if run.found_all else ""

    def is_moved(marker: str, expression: str | None) -> bool:
        """A label that the actions read but did not send counts as moved, since another branch may mask it."""
        if not expression or marker in masked:
            return marker in masked
        paths = references(expression).paths
        is_read = any(one[: len(other)] == other[: len(one)] for one in paths for other in read)
        return not _is_plain(expression) or (is_read and marker not in sent)

    return MovedLabels(*starmap(is_moved, own.items()))


def _nested(fields: dict[Path, str]) -> dict[str, Any]:
    """Longer paths are set first, so that no field takes the place of an object that holds another."""
    root: dict[str, Any] = {}
    for path in sorted(filter(None, fields), key=len, reverse=True):
        reduce(lambda parent, name: parent.setdefault(name, {}), path[:-1], root).setdefault(path[-1], fields[path])
    return root
