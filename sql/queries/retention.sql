-- name: list_old_jobs
select id::text from jobs where id > :after_id and id < :before_id order by jobs.id limit :limit;

-- name: lock_expired_jobs
select id::text from jobs where id = any(:job_ids::uuid[]) and has_expired(id, :before)
order by jobs.id for update skip locked;

-- name: delete_jobs_if_expired
with expired as (
    select array_agg(id) as ids from unnest(:job_ids::uuid[]) id where has_expired(id, :before)
), payload as (
    delete from payloads where job_id = any((select ids from expired)::uuid[])
), result as (
    delete from results where job_id = any((select ids from expired)::uuid[])
), attempt as (
    delete from attempts where job_id = any((select ids from expired)::uuid[])
), ending as (
    delete from undelivered where job_id = any((select ids from expired)::uuid[])
), job as (
    delete from jobs where id = any((select ids from expired)::uuid[])
)
select coalesce(cardinality(ids), 0) from expired;

-- name: delete_expired_idempotency_keys
with deleted as (
    delete from idempotency_keys
    where job_id < :before_id
        and key = any(array(select key from idempotency_keys where job_id < :before_id order by job_id limit :limit))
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
