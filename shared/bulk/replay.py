"""Decides what a replay or a backfill sends of some jobs, and opens those deliveries."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from operator import attrgetter

from shared.actions.endings import plain_cause
from shared.actions.mask import MASKED
from shared.actions.plan import Plan
from shared.actions.process import Outcome
from shared.actions.route import Route
from shared.actions.routing import NO_ORDER_KEY, UNKNOWN_ORDER_KEY, MatchedSubscriber
from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.body.reading import Body
from shared.body.values import dump, parse
from shared.broker.messages import to_splitters
from shared.bulk.effects import Effect
from shared.jobs.visibility import Masking, visible_part
from shared.model.bulk import BulkRequest
from shared.store.bulk import replays
from shared.store.bulk.replays import Reopenable, ReplayedDelivery
from shared.store.configuration.pipelines import StoredPipeline, get_pipelines
from shared.store.configuration.subscribers import get_subscribers
from shared.store.database import Session
from shared.store.deleting import body_retention
from shared.store.history.payloads import StoredBodies, list_stored_bodies
from shared.store.receiving.pending_jobs import PayloadChange

DISABLED = "The subscriber is disabled. Enable it first."
_EXCLUDED = "The subscriber's `eventTypes` or its `when` excludes it. To send it all the same, set ignoreWhen."
_UNDECIDED = (
    "A subscriber's `when` ran out of time or memory on a job, which is therefore not sent to it. "
    "Try again, or set ignoreWhen."
)
_STILL_OPEN = "A job that has a waiting delivery cannot be reprocessed. Cancel that delivery first, or let it end."
_WITHHELD = "A job cannot be reprocessed if that could reveal what a mask hides. It can be replayed as it is."
_DROPPED = "A job whose bodies were dropped under the pipeline's bodyRetentionDays cannot be sent again."
_BYTES_PER_SLICE = 32 * 2**20
_REPROCESSING_S = 1
"""This and the size of the bodies that are read keep a slice's transaction within its time limit."""


async def replay_jobs(
    session: Session, sandbox: Sandbox, job_ids: Sequence[str], request: BulkRequest, operation_id: str | None = None
) -> Effect:
    """To be called in a transaction that allows slow work."""
    job_ids = await replays.lock_jobs(session, job_ids)
    dropped_ids = await body_retention.find_jobs_without_bodies(session, job_ids)
    job_ids = [id_ for id_ in job_ids if id_ not in dropped_ids]
    choice = _Choice(session, sandbox, request)
    await choice.make(await replays.find_reopenable_deliveries(session, job_ids, request))
    seen_ids = [id_ for id_ in job_ids if not choice.unfinished_id or id_ < choice.unfinished_id]
    rerun_ids = await replays.find_stopped_jobs(session, seen_ids, request.rerun_statuses)
    # Each statement draws its places in line, so the two kinds of work are opened in the order of their jobs.
    for are_reruns, ids in groupby(sorted([*rerun_ids, *choice.deliveries]), set(rerun_ids).__contains__):
        if are_reruns:
            await replays.rerun_stopped_jobs(session, list(ids), request, operation_id)
        else:
            opened = [each for id_ in ids for each in choice.deliveries[id_]]
            await replays.reopen_deliveries(session, opened, operation_id, reprocess=request.reprocess)
    await body_retention.check_again(session, opened_ids := [*rerun_ids, *choice.deliveries])
    note = _DROPPED if dropped_ids else choice.note
    return Effect(len(opened_ids), note, choice.unfinished_id, to_splitters(rerun_ids))


@dataclass
class _Choice:
    """Which of the deliveries that could be opened are wanted."""

    _session: Session
    _sandbox: Sandbox
    _request: BulkRequest
    deliveries: dict[str, list[ReplayedDelivery]] = field(default_factory=dict)
    note: str | None = None
    unfinished_id: str | None = None

    async def make(self, found: list[Reopenable]) -> None:
        jobs = await self._routes_by_job(found)
        sizes = {each.job_id: each.size_bytes for each in found}
        bodies = await self._read({id_: sizes[id_] for id_, routes in jobs.items() if self._needs_bodies(routes)})
        pipeline = await self._pipeline(bodies.values())
        plan = pipeline.plan() if pipeline and self._request.reprocess else None
        if pipeline and (type_path := pipeline.settings.batch_type_path):
            jobs = {id_: [each.for_batches(type_path) for each in routes] for id_, routes in jobs.items()}
        ends_at = time.monotonic() + _REPROCESSING_S
        for index, (job_id, routes) in enumerate(jobs.items()):
            if job_id == self.unfinished_id or (plan and index and time.monotonic() > ends_at):
                self.unfinished_id = job_id
                return
            if pipeline and plan:
                recipients = await self._reprocess(pipeline, replace(plan, routes=tuple(routes)), bodies[job_id])
            else:
                recipients = await self._recipients(pipeline, routes, bodies.get(job_id))
            if recipients is not None and len(recipients) < len(routes) and self.note != _UNDECIDED:
                self.note = _EXCLUDED
            if recipients:
                self.deliveries[job_id] = [
                    ReplayedDelivery(job_id, each.subscriber_id, each.elements, each.order_key) for each in recipients
                ]

    async def _routes_by_job(self, found: list[Reopenable]) -> dict[str, list[Route]]:
        """Reads the settings of only those subscribers that have a condition or an order."""
        ignore_when, enabled = self._request.ignore_when, [each for each in found if not each.disabled]
        sendable = [each for each in enabled if not (self._request.reprocess and each.is_job_open)]
        self.note = _STILL_OPEN if len(sendable) < len(enabled) else DISABLED if len(enabled) < len(found) else None
        routes = {each.subscriber_id: Route(each.subscriber_id) for each in sendable}
        if ids := {each.subscriber_id for each in sendable if each.ordered or (each.has_when and not ignore_when)}:
            for id_, subscriber in (await get_subscribers(self._session, ids)).items():
                route = Route.of(id_, subscriber.settings, subscriber.error)
                routes[id_] = route.without_conditions() if ignore_when else route
        by_job = groupby(sendable, attrgetter("job_id"))
        return {job_id: [routes[each.subscriber_id] for each in group] for job_id, group in by_job}

    def _needs_bodies(self, routes: list[Route]) -> bool:
        return self._request.reprocess or any(map(_needs_job, routes))

    async def _read(self, sizes: dict[str, int]) -> dict[str, StoredBodies]:
        """Reads the first jobs' bodies, and leaves the others to the next slice."""
        totals_before = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        job_ids = [id_ for id_, total in totals_before.items() if total <= _BYTES_PER_SLICE]
        self.unfinished_id = next(iter(list(sizes)[len(job_ids) :]), None)
        stored = await list_stored_bodies(self._session, job_ids, 0) if job_ids else []
        return {each.job_id: each for each in stored}

    async def _pipeline(self, bodies: Iterable[StoredBodies]) -> StoredPipeline | None:
        """A slice's jobs all belong to one pipeline. It is read only if some bodies were."""
        ids = {each.pipeline_id for each in bodies}
        return (await get_pipelines(self._session, ids, subscribers=False)).popitem()[1] if ids else None

    async def _recipients(
        self, pipeline: StoredPipeline | None, routes: list[Route], stored: StoredBodies | None
    ) -> Sequence[MatchedSubscriber]:
        """A `when` sees the job with its late masks, or a count would tell whether a guess at a value was right."""
        recipients = [
            MatchedSubscriber(route.subscriber_id, NO_ORDER_KEY if route.ordered else None)
            for route in routes
            if not _needs_job(route)
        ]
        if pipeline and stored:
            deciding = list(filter(_needs_job, routes))
            if any(route.has_conditions for route in deciding):
                stored = await self._with_late_masks(pipeline, stored)
            try:
                recipients += await self._sandbox.route(
                    pipeline.id, deciding, stored.webhook, stored.result, is_withheld=stored.withheld
                )
            except WorkerFailed:
                self.note = _UNDECIDED
                recipients += [
                    MatchedSubscriber(route.subscriber_id, UNKNOWN_ORDER_KEY)
                    for route in deciding
                    if not route.has_conditions
                ]
        return recipients

    async def _reprocess(
        self, pipeline: StoredPipeline, plan: Plan, stored: StoredBodies
    ) -> Sequence[MatchedSubscriber] | None:
        """Returns None if the job stays as it was, because the actions stop it or their result may not go out."""
        masked = await self._with_late_masks(pipeline, stored)
        if masked.withheld and masked is not stored:
            self.note = _WITHHELD
            return None
        async with self._sandbox.slot(pipeline.id, stored.size_bytes):
            outcome = await self._sandbox.process(replace(plan, must_mask=stored.withheld), masked.webhook)
        if outcome.stop:
            self.note = f"{plain_cause(plan, outcome.stop)} Such a job stays as it was, and is not sent."
            return None
        remade = _remade(masked, plan, outcome)
        if not (await visible_part(self._sandbox, _masking(pipeline, remade))).result:
            self.note = _WITHHELD
            return None
        if outcome.recipients:
            await replays.replace_bodies(self._session, remade)
        return outcome.recipients

    async def _with_late_masks(self, pipeline: StoredPipeline, stored: StoredBodies) -> StoredBodies:
        """Returns the same object if there are none. A payload that they withhold is left empty."""
        if not (masking := _masking(pipeline, stored)).masks:
            return stored
        visible = await visible_part(self._sandbox, masking)
        masked = stored.with_bodies(visible.payload or Body(b"", None), visible.result)
        return masked._replace(context=dump(visible.context), withheld=not visible.payload)


def _masking(pipeline: StoredPipeline, stored: StoredBodies) -> Masking:
    masks = pipeline.history.late_masks(stored.pipeline_version, stored.split_version)
    event_type = parse(stored.context)["eventType"] if masks else None
    return Masking(stored, masks, event_type=MASKED if event_type and stored.hides_event_type else event_type)


def _remade(stored: StoredBodies, plan: Plan, outcome: Outcome) -> StoredBodies:
    change = PayloadChange.of(stored.job_id, stored.withheld, stored.pipeline_version, plan, outcome)
    remade = stored.with_bodies(outcome.payload or stored.webhook.body, outcome.result)
    return remade._replace(withheld=change.withheld, split_version=change.split_version)


def _needs_job(route: Route) -> bool:
    return bool(route.has_conditions or route.order_key or route.error)
