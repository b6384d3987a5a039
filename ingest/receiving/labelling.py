"""Finds a webhook's labels, which are its event type and its sender's id, and what it shares with its repeats."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from ingest.errors import RequestError
from ingest.receiving.label_expressions import ExpressionInput, LabelEvaluation, Labels
from ingest.receiving.metadata import MetadataPolicy, Pairs
from shared.actions.labels import LabelExpressions, labels_covered
from shared.actions.mask import Mask
from shared.actions.masked_values import apply_masks
from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.body.reading import Body
from shared.expressions.analysis import references
from shared.model.pipeline import PipelineSettings
from shared.providers.preset import FALLBACK_ID_HEADERS, first_value


class Labeller:
    __slots__ = (
        "_event_type_from",
        "_id_from",
        "_masks",
        "_metadata",
        "_preset",
        "_reads_body",
        "reads_text",
    )

    def __init__(self, settings: PipelineSettings, metadata: MetadataPolicy, masks: Sequence[Mask]) -> None:
        self._metadata, self._preset = metadata, metadata.preset
        self._event_type_from, self._id_from = settings.event_type_from, settings.id_from
        is_covered = any(labels_covered(self._preset, masks, LabelExpressions.of(settings)))
        self._masks = masks if is_covered else ()
        self._reads_body = any(references(each).reads_body for each in (self._event_type_from, self._id_from) if each)
        self.reads_text = is_covered or self._reads_body
        """Whether `labels` needs the body as JSON text."""

    def labels(
        self, headers: Mapping[str, str], query: Pairs, data: bytes, text: str = "null"
    ) -> Labels | LabelEvaluation:
        """Returns the labels, or the work that is left if the pipeline has expressions for them.

        `headers` must find a name that is given in lower case.
        """
        preset, shown_headers, shown_text = self._preset, headers, text
        if self._masks:
            shown_headers = self._metadata.masked("headers", [(name.lower(), value) for name, value in headers.items()])
            shown_text = apply_masks(self._masks, text)
        shown_data = data if shown_text == text else Body.of_json(shown_text).data
        event_id, event_type = preset.identify(shown_headers, shown_data)
        repeat_id = preset.repeat_id(headers, data) if self._masks or preset.repeats_by_body else event_id
        event_id = event_id or first_value(shown_headers, FALLBACK_ID_HEADERS)
        of_preset = Labels(event_id, event_type, repeat_id)
        if not (self._event_type_from or self._id_from):
            return of_preset

        query, unmasked = list(query), None
        if self._masks and self._id_from:
            context = self._metadata.unmasked().context_of(headers.items(), query)
            unmasked = ExpressionInput(text if self._reads_body else "null", context, preset.identify(headers, data)[1])
        context = self._metadata.context_of(headers.items(), query)
        shown = ExpressionInput(shown_text if self._reads_body else "null", context, event_type)
        return LabelEvaluation(self._event_type_from, self._id_from, of_preset, shown, unmasked)


async def evaluate_labels(evaluation: LabelEvaluation, sandbox: Sandbox, pipeline_id: str) -> Labels:
    """A large body or a slow expression goes to the sandbox, where it holds up no other pipeline.

    If the sandbox gives up, the webhook is refused, since without its labels it would be routed wrongly.
    """
    size_bytes = len((evaluation.unmasked or evaluation.shown).text)
    try:
        return await sandbox.run(pipeline_id, partial(evaluation.labels), size_bytes)
    except WorkerFailed as error:
        raise RequestError(503, "labels_failed", f"Evaluating eventTypeFrom and idFrom failed: {error}.") from None
