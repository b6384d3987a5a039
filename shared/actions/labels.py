"""Which of a job's labels a pipeline's masks cover. The labels are its event type and its sender's id."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from shared.actions.plan import Plan
from shared.model.pipeline import Action, PipelineSettings
from shared.providers import preset_for
from shared.providers.preset import FALLBACK_ID_HEADERS


class HiddenLabels(NamedTuple):
    """The masked headers and body paths that each label may come from."""

    event_type: frozenset[str]
    event_id: frozenset[str]


def hidden_labels(settings: PipelineSettings, actions: Sequence[Action] | None = None) -> HiddenLabels:
    """`actions` stand in for the pipeline's own."""
    masks = Plan.of(settings.actions if actions is None else actions, {}).chain.masks
    if not masks:
        return HiddenLabels(frozenset(), frozenset())
    preset = preset_for(settings.source)

    def hidden(fields: Sequence[str]) -> frozenset[str]:
        return frozenset(field for field in fields if any(mask.hides_label(field) for mask in masks))

    return HiddenLabels(hidden(preset.event_fields), hidden((*preset.id_fields, *FALLBACK_ID_HEADERS)))
