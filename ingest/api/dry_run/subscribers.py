"""The part of a dry run that tries subscribers' own actions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ingest.api.jobs.subscriber_results import MOST_RESULTS
from shared.actions.base import Stop
from shared.actions.delivery_body import DeliverySource
from shared.actions.plan import Plan
from shared.actions.routing import MatchedSubscriber
from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.actions.subscriber_actions import failed, run_actions
from shared.body.reading import Body
from shared.model.dry_run import TriedActions
from shared.model.subscriber import SubscriberSettings

TOO_MANY = f"Only the first {MOST_RESULTS} distinct lists of subscribers' actions were tried."


class Trial(NamedTuple):
    entries: list[tuple[TriedActions, Body | None]]
    is_complete: bool

    @property
    def stopped_ids(self) -> set[str]:
        return {id_ for entry, body in self.entries if not body for id_ in entry.subscriber_ids}

    @property
    def error(self) -> str | None:
        return next((entry.error for entry, _ in self.entries if entry.error), None)


async def try_subscribers(
    sandbox: Sandbox,
    pipeline_id: str,
    source: DeliverySource,
    recipients: Sequence[MatchedSubscriber],
    subscribers: Mapping[str, SubscriberSettings],
    *,
    has_secrets: bool,
) -> Trial:
    """A subscriber with an empty id is not saved, and is not named."""
    groups: defaultdict[tuple[Plan, bytes | None], list[str]] = defaultdict(list)
    for id_, _, elements in recipients:
        if actions := subscribers[id_].actions:
            groups[replace(Plan.of(actions, {}), has_secrets=has_secrets), elements] += filter(None, [id_])
    entries = []
    for (plan, elements), ids in list(groups.items())[:MOST_RESULTS]:
        made = await _run(sandbox, pipeline_id, plan, source._replace(elements=elements))
        stop = made if isinstance(made, Stop) else None
        entry = TriedActions(
            subscriber_ids=ids,
            content_type=None,
            result_encoding="json",
            status="completed" if not stop else "failed" if stop.status == "failed" else "filtered",
            error=stop.cause if stop and stop.status == "failed" else None,
            reason=stop.cause if stop and stop.status != "failed" else None,
        )
        entries.append((entry, made if isinstance(made, Body) else None))
    return Trial(entries, len(groups) <= MOST_RESULTS)


async def _run(sandbox: Sandbox, pipeline_id: str, plan: Plan, source: DeliverySource) -> Body | Stop:
    work = partial(_outgoing, plan, source)
    size_bytes = len((source.result or source.webhook.body).data)
    try:
        return await sandbox.run(pipeline_id, work, size_bytes, needs_sandbox=plan.chain.needs_sandbox)
    except WorkerFailed as error:
        return failed(str(error))


def _outgoing(plan: Plan, source: DeliverySource) -> Body | Stop:
    if isinstance(made := run_actions(plan, source), Stop):
        return made
    given = source.outgoing()
    assert not isinstance(given, str)
    return made.body or given.body
