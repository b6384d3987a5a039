"""Counts and starts a bulk operation. A dry run takes the same steps and is rolled back, so its count cannot differ."""

from __future__ import annotations

import json
from typing import NamedTuple

from ingest.api.endpoint import Audited
from ingest.api.results import Done
from shared.bounds import MOST_COUNTED
from shared.bulk.effects import Effect
from shared.bulk.slices import Slice, do_slice, find_slice
from shared.jobs.search import SEARCH_S
from shared.model.bulk import BulkCall, BulkRequest, BulkResult, OperationPage
from shared.model.secrecy import HIDDEN
from shared.store.bulk import operations
from shared.store.bulk.operations import StoredOperation
from shared.store.database import Session
from shared.store.security.audit import AuditEvent

_AT_LEAST = "At least this many. The operation counts the others as it goes."
_AT_MOST = "At most this many. Whether each is wanted, and can be sent, is decided when its turn comes."
_REPEATED = "This call repeats an earlier one, so nothing new was started."
_UNDER_WAY = "The same call is still under way. Wait for its deliveries, or stop its operation."


class BulkStart(NamedTuple):
    """A bulk call, and the entry that it gets in the audit log unless it is a dry run."""

    call: Audited
    given: BulkCall
    event: AuditEvent
    caveat: str | None = None
    """Added to the reason in every answer."""

    def nothing(self, reason: str, operation_id: str | None = None) -> Done:
        dry_run = self.given.dry_run
        return self._done(BulkResult(count=0, operation_id=operation_id, dry_run=dry_run, is_exact=True, reason=reason))

    async def run(self, request: BulkRequest, *, if_none: str) -> Done:
        """`if_none` is the reason to give if the selection has no job to act on."""
        session, services, dry_run = self.call.db, self.call.services, self.given.dry_run
        new = StoredOperation.of(request, None if dry_run else self.call.idempotency_key)
        if repeated := await self._as_repeat(new):
            return repeated
        first = await find_slice(session, services.sandbox, new)
        later, is_all = await _count_later(first)
        if dry_run and request.verb == "erase":  # It takes every job that it finds, so nothing has to be locked.
            operation, effect = new, Effect(len(first.found.ids))
        else:
            operation, effect = await do_slice(session, services.sandbox, first)
        unfinished = sum(id_ >= effect.unfinished_id for id_ in first.found.ids) if effect.unfinished_id else 0
        count = min(effect.jobs + unfinished, len(first.found.ids)) + later
        if not count and is_all:
            return self.nothing(effect.note or if_none)
        is_sure = not (later or unfinished) or await _acts_on_each(session, request)
        if not dry_run:
            await operations.save_operation(session, operation._replace(total=count if is_all else None))
        result = BulkResult(
            count=count,
            operation_id=None if dry_run else new.id,
            dry_run=dry_run,
            is_exact=is_all and is_sure,
            reason=_AT_MOST if is_all and not is_sure else effect.note if is_all else _AT_LEAST,
        )
        return self._done(result)._replace(
            after_commit=lambda: services.replica.publisher.publish_soon(effect.messages)
        )

    async def _as_repeat(self, new: StoredOperation) -> Done | None:
        """A repeat with the same idempotency key gets the first call's count, since it may not have had that answer."""
        if not (id_ := await operations.find_earlier_operation(self.call.db, new)):
            return None
        (earlier,) = await operations.list_operations(self.call.db, OperationPage(), id_)
        if not new.idempotency_key or new.idempotency_key != earlier.idempotency_key:
            return self.nothing(_UNDER_WAY, None if self.given.dry_run else id_)
        count, is_exact = earlier.total or earlier.done, earlier.status == "completed"
        result = BulkResult(count=count, operation_id=id_, dry_run=False, is_exact=is_exact, reason=_REPEATED)
        return self._done(result)._replace(events=[])

    def _done(self, result: BulkResult) -> Done:
        details = self.given.model_dump(mode="json", exclude_defaults=True)
        # These two may name the person whose jobs are being erased.
        details |= dict.fromkeys(details.keys() & {"q", "deliveryId"}, HIDDEN)
        details |= result.model_dump(include={"count", "is_exact", "operation_id"})
        if self.caveat:
            result = result.model_copy(update={"reason": " ".join(filter(None, [result.reason, self.caveat]))})
        return Done(result, [] if self.given.dry_run else [self.event._replace(details=json.dumps(details))])


async def _count_later(first: Slice) -> tuple[int, bool]:
    """Returns the count of the jobs after the first slice, and whether that is all."""
    if not first.found.rest:
        return 0, True
    newest_first = first.found.rest._replace(oldest_first=False)
    return await first.search.count(newest_first, MOST_COUNTED, within_s=SEARCH_S * 3 / 4)


async def _acts_on_each(session: Session, request: BulkRequest) -> bool:
    may_list_open_jobs = request.deliveries in ("all", "byStatus") and not request.selection.status
    return not request.sends_again or not (
        request.reprocess or may_list_open_jobs or await operations.may_leave_jobs_out(session, request)
    )
