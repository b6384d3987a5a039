"""The deliveries that this replica has claimed. A claim is committed before a request is sent or a message acked."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

import structlog
from msgspec import Struct

from shared.concurrency.versioned_cache import VersionedCache
from shared.delivery.bodies import NotSendable, OutgoingBody
from shared.delivery.body_cache import SMALL_BYTES, BodyCache
from shared.delivery.policy.attempts import AttemptKind
from shared.delivery.targets import Target, load_targets
from shared.store.configuration.subscribers import get_subscriber_versions
from shared.store.database import Database, Executor
from shared.store.delivering import deliveries
from shared.store.delivering.deliveries import ClaimRow, DeliveryRef
from shared.store.delivering.recovery import MOST_RESCUES

log = structlog.get_logger()


class Claim(Struct):
    ref: DeliveryRef
    target: Target
    body: OutgoingBody
    attempts: int = 0
    is_tried: bool = False
    """Whether it has had an attempt since it was opened. A replay opens a delivery anew."""
    failures: int = 0
    rescues: int = 0
    elements: bytes | None = None
    is_replayed: bool = False
    claimed_at: float = 0
    """A time before its claim was committed, on the monotonic clock."""
    kind: AttemptKind = "direct"
    not_before: float = 0
    """Its start time under a rate limit, on the monotonic clock."""
    waiting_since: float = 0

    def loading(self, bodies: BodyCache) -> AbstractAsyncContextManager[OutgoingBody] | None:
        """Returns what loads the body to send, or None if `body` can go as it is. Raises NotSendable."""
        target, body = self.target, self.body
        if target.error:
            raise NotSendable(target.error)
        if self.rescues >= MOST_RESCUES:
            raise NotSendable(f"a notifier died {MOST_RESCUES} times while it was sending this")
        masks = target.history.late_masks(body.pipeline_version, body.split_version)
        # Before a replay, the input of the subscriber's actions may have been made anew.
        if masks or self.elements or (body.run and (body.run.late_masks or self.is_replayed)):
            return bodies.for_delivery(body, masks, self.elements)
        return bodies.with_data(body) if body.data is None else None


class Claims:
    def __init__(self, database: Database, replica_id: str | None, bodies: BodyCache) -> None:
        """Without a replica, each claim is made under a lease, for a subscriber that pulls."""
        self._database, self._replica_id, self._bodies = database, replica_id, bodies
        self.targets = VersionedCache(partial(load_targets, database.retrying()))
        self.latest_versions: dict[str, int] = {}
        """Of the subscribers that had claims at the last `check_settings`."""
        self._in_memory: set[DeliveryRef] = set()
        self._missing_at_last_check: set[DeliveryRef] = set()

    async def claim(
        self,
        db: Executor,
        refs: Sequence[DeliveryRef],
        *,
        are_released: bool,
        overflowing_ids: Collection[str] = (),
        lease_s: float | None = None,
    ) -> list[ClaimRow]:
        """A released delivery always brings its body, since a replay may have made that anew."""
        job_ids = {ref.job_id for ref in refs}
        return await deliveries.claim_deliveries(
            db,
            refs,
            self._replica_id,
            lease_s=lease_s,
            are_released=are_released,
            overflowing_ids=overflowing_ids,
            bodies_of=job_ids if are_released else self._bodies.lacking(job_ids),
            most_body_bytes=SMALL_BYTES,
        )

    async def prepare(self, rows: Sequence[ClaimRow], claimed_at: float = 0) -> list[Claim]:
        """Loads the target and the body of each delivery whose claim has been committed."""
        claimed = {DeliveryRef(row.job_id, row.subscriber_id, row.state_version): row for row in rows if row.is_claimed}
        if not claimed:
            return []
        self._in_memory.update(claimed)
        try:
            bodies = await self._bodies.load(
                {ref.job_id for ref in claimed}, [row.outgoing for row in rows if row.body]
            )
            targets = await self.targets.get({row.subscriber_id: row.subscriber_version for row in claimed.values()})
            # The subscriber may have been deleted meanwhile, or the job erased.
            gone = {ref for ref in claimed if ref.subscriber_id not in targets or ref.job_id not in bodies}
            own_bodies = {}
            if any(target.own_history for target in targets.values()):
                histories = {
                    ref: each for ref in claimed.keys() - gone if (each := targets[ref.subscriber_id].own_history)
                }
                own_bodies = await self._bodies.for_subscribers(bodies, histories)
                gone |= histories.keys() - own_bodies.keys()
            self.forget(gone)
            # It may also have begun to pull, or ceased to.
            if others := {id_ for id_, target in targets.items() if target.settings.pull == bool(self._replica_id)}:
                await self.hold(misplaced := [ref for ref in claimed if ref.subscriber_id in others])
                gone.update(misplaced)
            return [
                Claim(
                    ref,
                    targets[ref.subscriber_id],
                    own_bodies.get(ref) or bodies[ref.job_id],
                    row.attempts,
                    row.is_tried,
                    row.failures,
                    row.rescues,
                    row.elements,
                    row.is_replayed,
                    claimed_at,
                )
                for ref, row in claimed.items()
                if ref not in gone
            ]
        except BaseException:
            self.forget(claimed)
            raise

    def forget(self, refs: Iterable[DeliveryRef]) -> None:
        """A claim that is forgotten while its row is still this replica's is later held as an orphan."""
        self._in_memory.difference_update(refs)

    async def hold(self, refs: Sequence[DeliveryRef]) -> None:
        await deliveries.hold_deliveries(self._database.retrying(), refs)
        self.forget(refs)

    async def check_settings(self) -> None:
        """A claim may wait for a slot, for memory or for the sandbox. It must not then go out without a new mask."""
        ids = list({ref.subscriber_id for ref in self._in_memory})
        self.latest_versions = await get_subscriber_versions(self._database, ids) if ids else {}

    async def hold_orphans(self) -> None:
        """Holds the claims that two checks in a row find in the database, and not in memory.

        If a connection drops after a claim's commit, the replica owns a row that it does not know of.
        """
        assert self._replica_id
        missing = set(await deliveries.list_claims(self._database, self._replica_id)) - self._in_memory
        orphans, self._missing_at_last_check = missing & self._missing_at_last_check, missing
        if orphans:
            log.warning("holding orphaned claims", count=len(orphans))
            await self.hold(list(orphans))
