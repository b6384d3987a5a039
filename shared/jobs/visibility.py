"""A stored job as it may be shown or searched: exactly, and never with a value that a mask is meant to hide."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from shared.actions.action_history import JobStage
from shared.actions.late_masks import LateMasks, Masked
from shared.actions.mask import MASKED
from shared.actions.masked_values import has_telltale
from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.body.reading import Body
from shared.body.values import parse
from shared.jobs.summaries import summaries
from shared.model.job import JobSummary
from shared.store.database import Executor
from shared.store.payloads import StoredBodies, list_stored_bodies
from shared.store.pipelines import StoredPipeline, get_pipelines

_KEPT = "It is kept only so that the job can be run again."
_UNTIL_ACTIONS_RUN = "The payload is withheld until the actions have run, since only they tell what to mask."
_MAY_HOLD_SECRETS = f"The payload is withheld, since it may hold values that a mask was meant to hide. {_KEPT}"
_UNREADABLE = f"The payload is withheld, since the pipeline's masks cannot be applied to it. {_KEPT}"
_VALUES_GONE = f"Masked values are gone from the payload. In a replay, the actions see {MASKED} in their place."


class StoredJob(NamedTuple):
    summary: JobSummary
    pipeline: StoredPipeline
    bodies: StoredBodies

    @property
    def stage(self) -> JobStage:
        return "pending" if self.summary.status == "pending" else "stopped" if self.bodies.is_stopped else "split"


async def list_stored_jobs(db: Executor, job_ids: Sequence[str]) -> dict[str, StoredJob]:
    """The statuses are read first. A job that is split meanwhile then counts as pending, which hides more, not less."""
    jobs = await summaries(db, job_ids)
    stored = await list_stored_bodies(db, job_ids, sum(job.size_bytes for job in jobs))
    bodies = {each.job_id: each for each in stored}
    pipelines = await get_pipelines(db, {job.pipeline_id for job in jobs}, subscribers=False)
    return {job.id: StoredJob(job, pipelines[job.pipeline_id], bodies[job.id]) for job in jobs if job.id in bodies}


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


async def visible_part(sandbox: Sandbox, job: StoredJob) -> VisibleJob:
    bodies, has_run = job.bodies, job.stage == "split"
    masks = job.pipeline.history.late_masks(bodies.pipeline_version, bodies.split_version, job.stage)
    context = parse(masks.mask_context(bodies.context) if masks else bodies.context) | {
        "eventType": job.summary.event_type
    }
    # An action may have moved a header or a parameter into a masked field, so they are withheld with the payload.
    withheld_context = context | {part: dict.fromkeys(context[part], MASKED) for part in ("headers", "query")}
    masked = None if job.pipeline.error else await _masked(sandbox, masks, job)
    if not masked:
        return VisibleJob(None, None, withheld_context, _UNREADABLE, None)
    result = masked.outgoing if has_run else None
    if bodies.withheld or not masked.payload:
        note = _UNTIL_ACTIONS_RUN if job.stage == "pending" else _MAY_HOLD_SECRETS
        return VisibleJob(None, result if bodies.result else None, withheld_context, note, masked.telltales)
    gone = _VALUES_GONE if bodies.is_stopped and MASKED.encode() in masked.payload.data else None
    return VisibleJob(masked.payload, result, context, gone, masked.telltales)


async def _masked(sandbox: Sandbox, masks: LateMasks | None, job: StoredJob) -> Masked | None:
    bodies = job.bodies
    if not masks:
        return Masked(bodies.webhook.body, bodies.result or bodies.webhook.body)
    work = partial(masks.apply, bodies.webhook, bodies.result, has_run=job.stage == "split")
    with suppress(WorkerFailed):
        return await sandbox.run(job.pipeline.id, work, bodies.size_bytes)
    return None
