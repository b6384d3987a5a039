"""Jobs as lists show them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from shared.actions.mask import MASKED
from shared.ids import created_at
from shared.model.job import JobSummary
from shared.store.configuration.pipelines import StoredPipeline, get_pipelines
from shared.store.database import Executor
from shared.store.history.jobs import JobRow, summarize_jobs


async def summaries(db: Executor, ids: Sequence[str]) -> list[JobSummary]:
    """Returns them newest first."""
    rows = await summarize_jobs(db, ids)
    masking_ids = {row.pipeline_id for row in rows if row.error and row.may_be_masked}
    pipelines = await get_pipelines(db, masking_ids, subscribers=False) if masking_ids else {}
    return [_summary(row, pipelines.get(row.pipeline_id)) for row in rows]


def _summary(row: JobRow, pipeline: StoredPipeline | None) -> JobSummary:
    error = row.error
    if error and pipeline and pipeline.history.late_masks(row.pipeline_version, row.split_version):
        # A plug-in's message may quote what has been masked since.
        error = re.sub(r"(?s)(the plug-in raised \w+): .*", r"\1: its message is withheld", error)
    return JobSummary(
        id=row.id,
        pipeline_id=row.pipeline_id,
        pipeline_name=row.pipeline_name,
        status=row.status,
        error=error,
        reason=row.reason,
        event_type=row.event_type and (MASKED if row.hides_event_type else row.event_type),
        delivery_id=row.provider_event_id and (MASKED if row.hides_event_id else row.provider_event_id),
        size_bytes=row.size_bytes,
        repeat_count=row.repeat_count,
        last_repeated_at=row.last_repeated_at,
        bodies_dropped_at=row.bodies_dropped_at,
        created_at=created_at(row.id),
    )
