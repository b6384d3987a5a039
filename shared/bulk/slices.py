"""Moves an operation on by one slice. Ingest does the first within the call, and a splitter does the rest."""

from __future__ import annotations

from typing import NamedTuple

from shared.actions.sandbox import Sandbox
from shared.bulk.effects import Effect
from shared.bulk.erase import erase_jobs
from shared.bulk.replay import replay_jobs
from shared.bulk.waiting import cancel_jobs, retry_jobs
from shared.ids import id_before
from shared.jobs.search import SEARCH_S, Found, Search
from shared.store.bulk.operations import StoredOperation
from shared.store.configuration.subscribers import count_subscribers
from shared.store.database import Session

_DELIVERIES_PER_SLICE = 1000


class Slice(NamedTuple):
    """The next jobs of an operation."""

    operation: StoredOperation
    search: Search
    found: Found


async def find_slice(session: Session, sandbox: Sandbox, operation: StoredOperation) -> Slice:
    """To be called in a transaction that may idle, and that has locked the operation's row if it has one."""
    request = operation.wanted
    is_wide = not request.subscriber_id and request.verb != "erase"  # Erasing goes by the rows that each job has.
    subscribers = await count_subscribers(session, operation.pipeline_id) if is_wide else 1
    search = await Search.of(session, sandbox, request.selection, operation.rest)
    size = max(1, _DELIVERIES_PER_SLICE // max(subscribers, 1))
    return Slice(operation, search, await search.find(operation.rest, size, within_s=SEARCH_S / 4))


async def do_slice(session: Session, sandbox: Sandbox, slice_: Slice) -> tuple[StoredOperation, Effect]:
    """Returns the operation as it stands afterwards, which the caller saves.

    Others wait for the rows that this changes, so anything slow, such as counting, belongs before it.
    """
    operation, _, found = slice_
    request = operation.wanted
    if request.sends_again:
        effect = await replay_jobs(session, sandbox, found.ids, request, operation.id)
    elif request.verb == "retry":
        effect = await retry_jobs(session, found.ids, request, is_first=not operation.done)
    elif request.verb == "erase":
        effect = await erase_jobs(session, found.ids)
    else:
        effect = await cancel_jobs(session, found.ids, request)
    done = operation.done + effect.jobs
    if after_id := id_before(effect.unfinished_id) if effect.unfinished_id else found.rest and found.rest.after_id:
        total = None if operation.total is None else max(operation.total, done)
        return operation._replace(after_id=after_id, done=done, total=total), effect
    return operation._replace(status="completed", done=done, total=done), effect
