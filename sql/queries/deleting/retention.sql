-- name: list_retention_periods
-- Each pipeline comes with its oldest job.
select p.id::text as pipeline_id, p.retention_days, oldest.id::text as oldest_job_id
from pipelines p, lateral (select id from jobs where pipeline_id = p.id order by jobs.id limit 1) oldest;

-- name: list_old_jobs
select j.id::text as job_id, number::integer - 1 as span
from unnest(:pipeline_id::uuid[], :after_id::uuid[], :before_id::uuid[]) with ordinality s (pipeline_id, after_id, before_id, number),
    lateral (
        select id from jobs where pipeline_id = s.pipeline_id and id > after_id and id < before_id order by jobs.id limit :limit
    ) j
order by number, j.id limit :limit;

-- name: lock_expired_jobs
select j.id::text from jobs j join pipelines p on p.id = j.pipeline_id
where j.id = any(:job_ids::uuid[]) and has_expired(j.id, now() - coalesce(p.retention_days, :default_days) * interval '1 day')
order by j.id for update of j skip locked;

-- name: delete_expired_idempotency_keys
with deleted as (
    delete from idempotency_keys
    where job_id < :before_id
        and key = any(array(select key from idempotency_keys where job_id < :before_id order by job_id limit :limit))
    returning 1
)
select count(*) from deleted;

-- name: delete_old_audit_entries
with deleted as (
    delete from audit_log where id = any(array(select id from audit_log where id < :before_id order by id limit :limit))
    returning 1
)
select count(*) from deleted;

-- name: list_deleted_subscribers
select id::text, deleted_at,
    (select id::text from jobs where pipeline_id = s.pipeline_id order by jobs.id limit 1) as oldest_job_id
from subscribers s where deleted_at < now() - :margin::interval;

-- name: delete_leftovers
-- A deleted pipeline goes once it has no jobs and no subscribers left.
with old_traffic as (
    delete from traffic where minute < now() - interval '25 hours'
), old_operations as (
    delete from operations o
    where ended_at < now() - interval '1 day' and not exists (select from open_deliveries where operation_id = o.id)
), old_health as (
    delete from health where id = any(array(
        select id from subscribers where deleted_at is not null union all select id from pipelines where deleted_at is not null
    ))
), old_replicas as (
    delete from replicas where seen_at < now() - :margin::interval
), old_subscribers as (
    delete from subscribers s
    where id = any(:subscriber_ids::uuid[]) and not exists (select from open_deliveries where subscriber_id = s.id)
)
delete from pipelines p
where deleted_at < now() - :margin::interval and not exists (select from jobs where pipeline_id = p.id offset 0)
    and not exists (select from subscribers where pipeline_id = p.id);
