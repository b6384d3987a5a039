"""Makes rows through the store's own functions, as the roles do."""

from dataclasses import replace
from datetime import UTC, datetime

from shared.ids import new_id
from shared.model.pipeline import PipelineSettings
from shared.model.subscriber import SubscriberSettings
from shared.signatures import new_secret
from shared.store.configuration.pipeline_edits import save_pipeline
from shared.store.configuration.pipelines import StoredPipeline, get_pipelines
from shared.store.configuration.subscribers import StoredSubscriber
from shared.store.delivering.deliveries import AttemptRecord, DeliveryRef
from shared.store.receiving.pending_jobs import NewDelivery, NewJob, Split, accept_jobs, load_pending_jobs, save_split

URL = "https://example.com/hook"


async def save(database, old, new):
    async with database.transaction() as session:
        await save_pipeline(session, old, new)
    return (await get_pipelines(database, [new.id]))[new.id]


async def add_pipeline(database, *subscribers):
    """Each subscriber is a dict of settings, under their names in the API."""
    id_ = new_id()
    blank = StoredPipeline(id_, "", PipelineSettings(name=id_), {}, datetime.now(UTC))
    settings = [SubscriberSettings.model_validate({"url": URL, **each}) for each in subscribers]
    stored = [StoredSubscriber(new_id(), id_, each, new_secret()) for each in settings]
    return await save(database, blank, replace(blank, token=id_, subscribers={each.id: each for each in stored}))


async def change_subscriber(database, pipeline, id_, **settings):
    old = pipeline.subscribers[id_]
    new = replace(old, settings=old.settings.model_copy(update=settings))
    return await save(database, pipeline, replace(pipeline, subscribers=pipeline.subscribers | {id_: new}))


async def delete_subscriber(database, pipeline, id_):
    others = {each.id: each for each in pipeline.subscribers.values() if each.id != id_}
    return await save(database, pipeline, replace(pipeline, subscribers=others))


async def accept(database, pipeline, body=b"{}"):
    """Returns the pending job."""
    job = NewJob(
        id=new_id(),
        pipeline_id=pipeline.id,
        pipeline_version=pipeline.version,
        idempotency_key=None,
        event_type=None,
        provider_event_id=None,
        content_type="application/json",
        forwarded_headers=None,
        context="{}",
        body=body,
    )
    await accept_jobs(database, [job])
    (pending,) = await load_pending_jobs(database, [job.id], most_body_bytes=0)
    return pending


def split_of(job, subscriber_ids, order_key=None):
    deliveries = [NewDelivery(job.id, id_, job.pipeline_id, job.seq, order_key) for id_ in subscriber_ids]
    return Split([job.id], deliveries=deliveries)


async def queue(database, pipeline, jobs=1, body=b"{}", order_key=None):
    """Accepts and splits some jobs, and returns their queued deliveries."""
    refs = []
    for _ in range(jobs):
        job = await accept(database, pipeline, body)
        await save_split(database, split_of(job, pipeline.subscribers, order_key))
        refs += [DeliveryRef(job.id, id_, 0) for id_ in pipeline.subscribers]
    return refs


def attempt(ref, next_state, number=1):
    has_succeeded = next_state == "succeeded"
    return AttemptRecord(
        **ref._asdict(),
        attempt=number,
        next_state=next_state,
        failures=number - has_succeeded,
        delay_s=0,
        started_at=datetime.now(UTC).timestamp(),
        duration_ms=1,
        status_code=200 if has_succeeded else 500,
        error=None if has_succeeded else "HTTP 500",
        response=None,
        url=URL,
        elements=None,
    )


async def states(database):
    """Returns the states of the open deliveries, oldest first."""
    return [row["state"] for row in await database.fetch("select state from open_deliveries order by seq", [])]
