"""Commits jobs in batches, and then tells the splitters."""

from __future__ import annotations

import asyncio

import structlog
from prometheus_client import Counter

from ingest.bodies import SMALL_BYTES
from ingest.receiving.held_requests import HeldRequests, HoldingBatcher, Wait
from shared.broker.messages import to_splitters
from shared.runtime.pipeline_labels import BY_PIPELINE
from shared.runtime.replica import Replica
from shared.runtime.traffic import ACCEPTED
from shared.store.database import DatabaseUnavailable
from shared.store.receiving.pending_jobs import Accepted, NewJob, accept_jobs
from shared.store.receiving.unconfirmed_jobs import accept_jobs_unless_stored

log = structlog.get_logger()

_ACCEPTED = Counter("fanpost_webhooks_accepted", "Webhooks that became jobs.")
_REPEATED = Counter("fanpost_webhooks_repeated", "Webhooks that repeated an earlier one.")
_ACCEPTED_BY_PIPELINE = BY_PIPELINE.add("fanpost_pipeline_webhooks_accepted", "Webhooks that became jobs.")


class Acceptance:
    def __init__(self, replica: Replica, held: HeldRequests) -> None:
        self._replica = replica
        self._small = HoldingBatcher(held, self._commit, size=256)
        self._large = HoldingBatcher(held, self._commit, size=1)

    def accept(self, wait: Wait, job: NewJob) -> asyncio.Future[str | None]:
        """Returns the job's id, or the original's if it is a repeat, or None if its pipeline has changed."""
        return (self._small if len(job.body) <= SMALL_BYTES else self._large).submit((wait, job))

    async def _store(self, offers: list[tuple[Wait, NewJob]], jobs: list[NewJob]) -> Accepted:
        store = accept_jobs_unless_stored if any(wait.unconfirmed_job_id for wait, _ in offers) else accept_jobs
        try:
            return await store(self._replica.hot_pool, jobs)
        except DatabaseUnavailable:
            for wait, job in offers:
                wait.unconfirmed_job_id = job.id
            raise

    async def _commit(self, offers: list[tuple[Wait, NewJob]]) -> list[str | None]:
        jobs = [job for _, job in offers]
        accepted = await self._store(offers, jobs)
        new_ids = accepted.new_ids
        pipeline_ids = {job.id: job.pipeline_id for job in jobs}
        self._replica.publisher.publish_soon(to_splitters(new_ids, [pipeline_ids[id_] for id_ in new_ids]))
        self._replica.traffic[ACCEPTED] += len(new_ids)
        _ACCEPTED.inc(len(new_ids))
        _ACCEPTED_BY_PIPELINE.counts.update([(pipeline_ids[id_],) for id_ in new_ids])
        _REPEATED.inc(len(accepted.original_ids) - len(new_ids))
        original_ids = [accepted.original_ids.get(job.id) for job in jobs]
        for job, original_id in zip(jobs, original_ids, strict=True):
            if original_id:
                event = "webhook accepted" if original_id == job.id else "webhook repeated"
                log.info(event, job_id=original_id, pipeline_id=job.pipeline_id, size_bytes=len(job.body))
        return original_ids
