"""Counts and starts a bulk operation. A dry run takes the same steps and undoes them, so its count cannot differ."""

from __future__ import annotations

from ingest.api.operation import Call
from shared.bounds import MOST_COUNTED
from shared.bulk.effects import TRANSACTION_TIMEOUT_S
from shared.bulk.slices import Slice, do_slice
from shared.jobs.search import SEARCH_S
from shared.model.bulk import BulkRequest, BulkResult, OperationPage
from shared.store import operations
from shared.store.database import Session
from shared.store.operations import StoredOperation

_AT_LEAST = "At least this many. The operation counts the others as it goes."
_AT_MOST = "At most this many. Whether each is wanted, and can be sent, is decided when its turn comes."
_REPEATED = "This call repeats an earlier one, so nothing new was started."
_UNDER_WAY = "The same call is still under way. Wait for its deliveries, or stop its operation."


def nothing(reason: str, *, dry_run: bool) -> BulkResult:
    return BulkResult(count=0, operation_id=None, dry_run=dry_run, is_exact=True, reason=reason)


async def start(call: Call, request: BulkRequest, *, dry_run: bool, if_none: str) -> BulkResult:
    """`if_none` is the reason to give if the selection has no job to act on."""
    new = StoredOperation.of(request, None if dry_run else call.idempotency_key)
    async with call.services.database.transaction(TRANSACTION_TIMEOUT_S, undo=dry_run) as session:
        if repeated := await _earlier_result(session, new, dry_run=dry_run):
            return repeated
        first = await do_slice(session, call.services.sandbox, new)
        count, is_all, is_sure = await _count(session, first)
        if not count and is_all:
            return nothing(first.effect.note or if_none, dry_run=dry_run)
        if not dry_run:
            await operations.save_operation(session, first.operation._replace(total=count if is_all else None))
    if not dry_run:
        call.services.replica.publisher.publish_soon(first.effect.messages)
    return BulkResult(
        count=count,
        operation_id=None if dry_run else new.id,
        dry_run=dry_run,
        is_exact=is_all and is_sure,
        reason=_AT_MOST if is_all and not is_sure else first.effect.note if is_all else _AT_LEAST,
    )


async def _earlier_result(session: Session, new: StoredOperation, *, dry_run: bool) -> BulkResult | None:
    """A repeat with the same idempotency key gets the first call's count, since it may not have had that answer."""
    if not (id_ := await operations.find_earlier_operation(session, new)):
        return None
    (earlier,) = await operations.list_operations(session, OperationPage(), id_)
    if dry_run or not new.idempotency_key or new.idempotency_key != earlier.idempotency_key:
        return nothing(_UNDER_WAY, dry_run=dry_run).model_copy(update={"operation_id": None if dry_run else id_})
    count, is_exact = earlier.total or earlier.done, earlier.status == "completed"
    return BulkResult(count=count, operation_id=id_, dry_run=False, is_exact=is_exact, reason=_REPEATED)


async def _count(session: Session, first: Slice) -> tuple[int, bool, bool]:
    """Returns the count, whether it covers all jobs, and whether each of them is sure to be acted on."""
    operation, request = first.operation, first.operation.wanted
    if operation.status == "completed":
        return operation.done, True, True
    newest_first = operation.rest._replace(oldest_first=False)
    rest, is_all = await first.search.count(newest_first, MOST_COUNTED, within_s=SEARCH_S * 3 / 4)
    may_list_open_jobs = request.deliveries in ("all", "byStatus") and not request.selection.status
    is_unsure = request.sends_again and (
        request.reprocess or may_list_open_jobs or await operations.may_leave_jobs_out(session, request)
    )
    return operation.done + rest, is_all, not is_unsure
