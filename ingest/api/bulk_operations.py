"""/operations"""

from __future__ import annotations

from ingest.api.operation import Call, Listing, Operations
from ingest.errors import not_found
from shared.bulk.effects import TRANSACTION_TIMEOUT_S
from shared.bulk.slices import do_slice
from shared.ids import created_at
from shared.model.bulk import BulkOperation, BulkRequest, OperationPage
from shared.model.filters import Selection
from shared.store import operations as store
from shared.store.database import Executor, Session
from shared.store.operations import StoredOperation
from shared.store.pipelines import name_pipelines

operations = Operations()


@operations.add("GET", "/operations", BulkOperation, query=OperationPage)
async def list_operations(call: Call, page: OperationPage) -> Listing:
    """List the bulk operations that are running or ended in the last day, newest first."""
    async with call.services.database.session() as session:
        views = await _views(session, await store.list_operations(session, page))
        return Listing.of(views, page, await store.count_operations(session, page))


@operations.add("GET", "/operations/{id}", BulkOperation)
async def read_operation(call: Call) -> BulkOperation:
    """Read how far a bulk operation has come."""
    return await _read(call)


async def _read(call: Call) -> BulkOperation:
    async with call.services.database.session() as session:
        if not (found := await store.list_operations(session, OperationPage(), call.id)):
            raise not_found("operation")
        return (await _views(session, found))[0]


@operations.add("DELETE", "/operations/{id}", BulkOperation)
async def stop_operation(call: Call) -> BulkOperation:
    """Stop a bulk operation, and cancel the deliveries that it has opened and that have not been tried."""
    async with call.services.database.transaction(TRANSACTION_TIMEOUT_S) as session:
        if not (operation := await store.lock_operation(session, call.id)):
            raise not_found("operation")
        untried = (await store.count_untried_deliveries(session, [call.id]))[call.id]
        if operation.status == "running" or (untried and operation.status != "stopped"):
            await store.save_operation(session, operation._replace(status="stopped"))
        if untried and operation.status != "stopped":
            await _cancel_untried(call, session, operation)
    return await _read(call)


async def _cancel_untried(call: Call, session: Session, stopped: StoredOperation) -> None:
    """They may be many, so what one slice leaves is an operation of its own."""
    selection = Selection(pipeline_id=stopped.pipeline_id, delivery_status="waiting", operation_id=stopped.id)
    request = BulkRequest(verb="cancel", selection=selection, subscriber_id=stopped.wanted.subscriber_id)
    await do_slice(session, call.services.sandbox, cancelling := StoredOperation.of(request))
    if (await store.count_untried_deliveries(session, [stopped.id]))[stopped.id]:
        await store.save_operation(session, cancelling)


async def _views(db: Executor, stored: list[StoredOperation]) -> list[BulkOperation]:
    names = await name_pipelines(db, {each.pipeline_id for each in stored})
    untried = await store.count_untried_deliveries(db, [each.id for each in stored])
    return [
        BulkOperation(
            id=each.id,
            verb=(request := each.wanted).verb,
            status=each.status,
            done=each.done,
            total=each.total,
            waiting=untried.get(each.id, 0),
            pipeline_id=each.pipeline_id,
            pipeline_name=names.get(each.pipeline_id),
            subscriber_id=request.subscriber_id,
            job_id=request.selection.job_id,
            created_at=created_at(each.id),
            ended_at=each.ended_at,
        )
        for each in stored
    ]
