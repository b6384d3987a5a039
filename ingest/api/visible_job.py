"""A stored job as the API may show it: exactly, and never with a value that a mask is meant to hide."""

from __future__ import annotations

import re
from base64 import b64encode
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ingest.errors import RequestError, not_found
from ingest.receiving.metadata import FALLBACK_ID_HEADERS
from ingest.services import Services
from shared.actions.action_history import JobStage
from shared.actions.late_masks import LateMasks, Masked
from shared.actions.mask import MASKED
from shared.actions.masked_values import has_telltale
from shared.actions.sandbox import WorkerFailed
from shared.body.reading import Body
from shared.body.values import dump, parse
from shared.ids import created_at
from shared.model.job import JobSummary, PayloadEncoding
from shared.providers import preset_for
from shared.store.database import Executor
from shared.store.jobs import JobRow, summarize_jobs
from shared.store.payloads import StoredBodies, get_stored_bodies
from shared.store.pipelines import StoredPipeline, get_pipelines

_KEPT = "It is kept only so that the job can be run again."
_UNTIL_ACTIONS_RUN = "The payload is withheld until the actions have run, since only they tell what to mask."
_MAY_HOLD_SECRETS = f"The payload is withheld, since it may hold values that a mask was meant to hide. {_KEPT}"
_UNREADABLE = f"The payload is withheld, since the pipeline's masks cannot be applied to it. {_KEPT}"
_VALUES_GONE = f"Masked values are gone from the payload. In a replay, the actions see {MASKED} in their place."


async def summaries(db: Executor, ids: list[str]) -> list[JobSummary]:
    rows = await summarize_jobs(db, ids)
    masking_ids = {row.pipeline_id for row in rows if row.may_be_masked}
    pipelines = await get_pipelines(db, masking_ids, subscribers=False) if masking_ids else {}
    return [_summary(row, pipelines.get(row.pipeline_id)) for row in rows]


async def summary(db: Executor, id_: str) -> JobSummary:
    if not (found := await summaries(db, [id_])):
        raise not_found("job")
    return found[0]


def _summary(row: JobRow, pipeline: StoredPipeline | None) -> JobSummary:
    event_id, event_type, error = row.provider_event_id, row.event_type, row.error
    if pipeline and (masks := pipeline.history.late_masks(row.pipeline_version, row.split_version)):
        preset, hides = preset_for(pipeline.settings.source), masks.mask.hides_label
        event_id = event_id and (MASKED if any(map(hides, preset.id_fields or FALLBACK_ID_HEADERS)) else event_id)
        event_type = event_type and (MASKED if any(map(hides, preset.event_fields)) else event_type)
        # A plug-in's message may quote what has been masked since.
        error = error and re.sub(r"(?s)(the plug-in raised \w+): .*", r"\1: its message is withheld", error)
    return JobSummary(
        id=row.id,
        pipeline_id=row.pipeline_id,
        pipeline_name=row.pipeline_name,
        status=row.status,
        error=error,
        reason=row.reason,
        event_type=event_type,
        delivery_id=event_id,
        size_bytes=row.size_bytes,
        repeat_count=row.repeat_count,
        last_repeated_at=row.last_repeated_at,
        created_at=created_at(row.id),
    )


class StoredJob(NamedTuple):
    summary: JobSummary
    pipeline: StoredPipeline
    bodies: StoredBodies

    @property
    def stage(self) -> JobStage:
        return "pending" if self.summary.status == "pending" else "stopped" if self.bodies.is_stopped else "split"


async def get_stored_job(snapshot: Executor, job_id: str) -> StoredJob:
    job = await summary(snapshot, job_id)
    bodies = await get_stored_bodies(snapshot, job_id, job.size_bytes)
    assert bodies
    return StoredJob(
        job, (await get_pipelines(snapshot, [job.pipeline_id], subscribers=False))[job.pipeline_id], bodies
    )


class VisibleJob(NamedTuple):
    payload: Body | None
    """None if it is withheld."""
    result: Body | None
    """None if there is none, or if it is withheld."""
    context: dict[str, Any]
    note: str | None
    telltales: frozenset[str] | None
    """None if what late masks hide is unknown."""

    def shown_answer(self, text: str) -> str:
        """An answer from before a mask may echo what the mask hides, in any form. Such an answer is hidden whole."""
        return MASKED if text and (self.telltales is None or has_telltale(text, self.telltales)) else text


async def visible_job(services: Services, job: StoredJob) -> VisibleJob:
    bodies, has_run = job.bodies, job.stage == "split"
    masks = job.pipeline.history.late_masks(bodies.pipeline_version, bodies.split_version, job.stage)
    context = parse(masks.mask_context(bodies.context) if masks else bodies.context) | {
        "eventType": job.summary.event_type
    }
    # An action may have moved a header or a parameter into a masked field, so they are withheld with the payload.
    withheld_context = context | {part: dict.fromkeys(context[part], MASKED) for part in ("headers", "query")}
    masked = None if job.pipeline.error else await _masked(services, masks, job)
    if not masked:
        return VisibleJob(None, None, withheld_context, _UNREADABLE, None)
    result = masked.outgoing if has_run else None
    if bodies.withheld or not masked.payload:
        note = _UNTIL_ACTIONS_RUN if job.stage == "pending" else _MAY_HOLD_SECRETS
        return VisibleJob(None, result if bodies.result else None, withheld_context, note, masked.telltales)
    gone = _VALUES_GONE if bodies.is_stopped and MASKED.encode() in masked.payload.data else None
    return VisibleJob(masked.payload, result, context, gone, masked.telltales)


async def _masked(services: Services, masks: LateMasks | None, job: StoredJob) -> Masked | None:
    bodies = job.bodies
    if not masks:
        return Masked(bodies.webhook.body, bodies.result or bodies.webhook.body)
    work = partial(masks.apply, bodies.webhook, bodies.result, has_run=job.stage == "split")
    with suppress(WorkerFailed):
        return await services.sandbox.run(job.pipeline.id, work, bodies.size_bytes)
    return None


async def shown_json(services: Services, body: Body) -> tuple[PayloadEncoding, str]:
    with suppress(RequestError):
        reading = await services.bodies.read(body)
        if not (reading.has_files or reading.encoding_error):
            return "json", reading.text
    try:
        return "text", dump(body.data.decode())
    except UnicodeDecodeError:
        return "base64", f'"{b64encode(body.data).decode()}"'
