-- name: summarize_attempts
select count(*) as attempts, avg((error is null)::integer)::float8 as success_rate,
    percentile_disc(0.5) within group (order by duration_ms) as duration_p50_ms,
    percentile_disc(0.95) within group (order by duration_ms) as duration_p95_ms
from attempts where job_id = any(:job_ids::uuid[]) and subscriber_id = :subscriber_id;

-- name: summarize_backlog
select count(*) as backlog, count(*) filter (where is_tried) as retrying,
    (select job_id::text from open_deliveries d where subscriber_id = :subscriber_id order by d.job_id limit 1) as oldest_job_id
from (select is_tried from open_deliveries where subscriber_id = :subscriber_id limit :most) d;

-- name: count_pipeline_traffic
-- Each step is a range of ids.
select (select count(*) from jobs where pipeline_id = :pipeline_id and id > after_id and id < before_id) as accepted, failed.*
from unnest(:after_ids::uuid[], :before_ids::uuid[]) with ordinality step(after_id, before_id, number), lateral (
    select count(*) - count(subscriber_id) as failed_actions, count(subscriber_id) as failed_deliveries from undelivered
    where pipeline_id = :pipeline_id and status = 'failed' and job_id > after_id and job_id < before_id
) failed
order by number;

-- name: summarize_pipeline
select (select id::text from jobs where pipeline_id = :pipeline_id order by jobs.id desc limit 1) as last_job_id,
    (select count(*) from (select from pending_jobs where pipeline_id = :pipeline_id limit :most) p) as pending_jobs,
    (select count(*) from (select from open_deliveries where pipeline_id = :pipeline_id limit :most) d) as backlog;
