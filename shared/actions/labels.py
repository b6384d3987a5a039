"""Which of a job's labels a pipeline's masks cover. The labels are its event type and its sender's id."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from shared.actions.mask import Mask
from shared.actions.plan import Plan
from shared.actions.process import Webhook, moved_values_in
from shared.actions.reshape import Reshape
from shared.body.reading import Body
from shared.body.values import dump
from shared.ids import FIRST_ID
from shared.model.expressions import references
from shared.model.pipeline import Action, PipelineSettings
from shared.model.references import Path
from shared.providers import Preset, preset_for
from shared.providers.preset import FALLBACK_ID_HEADERS

_TYPE_MARKER, _ID_MARKER = "marker of the event type", "marker of the event id"


class HiddenLabels(NamedTuple):
    """The masked headers and body paths that each label may come from."""

    event_type: frozenset[str]
    event_id: frozenset[str]


def labels_covered(preset: Preset, masks: Sequence[Mask]) -> HiddenLabels:
    def covered(fields: Sequence[str]) -> frozenset[str]:
        return frozenset(field for mask in masks for field in fields if mask.hides_label(field))

    return HiddenLabels(covered(preset.event_fields), covered((*preset.id_fields, *FALLBACK_ID_HEADERS)))


def hidden_labels(settings: PipelineSettings, actions: Sequence[Action] | None = None) -> HiddenLabels:
    """`actions` stand in for the pipeline's own."""
    masks = Plan.of(settings.actions if actions is None else actions, {}).chain.masks
    return labels_covered(preset_for(settings.source), masks)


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
    headers = dict.fromkeys(preset.event_fields, _TYPE_MARKER)
    headers |= dict.fromkeys((*preset.id_fields, *FALLBACK_ID_HEADERS), _ID_MARKER)
    read = [path for _, step in chain.steps if isinstance(step, Reshape) for path in references(step.expression).paths]
    fields = {path[1:]: "text" for path in read if path[:1] == ("body",)}
    body = dump(_nested(fields | {tuple(name.split(".")): marker for name, marker in headers.items()}))
    webhook = Webhook(FIRST_ID, Body.of_json(body), dump({"headers": headers, "query": {}, "eventType": _TYPE_MARKER}))
    steps = [(name, step) for name, step in chain.steps if not step.needs_sandbox]
    masked = " ".join(moved_values_in([steps], webhook, body))
    return MovedLabels(_TYPE_MARKER in masked, _ID_MARKER in masked)


def _nested(fields: dict[Path, str]) -> dict[str, Any]:
    """Longer paths are set first, so that no field takes the place of an object that holds another."""
    root: dict[str, Any] = {}
    for path in sorted(filter(None, fields), key=len, reverse=True):
        reduce(lambda parent, name: parent.setdefault(name, {}), path[:-1], root).setdefault(path[-1], fields[path])
    return root
