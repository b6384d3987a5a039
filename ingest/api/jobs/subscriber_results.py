"""What subscribers get after their own actions, as it may be shown: with every mask that was saved since."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from pydantic import ValidationError

from ingest.api.endpoint import Read
from ingest.api.jobs.visible_job import shown_result
from ingest.bodies import Bodies
from ingest.errors import RequestError
from shared.actions.action_history import read_history
from shared.actions.delivery_body import DeliverySource
from shared.actions.sandbox import WorkerFailed
from shared.actions.subscriber_actions import body_to_send
from shared.body.reading import Body
from shared.jobs.visibility import Masking, StoredJob, VisibleJob
from shared.model.job import SubscriberResult
from shared.store.configuration.subscribers import NO_HISTORY
from shared.store.delivering.subscriber_results import ResultGroup, get_subscriber_body, list_result_groups

MOST_RESULTS = 20
_MOST_BYTES = 8 * 2**20
_LONGEST_S = 5
_MOST_GROUPS = 200
"""Subscribers with equal results are in different groups if their actions have had different histories."""


class _Result(NamedTuple):
    body: Body | None
    """None if it is withheld."""
    withheld_hash: str | None
    """Keeps different withheld results in different entries."""


async def _by_body(
    call: Read, job: StoredJob, visible: VisibleJob, groups: Sequence[ResultGroup]
) -> tuple[dict[_Result, list[str]], bool]:
    """Returns the ids of the subscribers that get each body, and whether there are more."""
    results, ends_at = dict[_Result, list[str]](), time.monotonic() + _LONGEST_S
    for group in groups[:_MOST_GROUPS]:
        if sum(len(each.body.data) for each in results if each.body) > _MOST_BYTES or (
            results and time.monotonic() > ends_at
        ):
            return results, True
        body = await _shown_body(call, job, visible, group) if visible.result else None
        result = _Result(body, None if body else group.body_hash)
        if result not in results and len(results) == MOST_RESULTS:
            return results, True
        results.setdefault(result, []).extend(group.subscriber_ids)
    return results, len(groups) > _MOST_GROUPS


async def _shown_body(call: Read, job: StoredJob, visible: VisibleJob, group: ResultGroup) -> Body | None:
    bodies, own = job.bodies, None
    if group.body_hash and not (
        own := await get_subscriber_body(call.db, bodies.job_id, group.body_hash, group.size_bytes)
    ):
        return None
    with suppress(ValidationError, WorkerFailed):
        history = read_history(group.action_history)
        run = history.subscriber_run(bodies.pipeline_version, group.actions_version, group.input_hash, group.body_hash)
        source = DeliverySource(bodies.webhook, bodies.result, Masking.of(job).masks, group.elements)
        made = await call.services.sandbox.run(
            bodies.pipeline_id, partial(body_to_send, source, run, own), bodies.size_bytes
        )
        if isinstance(made, Body):
            return made._replace(data=visible.blanker.blank_whole(made.data))
    return None


async def shown_results(bodies: Bodies, entries: Sequence[tuple[SubscriberResult, Body | None]]) -> str:
    """Returns a JSON array, in which each entry has its body as it is sent."""
    texts = []
    for entry, body in entries:
        encoding, text = await shown_result(bodies, body) if body else (entry.result_encoding, "null")
        shown = entry.model_copy(update={"result_encoding": encoding, "content_type": body and body.content_type})
        texts.append(f'{shown.model_dump_json(exclude={"result"}).removesuffix("}")},"result":{text}}}')
    return f"[{','.join(texts)}]"


async def results_of_job(
    call: Read, job: StoredJob, visible: VisibleJob, subscriber_id: str | None
) -> tuple[str, bool]:
    """Returns the JSON of a job's `subscriberResults`, and whether there are more."""
    groups = [each for each in await _groups(call, job, subscriber_id) if each.action_history != NO_HISTORY]
    results, has_more = await _by_body(call, job, visible, groups)
    entries = [
        (SubscriberResult(subscriber_ids=sorted(ids), content_type=None, result_encoding="withheld"), body)
        for (body, _), ids in results.items()
    ]
    return await shown_results(call.services.bodies, entries), has_more


async def result_for(call: Read, job: StoredJob, visible: VisibleJob, subscriber_id: str) -> Body | None:
    """Returns None if it is withheld."""
    if not (groups := await _groups(call, job, subscriber_id)):
        message = (
            "The job has no result for this subscriber: it has no delivery, or its actions have not run to their end."
        )
        raise RequestError(409, "no_result", message)
    return next(iter((await _by_body(call, job, visible, groups))[0])).body


async def _groups(call: Read, job: StoredJob, subscriber_id: str | None) -> list[ResultGroup]:
    if job.stage != "split" or job.bodies.is_dropped:
        return []
    return await list_result_groups(call.db, job.summary.id, job.pipeline.id, subscriber_id, _MOST_GROUPS + 1)
