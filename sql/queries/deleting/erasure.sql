-- name: size_first_jobs
-- Ends with the job in which any of three tables passes a number of rows.
select id::text, case when bodies_dropped_at is null then size_bytes else 0 end as size_bytes
from jobs where id = any(:job_ids::uuid[]) and in_scope(pipeline_id, :scope) and (id > least(
    (select job_id from attempts where job_id = any(:job_ids) order by job_id offset :most_rows limit 1),
    (select job_id from open_deliveries where job_id = any(:job_ids) order by job_id offset :most_rows limit 1),
    (select job_id from undelivered where job_id = any(:job_ids) order by job_id offset :most_rows limit 1)
)) is not true
order by jobs.id;

-- name: delete_job_rows
with deleted as (delete from jobs where id = any(:job_ids::uuid[]) returning 1) select count(*) from deleted;

-- name: delete_pending_jobs
delete from pending_jobs where job_id = any(:job_ids::uuid[]);

-- name: delete_open_deliveries
delete from open_deliveries where job_id = any(:job_ids::uuid[]);

-- name: delete_idempotency_keys
delete from idempotency_keys where job_id = any(:job_ids::uuid[]);

-- name: delete_idempotency_keys_of_unsuccessful_jobs
delete from idempotency_keys where job_id = any(array(
    select job_id from undelivered where job_id = any(:job_ids::uuid[]) and status in ('failed', 'cancelled')
));

-- name: delete_job_contents
with payload as (
    delete from payloads where job_id = any(:job_ids::uuid[])
), result as (
    delete from results where job_id = any(:job_ids)
), attempt as (
    delete from attempts where job_id = any(:job_ids)
)
delete from undelivered where job_id = any(:job_ids);
