"""Groups the alerts that have been raised into events, and makes each a job of the pipelines that take alerts."""

from __future__ import annotations

from shared.body.reading import JSON
from shared.body.values import dump
from shared.broker.messages import to_splitters
from shared.ids import new_id
from shared.model.headers import ALERT_HEADER
from shared.model.urls import host_of
from shared.runtime.replica import Replica
from shared.store.configuration.subscribers import subscriber_label
from shared.store.monitoring.alerts import (
    AlertGroup,
    AlertPipeline,
    lock_alert_pipelines,
    note_alert_jobs,
    take_alerts_if_due,
)
from shared.store.monitoring.health import raise_health_alerts
from shared.store.receiving.pending_jobs import NewJob, accept_jobs

_MOST_NAMED = 100
_HEADLINES = {
    "subscriber.down": "Down",
    "subscriber.failing": "Failing",
    "subscriber.recovered": "Recovered",
    "subscriber.disabled": "Disabled",
    "delivery.failed": "Deliveries failed",
    "action.failed": "Actions failed",
    "signature.refused": "Signatures refused",
}


def _label(group: AlertGroup) -> str:
    return subscriber_label(group.subscriber_name, group.display_url) if group.display_url else group.pipeline_name


def _entry(group: AlertGroup) -> dict[str, object]:
    common = {"jobId": group.job_id, "cause": group.cause, "at": group.raised_at.isoformat().replace("+00:00", "Z")}
    if not group.display_url:
        return {"id": group.pipeline_id, "name": group.pipeline_name, **common}
    return {
        "id": group.subscriber_id,
        "name": group.subscriber_name,
        "host": host_of(group.display_url),
        "pipelineId": group.pipeline_id,
        "pipelineName": group.pipeline_name,
        "count": group.total,
        **common,
    }


def _event(groups: list[AlertGroup]) -> bytes:
    kind, others = groups[0].type, len(groups) - 1
    # A later release may raise a type that this one does not know.
    text = f"{_HEADLINES.get(kind, kind)}: {_label(groups[0])}" + (f" and {others} more" if others else "")
    event: dict[str, object] = {"type": kind, "text": text, "subscriberCount": 0, "subscribers": []}
    about = "subscriber" if groups[0].subscriber_id else "pipeline"
    return dump(event | {f"{about}Count": len(groups), f"{about}s": list(map(_entry, groups[:_MOST_NAMED]))}).encode()


def _job(pipeline: AlertPipeline, kind: str, body: bytes) -> NewJob:
    headers = {ALERT_HEADER: kind}
    return NewJob(
        id=new_id(),
        pipeline_id=pipeline.id,
        pipeline_version=pipeline.version,
        idempotency_key=None,
        event_type=kind,
        provider_event_id=None,
        content_type=JSON,
        forwarded_headers=dump(headers),
        context=dump({"headers": headers, "query": {}, "eventType": kind}),
        body=body,
    )


class Alerts:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica

    async def run_once(self) -> None:
        timing = self._replica.timing
        await raise_health_alerts(self._replica.admin_pool, timing.failing_alert_after_s)
        async with self._replica.admin_pool.transaction() as session:
            groups = await take_alerts_if_due(
                session, gathering_s=timing.alert_gathering_s, quiet_s=timing.alert_quiet_s
            )
            if not groups:
                return
            body = _event(groups)
            jobs = [_job(pipeline, groups[0].type, body) for pipeline in await lock_alert_pipelines(session)]
            accepted = await accept_jobs(session, jobs)
            await note_alert_jobs(session, accepted.new_ids)
        await self._replica.publisher.publish(to_splitters(accepted.new_ids))
