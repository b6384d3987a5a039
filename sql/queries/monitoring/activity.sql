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

-- name: count_scope_traffic
-- Failures are counted when they happened. Successes are indexed by job, so they count when their jobs were accepted.
with subscriber as (select array(select id from subscribers where pipeline_id = any(:scope::uuid[])) as ids)
select step - 1 as step, sum(accepted)::bigint as accepted, sum(delivered)::bigint as delivered, sum(failed)::bigint as failed
from (
    select width_bucket(id, :start_ids::uuid[]), count(*), 0, 0 from jobs
    where pipeline_id = any(:scope) and id > (:start_ids)[1] group by 1
    union all
    select width_bucket(job_id, :start_ids), 0, count(*), 0 from attempts
    where subscriber_id = any((select ids from subscriber)::uuid[]) and job_id > (:start_ids)[1] and error is null and attempt > 0
    group by 1
    union all
    select width_bucket(attempted_at, :starts::timestamptz[]), 0, 0, count(*) from attempts
    where subscriber_id = any((select ids from subscriber)::uuid[]) and attempted_at >= (:starts)[1]
        and error is not null and attempt > 0
    group by 1
) counts (step, accepted, delivered, failed)
group by step;

-- name: sample_scope_latencies
-- Reads the first attempts of each step's newest jobs. A subscriber that is newer than a job got it by a backfill.
select number::integer - 1 as step, (:bounds_ms::integer[])[greatest(width_bucket(latency_ms, :bounds_ms::float8[]), 1)] as bound_ms,
    count(*) as deliveries
from unnest(:after_ids::uuid[], :before_ids::uuid[]) with ordinality s (after_id, before_id, number), lateral (
    select id, ('x' || left(replace(id::text, '-', ''), 12))::bit(48)::bigint as accepted_ms from jobs
    where pipeline_id = any(:scope::uuid[]) and id > after_id and id < before_id order by id desc limit :jobs
) j, lateral (
    select date_part('epoch', attempted_at) * 1000 + duration_ms - accepted_ms as latency_ms from attempts
    where job_id = j.id and subscriber_id < j.id and attempt = 1 and error is null limit :deliveries
) a
group by 1, 2;
