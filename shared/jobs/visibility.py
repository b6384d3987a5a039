"""A stored job as it may be shown or searched: exactly, and never with a value that a mask is meant to hide."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from shared.actions.action_history import JobStage
from shared.actions.late_masks import LateMasks, Masked
from shared.actions.mask import MASKED
from shared.actions.masked_echoes import holds_fragment
from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.body.reading import Body
from shared.body.spans import unquote
from shared.body.syntax import is_json
from shared.body.values import parse
from shared.jobs.summaries import summaries
from shared.model.echoes import EchoBlanker
from shared.model.job import JobSummary
from shared.model.secrecy import HIDDEN
from shared.providers import PRESETS, Preset
from shared.store.configuration.pipelines import StoredPipeline, get_pipelines
from shared.store.database import Executor
from shared.store.history.payloads import StoredBodies, list_stored_bodies

BODIES_DROPPED = "The job's bodies, headers and answers were dropped, as its pipeline's bodyRetentionDays asks."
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
    fragments: frozenset[str] | None
    """Pieces of the values that late masks hide, or None if those are unknown."""
    blanker: EchoBlanker = EchoBlanker(())

    def without(self, pattern: re.Pattern[bytes], stored_payload: bytes) -> VisibleJob:
        """Hides what a preset's pattern finds. The result and the answers may have that value under another name."""
        found = {each[2].decode(errors="replace") for each in pattern.finditer(stored_payload)}
        blanker = EchoBlanker({*found, *(unquote(f'"{each}"') for each in found if is_json(f'"{each}"'))})

        def hidden(data: bytes) -> bytes:
            return pattern.sub(rb"\1" + HIDDEN.encode(), data)

        payload = self.payload and self.payload._replace(data=hidden(self.payload.data))
        result = payload if self.result == self.payload else self.result
        if result and result is not payload:
            result = result._replace(data=blanker.blank_whole(hidden(result.data)))
        headers = {name: hidden(value.encode()).decode() for name, value in self.context["headers"].items()}
        return self._replace(
            payload=payload, result=result, context=self.context | {"headers": headers}, blanker=blanker
        )

    def shown_answer(self, text: str) -> str:
        """An answer from before a mask may echo what the mask hides, in any form. Such an answer is hidden whole."""
        if text and (self.fragments is None or holds_fragment(text, self.fragments)):
            return MASKED
        return self.blanker.blank(text.encode()).decode(errors="replace")


class Masking(NamedTuple):
    """All that decides what is visible of a job. It is plain data, so that it can be passed to the sandbox."""

    bodies: StoredBodies
    masks: LateMasks | None
    stage: JobStage = "split"
    event_type: str | None = None
    is_unreadable: bool = False
    """Whether the pipeline's settings, and so its masks, cannot be read."""
    secret_pattern: re.Pattern[bytes] | None = None
    """Finds a secret or a credential that the provider sends in its bodies."""

    @classmethod
    def of(cls, job: StoredJob, *, for_admin: bool = False) -> Masking:
        masks = job.pipeline.history.late_masks(job.bodies.pipeline_version, job.bodies.split_version, job.stage)
        preset = PRESETS[source.provider] if (source := job.pipeline.settings.source) else Preset
        pattern = preset.secret_pattern or (None if for_admin else preset.credential_pattern)
        return cls(job.bodies, masks, job.stage, job.summary.event_type, bool(job.pipeline.error), pattern)

    def visible(self) -> VisibleJob:
        job = self._with_masks()
        return job.without(self.secret_pattern, self.bodies.webhook.body.data) if self.secret_pattern else job

    def _with_masks(self) -> VisibleJob:
        bodies, has_run = self.bodies, self.stage == "split"
        if bodies.is_dropped:
            return self.withheld()._replace(note=BODIES_DROPPED)
        masked: Masked | None = Masked(bodies.webhook.body, bodies.result or bodies.webhook.body)
        if self.masks:
            masked = self.masks.apply(bodies.webhook, bodies.result, has_run=has_run)
        if self.is_unreadable or not masked:
            return self.withheld()
        result = masked.outgoing if has_run else None
        if bodies.withheld or not masked.payload:
            note = _UNTIL_ACTIONS_RUN if self.stage == "pending" else _MAY_HOLD_SECRETS
            return self.withheld()._replace(
                result=result if bodies.result else None, note=note, fragments=masked.fragments
            )
        gone = _VALUES_GONE if bodies.is_stopped and MASKED.encode() in masked.payload.data else None
        return VisibleJob(masked.payload, result, self._context(), gone, masked.fragments)

    def withheld(self) -> VisibleJob:
        """An action may have moved a header or a parameter into a masked field, so those are withheld too."""
        context = self._context()
        hidden = {part: dict.fromkeys(context[part], MASKED) for part in ("headers", "query")}
        return VisibleJob(None, None, context | hidden, _UNREADABLE, None)

    def _context(self) -> dict[str, Any]:
        context = self.masks.mask_context(self.bodies.context) if self.masks else self.bodies.context
        return dict(parse(context), eventType=self.event_type)


async def visible_part(sandbox: Sandbox, masking: Masking) -> VisibleJob:
    size_bytes = masking.bodies.size_bytes if masking.masks else 0
    with suppress(WorkerFailed):
        return await sandbox.run(masking.bodies.pipeline_id, partial(masking.visible), size_bytes)
    return masking.withheld()
