"""/operations"""

from __future__ import annotations

from ingest.access.caller import ADMIN, OPERATOR, VIEWER
from ingest.api.endpoint import Audited, Endpoints, Read
from ingest.api.results import Done, Listing
from ingest.errors import not_found
from shared.bulk.slices import do_slice, find_slice
from shared.ids import created_at
from shared.model.bulk import BulkOperation, BulkRequest, OperationPage
from shared.model.filters import Selection
from shared.store.bulk import operations as store
from shared.store.bulk.operations import StoredOperation
from shared.store.configuration.pipelines import name_pipelines
from shared.store.database import Executor
from shared.store.security.audit import AuditEvent

endpoints = Endpoints()


@endpoints.read("/operations", VIEWER, BulkOperation, query=OperationPage)
async def list_operations(call: Read, page: OperationPage) -> Listing:
    """List the bulk operations that are running or ended in the last day, newest first."""
    async with call.db.session() as session:
        views = await _views(session, await store.list_operations(session, page))
        return Listing.of(views, page, await store.count_operations(session, page))


@endpoints.read("/operations/{id}", VIEWER, BulkOperation)
async def read_operation(call: Read) -> BulkOperation:
    """Read how far a bulk operation has come."""
    async with call.db.session() as session:
        return await _read(session, call.id)


async def _read(db: Executor, id_: str) -> BulkOperation:
    if not (found := await store.list_operations(db, OperationPage(), id_)):
        raise not_found("operation")
    return (await _views(db, found))[0]


@endpoints.audited("DELETE", "/operations/{id}", OPERATOR, BulkOperation)
async def stop_operation(call: Audited) -> Done:
    """Stop a bulk operation, and cancel the deliveries that it has opened and that have not been tried."""
    if not (operation := await store.lock_operation(call.db, call.id)):
        raise not_found("operation")
    if (verb := operation.wanted.verb) == "erase":
        call.caller.require(ADMIN, "Stopping an erasure")
    untried, events = (await store.count_untried_deliveries(call.db, [call.id]))[call.id], []
    if operation.status == "running" or (untried and operation.status != "stopped"):
        await store.save_operation(call.db, operation._replace(status="stopped"))
        events.append(AuditEvent("operation.stop", operation.id, verb, operation.pipeline_id))
    if untried and operation.status != "stopped":
        await _cancel_untried(call, operation)
    return Done(await _read(call.db, call.id), events)


async def _cancel_untried(call: Audited, stopped: StoredOperation) -> None:
    """They may be many, so what one slice leaves is an operation of its own."""
    selection = Selection(pipeline_id=stopped.pipeline_id, delivery_status="waiting", operation_id=stopped.id)
    request = BulkRequest(verb="cancel", selection=selection, subscriber_id=stopped.wanted.subscriber_id)
    cancelling, sandbox = StoredOperation.of(request), call.services.sandbox
    await do_slice(call.db, sandbox, await find_slice(call.db, sandbox, cancelling))
    if (await store.count_untried_deliveries(call.db, [stopped.id]))[stopped.id]:
        await store.save_operation(call.db, cancelling)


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
