"""Ends the attempts of pulled deliveries: by their client's word, or because their leases have run out."""

from __future__ import annotations

import random
from collections.abc import Awaitable, Callable, Collection
from functools import partial

from shared.broker.messages import to_pullers
from shared.concurrency.clock import Clock
from shared.concurrency.versioned_cache import VersionedCache
from shared.delivery.policy.attempts import AttemptResult
from shared.delivery.policy.retries import next_state
from shared.delivery.records import attempt_record
from shared.delivery.reporting import report_attempts
from shared.delivery.retry_messages import in_groups, retry_message
from shared.delivery.spans import trace_attempt
from shared.delivery.targets import Target
from shared.model.echoes import MAX_RESPONSE_BYTES
from shared.model.pull import CLIENT_FAILED
from shared.model.urls import PULL
from shared.runtime.replica import Replica
from shared.store.database import Session
from shared.store.delivering import deliveries, leases
from shared.store.delivering.deliveries import AttemptRecord, DeliveryRef
from shared.store.delivering.leases import LeasedDelivery
from shared.store.history.payloads import get_traceparents

_EXPIRED_AT_ONCE = 1000


class Leases:
    def __init__(self, replica: Replica, targets: VersionedCache[Target], clock: Clock) -> None:
        self._replica, self._targets, self._clock = replica, targets, clock

    async def acknowledge(self, refs: Collection[DeliveryRef], error: str | None) -> list[AttemptRecord]:
        """An attempt that has ended is passed over. The error may quote the body, so it is kept as an answer."""
        answer = error.encode(errors="backslashreplace")[:MAX_RESPONSE_BYTES] if error else None
        return await self._end(
            partial(leases.lock_leases, refs=refs), lambda _: None if error is None else CLIENT_FAILED, answer
        )

    async def expire(self) -> None:
        lock = partial(leases.lock_expired_leases, limit=_EXPIRED_AT_ONCE)
        while len(await self._end(lock, _ran_out)) == _EXPIRED_AT_ONCE:
            continue

    async def _end(
        self,
        lock: Callable[[Session], Awaitable[list[LeasedDelivery]]],
        error_of: Callable[[LeasedDelivery], str | None],
        answer: bytes | None = None,
    ) -> list[AttemptRecord]:
        async with self._replica.hot_pool.transaction() as session:
            if not (found := await lock(session)):
                return []
            targets = await self._targets.get({each.subscriber_id: each.subscriber_version for each in found})
            # A deleted subscriber has no target, and its deliveries are being cancelled.
            records = [
                _record(each, targets[each.subscriber_id], error_of(each), answer)
                for each in found
                if each.subscriber_id in targets
            ]
            retries = in_groups([each for each in records if each.next_state == "retrying"])
            records = [each for each in records if each.next_state != "retrying"]
            records += [each for group in retries for each in group]
            await deliveries.record_attempts(session, records)
            if tracer := self._replica.tracer:
                traceparents = await get_traceparents(session, {each.job_id for each in records})
        if tracer:
            for each in records:
                trace_attempt(tracer, traceparents.get(each.job_id), targets[each.subscriber_id], each)
        messages = [retry_message(group, self._clock.time()) for group in retries]
        # The next in line, or the next under a limit, may now be pulled.
        freed_ids = [id_ for id_, each in targets.items() if each.settings.ordered or each.settings.max_concurrency]
        self._replica.publisher.publish_soon([*messages, *to_pullers(freed_ids)])
        report_attempts(records, self._replica.traffic, self._replica.outcomes)
        return records


def _ran_out(delivery: LeasedDelivery) -> str:
    return f"The lease ran out: no ack within {delivery.lasted_s:g} s"


def _record(delivery: LeasedDelivery, target: Target, error: str | None, answer: bytes | None) -> AttemptRecord:
    """A failure never makes the subscriber `down`, since a client that is away pulls nothing and spends no attempts."""
    result = AttemptResult(
        "rejected" if error else "delivered",
        delivery.began_at,
        round(delivery.lasted_s * 1000),
        error,
        response=answer and target.echoes.blank(answer),
    )
    following = next_state(result, target.retry_schedule, delivery.failures, "released", jitter=random.uniform(-1, 1))
    ref = DeliveryRef(delivery.job_id, delivery.subscriber_id, delivery.state_version)
    return attempt_record(ref, delivery, target, result, following)._replace(url=PULL)  # It may have a URL by now.
