"""A stored job as the API shows it: exactly, and never with a value that a mask is meant to hide."""

from __future__ import annotations

from base64 import b64encode
from functools import partial
from typing import Any, NamedTuple

from ingest.errors import Refusal
from ingest.services import Services
from shared.actions.late_masks import LateMasks, Masked
from shared.actions.mask import MASKED
from shared.actions.masked_values import conceal_in_text
from shared.actions.process import Webhook
from shared.actions.sandbox import WorkerFailed
from shared.body.reading import Body
from shared.body.values import dump, parse
from shared.model.job import JobSummary, PayloadEncoding
from shared.store.database import Row
from shared.store.pipelines import StoredPipeline

_KEPT = "It is kept only so that the job can be run again."
_UNTIL_ACTIONS_RUN = "The payload is withheld until the actions have run, since only they tell what to mask."
_MAY_HOLD_SECRETS = f"The payload is withheld, since it may hold values that a mask was meant to hide. {_KEPT}"
_UNREADABLE = f"The payload is withheld, since the pipeline's mask cannot read it. {_KEPT}"
_VALUES_GONE = f"Masked values are gone from the payload. In a replay, the actions see {MASKED} in their place."


class VisibleJob(NamedTuple):
    payload: Body | None
    """None if it is withheld."""
    result: Body | None
    """None if there is none, or if it is a payload that is withheld."""
    context: dict[str, Any]
    note: str | None
    late_values: set[str] | None
    """What late masks hide, or None if that cannot be told."""

    def shown_answer(self, text: str) -> str:
        """A subscriber's answer may echo the body as it was sent before those masks."""
        return text and MASKED if self.late_values is None else conceal_in_text(text, self.late_values)


async def visible_job(services: Services, pipeline: StoredPipeline, job: JobSummary, stored: Row) -> VisibleJob:
    is_pending = job.status == "pending"
    has_run = not (is_pending or stored["stopped"])
    webhook = Webhook(job.id, Body(stored["body"], stored["content_type"]), stored["context"])
    result = None if stored["result"] is None else Body(stored["result"], stored["result_type"])
    version, context = stored["pipeline_version"], parse(stored["context"])
    masked: Masked | None = Masked(webhook.body, result, set(), True)
    if masks := pipeline.masks.for_pending(version) if is_pending else pipeline.masks.since(version):
        context = _masked_context(context, masks) | {"eventType": job.event_type}
        masked = await _masked(services, masks, webhook, result, has_run=has_run)
    if not masked:
        return VisibleJob(None, None, context, _UNREADABLE, None)
    if stored["withheld"] or not masked.is_certain:
        # An action may have moved a header or a parameter into a masked field, too.
        context |= {part: dict.fromkeys(context[part], MASKED) for part in ("headers", "query")}
        return VisibleJob(
            None, masked.result, context, _UNTIL_ACTIONS_RUN if is_pending else _MAY_HOLD_SECRETS, masked.values
        )
    note = _VALUES_GONE if stored["stopped"] and MASKED.encode() in stored["body"] else None
    return VisibleJob(
        masked.payload, (masked.result or masked.payload) if has_run else None, context, note, masked.values
    )


async def _masked(
    services: Services, masks: LateMasks, webhook: Webhook, result: Body | None, *, has_run: bool
) -> Masked | None:
    size_bytes = len(webhook.body.data) + len(result.data if result else b"")
    try:
        return await services.sandbox.run(partial(masks.apply, webhook, result, has_run=has_run), size_bytes)
    except WorkerFailed:
        return None


def _masked_context(context: dict[str, Any], masks: LateMasks) -> dict[str, Any]:
    return {
        part: {key: masks.mask.mask_text(part, key, value) for key, value in context[part].items()}
        for part in ("headers", "query")
    }


async def shown_json(services: Services, body: Body) -> tuple[PayloadEncoding, str]:
    try:
        reading = await services.bodies.read(body)
        if not (reading.has_files or reading.encoding_error):
            return "json", reading.text
    except Refusal:
        pass
    try:
        return "text", dump(body.data.decode())
    except UnicodeDecodeError:
        return "base64", f'"{b64encode(body.data).decode()}"'
