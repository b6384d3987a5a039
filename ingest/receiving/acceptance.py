"""Commits jobs, and then tells the splitters."""

from __future__ import annotations

import asyncio

import structlog
from prometheus_client import Counter

from ingest.bodies import SMALL_BYTES
from shared.broker.messages import to_splitters
from shared.runtime.batches import Batcher
from shared.runtime.replica import Replica
from shared.runtime.traffic import ACCEPTED
from shared.store.database import BATCH_TIMEOUT_S, SLOWEST_BYTES_PER_S
from shared.store.jobs import NewJob, accept_jobs

log = structlog.get_logger()

_ACCEPTED = Counter("fanpost_webhooks_accepted", "Webhooks that became jobs.")
_REPEATED = Counter("fanpost_webhooks_repeated", "Webhooks that repeated an earlier one.")


class Acceptance:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._small = Batcher(self._commit, size=256, pause_s=0.004)
        self._large = Batcher(self._commit, size=1)

    def accept(self, job: NewJob) -> asyncio.Future[str | None]:
        """The id of the job that stands for this webhook, or None if its pipeline has changed."""
        return (self._small if len(job.body) <= SMALL_BYTES else self._large).submit(job)

    async def _commit(self, jobs: list[NewJob]) -> list[str | None]:
        timeout_s = BATCH_TIMEOUT_S + sum(len(job.body) for job in jobs) / SLOWEST_BYTES_PER_S
        async with self._replica.batches.session(timeout_s) as session:
            accepted = await accept_jobs(session, jobs)
        new_ids = accepted.new_ids
        self._replica.publisher.publish_soon(to_splitters(new_ids, accepted.queued_at))
        self._replica.traffic[ACCEPTED] += len(new_ids)
        _ACCEPTED.inc(len(new_ids))
        _REPEATED.inc(len(accepted.first_ids) - len(new_ids))
        first_ids = [accepted.first_ids.get(job.id) for job in jobs]
        for job, first_id in zip(jobs, first_ids, strict=True):
            if first_id:
                event = "webhook accepted" if first_id == job.id else "webhook repeated"
                log.info(event, job_id=first_id, pipeline_id=job.pipeline_id, size_bytes=len(job.body))
        return first_ids
