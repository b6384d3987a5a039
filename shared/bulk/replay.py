"""Decides what a replay or a backfill sends of some jobs, and opens those deliveries."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from operator import attrgetter

from shared.actions.plan import Plan, Route
from shared.actions.process import plain_cause
from shared.actions.routing import NO_ORDER_KEY, MatchedSubscriber
from shared.actions.sandbox import Sandbox
from shared.broker.messages import to_splitters
from shared.bulk.effects import TRANSACTION_TIMEOUT_S, Effect
from shared.model.bulk import BulkRequest
from shared.store import replays
from shared.store.database import Session
from shared.store.payloads import StoredBodies, list_stored_bodies
from shared.store.pipelines import get_pipelines
from shared.store.replays import Reopenable, ReplayedDelivery
from shared.store.subscribers import get_subscribers

DISABLED = "The subscriber is disabled. Enable it first."
_EXCLUDED = "The subscriber's `when` excludes it. To send it all the same, set ignoreWhen."
_STILL_OPEN = "A job that has a waiting delivery cannot be reprocessed. Cancel that delivery first, or let it end."
_BYTES_PER_SLICE = 32 * 2**20
_REPROCESSING_S = 1
"""This and the size of the bodies that are read keep a slice's transaction within its time limit."""


async def replay_jobs(
    session: Session, sandbox: Sandbox, job_ids: Sequence[str], request: BulkRequest, operation_id: str | None = None
) -> Effect:
    """To be called in a transaction."""
    await replays.allow_slow_work(session, TRANSACTION_TIMEOUT_S)
    job_ids = await replays.lock_jobs(session, job_ids)
    choice = _Choice(session, sandbox, request)
    await choice.make(await replays.find_reopenable_deliveries(session, job_ids, request))
    seen_ids = [id_ for id_ in job_ids if not choice.unfinished_id or id_ < choice.unfinished_id]
    rerun_ids = await replays.find_stopped_jobs(session, seen_ids, request.rerun_statuses)
    # Each statement draws its places in line, so the two kinds of work are opened in the order of their jobs.
    for are_reruns, ids in groupby(sorted([*rerun_ids, *choice.deliveries]), set(rerun_ids).__contains__):
        if are_reruns:
            await replays.rerun_stopped_jobs(session, list(ids), request)
        else:
            opened = [each for id_ in ids for each in choice.deliveries[id_]]
            await replays.reopen_deliveries(session, opened, operation_id)
    return Effect(len(choice.deliveries) + len(rerun_ids), choice.note, choice.unfinished_id, to_splitters(rerun_ids))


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
        plan = await self._plan() if self._request.reprocess else None
        ends_at = time.monotonic() + _REPROCESSING_S
        for index, (job_id, routes) in enumerate(jobs.items()):
            if job_id == self.unfinished_id or (plan and index and time.monotonic() > ends_at):
                self.unfinished_id = job_id
                return
            if plan:
                recipients = await self._reprocess(replace(plan, routes=tuple(routes)), bodies[job_id])
            else:
                recipients = await self._recipients(routes, bodies.get(job_id))
            if recipients is not None and len(recipients) < len(routes):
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
                routes[id_] = route._replace(when=None) if ignore_when else route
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

    async def _recipients(self, routes: list[Route], stored: StoredBodies | None) -> Sequence[MatchedSubscriber]:
        recipients = [
            MatchedSubscriber(route.subscriber_id, NO_ORDER_KEY if route.ordered else None)
            for route in routes
            if not _needs_job(route)
        ]
        if stored:
            deciding = list(filter(_needs_job, routes))
            recipients += await self._sandbox.route(stored.pipeline_id, deciding, stored.webhook, stored.result)
        return recipients

    async def _plan(self) -> Plan:
        pipeline_id = self._request.selection.pipeline_id or ""
        return (await get_pipelines(self._session, [pipeline_id], subscribers=False))[pipeline_id].plan()

    async def _reprocess(self, plan: Plan, stored: StoredBodies) -> Sequence[MatchedSubscriber] | None:
        """Returns None if the actions stop the job, which then stays as it was."""
        async with self._sandbox.slot(stored.pipeline_id, stored.size_bytes):
            outcome = await self._sandbox.process(replace(plan, must_mask=stored.withheld), stored.webhook)
        if outcome.stop:
            self.note = f"{plain_cause(plan, outcome.stop)} Such a job stays as it was, and is not sent."
            return None
        if outcome.recipients:
            await replays.replace_result(self._session, stored, plan, outcome)
        return outcome.recipients


def _needs_job(route: Route) -> bool:
    return bool(route.when or route.order_key or route.error)
