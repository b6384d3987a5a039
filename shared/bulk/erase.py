"""The verb that removes jobs, and what it may miss."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

from shared.bulk.effects import Effect
from shared.ids import created_at, id_range
from shared.model.bulk import BulkRequest
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.database import Session
from shared.store.deleting import erasure
from shared.store.history.selections import IdRange, count_hidden_values

_MOST_CHECKED = 20_000
_BLIND_TO_MASKS = "A filter never matches a masked value or a withheld payload."


async def erase_jobs(session: Session, job_ids: Sequence[str]) -> Effect:
    if not (first_ids := erasure.first_that_fit(await erasure.size_first_jobs(session, job_ids))):
        return Effect(0)
    unfinished_id = min((id_ for id_ in job_ids if id_ > first_ids[-1]), default=None)
    return Effect(await erasure.erase_jobs(session, first_ids), unfinished_id=unfinished_id)


async def what_may_be_missed(session: Session, pipeline: StoredPipeline, request: BulkRequest) -> str | None:
    """Tells of the jobs that store values which the filters cannot see.

    The answer is the same for every text, or it would tell whether a guess at a masked value was right.
    """
    selection, is_unreadable = request.selection, bool(pipeline.error)
    if not (selection.q or selection.event_type or selection.provider_event_id):
        return None
    if not (pipeline.history.has_masks or is_unreadable):
        return None
    span = IdRange(*id_range(request.since, request.until), oldest_first=True)
    found = await count_hidden_values(session, selection, span, _MOST_CHECKED, is_all_withheld=is_unreadable)
    sentences = [_BLIND_TO_MASKS]
    if found.oldest_id and found.newest_id:
        since, until = created_at(found.oldest_id), created_at(found.newest_id) + timedelta(milliseconds=1)
        sentences.append(
            f"Up to {found.jobs:,} {'job' if found.jobs == 1 else 'jobs'} may still store such values. To be sure that "
            f"they go, erase by status or by time: they were accepted from {_shown(since)} until {_shown(until)}."
        )
    if found.checked == _MOST_CHECKED:
        sentences.append(f"Jobs after the oldest {_MOST_CHECKED:,} were not counted, and may still store such values.")
    return " ".join(sentences)


def _shown(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
