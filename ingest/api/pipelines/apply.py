"""/pipelines/apply

The plan is made before the transaction begins, since that takes seconds for thousands of pipelines. The transaction
locks only the pipelines that change, makes sure that they are still as the plan found them, and writes.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from ingest.access.caller import ADMIN
from ingest.api.endpoint import Audited, Endpoints, Read
from ingest.api.pipelines.apply_plan import ApplyPlan, Step, plan_of
from ingest.api.pipelines.source_tokens import require_free_tokens
from ingest.api.results import Done, Saved
from ingest.errors import RequestError
from shared.model.apply import Applied, AppliedPipeline, Apply
from shared.store.configuration import pipelines
from shared.store.configuration.pipeline_edits import save_pipelines
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.database import Session
from shared.store.monitoring.backlogs import count_backlogs

endpoints = Endpoints()

_READ_AT_A_TIME = 100
"""The event loop receives webhooks between two such reads."""


async def _plan(call: Read, request: Apply) -> ApplyPlan:
    ids = await pipelines.list_pipelines_to_apply(call.db)
    stored: dict[str, StoredPipeline] = {}
    for start in range(0, len(ids), _READ_AT_A_TIME):
        stored |= await pipelines.get_pipelines(call.db, ids[start : start + _READ_AT_A_TIME])
    stored = {id_: each for id_, each in stored.items() if not each.deleted}
    return await asyncio.to_thread(plan_of, request, stored, call.caller, call.services.settings)


@endpoints.audited(
    "POST", "/pipelines/apply", ADMIN, Applied, body=Apply, prepare=_plan, reports_change=True, is_conditional=True
)
async def apply_pipelines(call: Audited, plan: ApplyPlan) -> Done:
    """Make pipelines match a list, all or nothing."""
    request, changing = plan.request, plan.changing
    call.require_unchanged(plan.etag)
    if is_saved := bool(changing) and not request.dry_run:
        await _lock(call.db, changing)
    claims = {
        f"{step.field}.sourceToken": step.new for step in changing if step.field and step.new.token != step.old.token
    }
    await require_free_tokens(call.db, claims, {step.old.id for step in changing if step.new.deleted})
    cancelling = await _with_backlogs(call.db, changing)
    shown = [cancelling.get(step.shown.id, step.shown) for step in plan.steps]
    result = Saved(Applied(etag=plan.etag, pipelines=shown), bool(changing))
    if not is_saved:
        return Done(result, [])
    if cancelling and not request.cancel_backlog:
        raise _has_backlog(list(cancelling.values()))
    await save_pipelines(call.db, [(step.old, step.new) for step in changing])
    return Done(result, plan.events)


async def _lock(session: Session, changing: Sequence[Step]) -> None:
    versions = {step.old.id: step.old.version for step in changing if step.old.version}
    new_names = [step.new.settings.name for step in changing if not step.old.version]
    if not await pipelines.lock_if_unchanged(session, versions, new_names):
        message = "A pipeline was changed while this call was being checked, so nothing was applied. Try again."
        raise RequestError(409, "changed_meanwhile", message)


async def _with_backlogs(session: Session, changing: Sequence[Step]) -> dict[str, AppliedPipeline]:
    """Returns the pipelines that would lose open deliveries or pending jobs, with the numbers of those."""
    ending = {step.old.id: ids for step in changing if (ids := _ending(step)) or step.new.deleted}
    if not ending:
        return {}
    counts = await count_backlogs(session, ending, [id_ for ids in ending.values() for id_ in ids])
    return {
        shown.id: shown.model_copy(
            update={
                "subscribers": [
                    each.model_copy(update={"backlog": counts.get(each.id, 0)}) for each in shown.subscribers
                ],
                "backlog": sum(counts.get(id_, 0) for id_ in ending[shown.id]),
                "pending_jobs": counts.get(shown.id, 0),
            }
        )
        for shown in (step.shown for step in changing if step.shown.id in ending)
        if not counts.keys().isdisjoint([shown.id, *ending[shown.id]])
    }


def _ending(step: Step) -> list[str]:
    """Returns the ids of the subscribers that are deleted or disabled."""
    return [
        each.id
        for each in step.shown.subscribers
        if each.before and (not each.after or (each.after.disabled and not each.before.disabled))
    ]


def _has_backlog(cancelling: Sequence[AppliedPipeline]) -> RequestError:
    deliveries, jobs = sum(each.backlog for each in cancelling), sum(each.pending_jobs for each in cancelling)
    message = (
        f"Nothing was applied, because it would cancel a backlog (open deliveries: {deliveries:,}, pending jobs: "
        f"{jobs:,}). Send cancelBacklog to allow that."
    )
    return RequestError(409, "has_backlog", message)
