-- name: begin_body_sweeps
-- A job that was being stored under the earlier setting may be committed after the first sweep has passed its place.
insert into body_sweeps (pipeline_id, after_id, starts_at)
values (:pipeline_id, :first_id, now()), (:pipeline_id, :recent_id, now() + :longest_commit::interval);

-- name: advance_body_sweep
-- Marks the next jobs of one sweep as due for a check. Returns no row if no sweep is due.
with sweep as (
    select * from body_sweeps where starts_at <= now() order by random() limit 1 for update skip locked
), next as (
    select j.id from sweep s, lateral (
        select id from jobs where pipeline_id = s.pipeline_id and id > s.after_id order by jobs.id limit :limit
    ) j
), marked as (
    update jobs set body_check_at = now()
    where id = any(array(
        select id from jobs where id = any(array(select id from next)) and bodies_dropped_at is null
        order by id for no key update
    ))
), advanced as (
    update body_sweeps set after_id = (select id from next order by id desc limit 1)
    where id = (select id from sweep) and (select count(*) from next) = :limit
), ended as (
    delete from body_sweeps where id = (select id from sweep) and (select count(*) from next) < :limit
)
select true from sweep;

-- name: check_bodies_again
update jobs j set body_check_at = now()
where id = any(:job_ids::uuid[]) and (select body_retention_days from pipelines where id = j.pipeline_id) is not null;

-- name: lock_jobs_to_check
-- The lock also makes a late attempt wait, so that its answer is not stored after the others were dropped.
select id::text, size_bytes from jobs where body_check_at <= now() order by body_check_at limit :limit for update skip locked;

-- name: get_body_states
select j.id::text as job_id, p.body_retention_days as retention_days, now(),
    least(
        (select queued_at from pending_jobs where job_id = j.id),
        (select min(created_at) from open_deliveries where job_id = j.id)
    ) as open_since,
    greatest(
        (select max(ended_at) from undelivered where job_id = j.id),
        (select max(attempted_at + duration_ms * interval '1 millisecond') from attempts where job_id = j.id)
    ) as ended_at,
    exists (select from failed_jobs where job_id = j.id offset 0)
        or exists (select from cancelled_jobs where job_id = j.id offset 0) as is_unsuccessful
from jobs j join pipelines p on p.id = j.pipeline_id where j.id = any(:job_ids::uuid[]);

-- name: postpone_body_checks
update jobs j set body_check_at = c.at from unnest(:job_ids::uuid[], :times::timestamptz[]) c (id, at) where j.id = c.id;

-- name: drop_bodies
-- Answers and the messages of failed actions go too, since they may quote the body.
with payload as (
    update payloads set body = null, forwarded_headers = null, context = '{"headers":{},"query":{},"eventType":null}'
    where job_id = any(:job_ids::uuid[])
), result as (
    delete from results where job_id = any(:job_ids)
), answer as (
    update attempts set response = null where job_id = any(:job_ids) and response is not null
), message as (
    update undelivered set cause = regexp_replace(cause, :quoting, :without_quote)
    where job_id = any(:job_ids) and cause ~ :quoting
)
update jobs set bodies_dropped_at = now(), body_check_at = null where id = any(:job_ids);

-- name: find_jobs_without_bodies
select id::text from jobs where id = any(:job_ids::uuid[]) and bodies_dropped_at is not null;
