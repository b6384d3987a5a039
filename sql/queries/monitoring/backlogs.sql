-- name: count_backlog
with pending as not materialized (
    select job_id from pending_jobs where in_scope(pipeline_id, :scope)
), open as not materialized (
    select job_id, state from open_deliveries where in_scope(pipeline_id, :scope)
)
select (select count(*) from pending) as pending_jobs,
    count(*) filter (where state in ('preparing', 'queued')) as queued,
    count(*) filter (where state = 'sending') as sending,
    count(*) filter (where state = 'retrying') as retrying, count(*) filter (where state = 'held') as held,
    least(
        (select job_id from pending order by job_id limit 1), (select job_id from open order by job_id limit 1)
    )::text as oldest_job_id
from open;

-- name: count_subscriber_backlogs
-- Held deliveries are indexed by subscriber. Preparing, queued and retrying ones are not, so only a bounded number is looked at.
with moving as (
    select subscriber_id, count(*) from (
        (select subscriber_id from open_deliveries where state in ('queued', 'retrying') limit :most)
        union all
        (select subscriber_id from open_deliveries where state = 'preparing' limit :most)
        union all
        select subscriber_id from open_deliveries where state = 'sending'
    ) d group by 1
)
select id::text, least(:most, coalesce(moving.count, 0) + (
    select count(*) from (select from open_deliveries where state = 'held' and subscriber_id = id limit :most) held
)) as backlog
from unnest(:subscriber_ids::uuid[]) id left join moving on moving.subscriber_id = id;

-- name: count_pipeline_backlogs
-- A job whose actions have not run has the state `pending` here. PostgreSQL has no min(uuid) before version 18.
select pipeline_id::text, state, count(*) as size, min(job_id::text collate "C") as oldest_job_id from (
    select pipeline_id, 'pending' as state, job_id from pending_jobs
    union all
    select pipeline_id, case state when 'preparing' then 'queued' else state end, job_id from open_deliveries
) unfinished
where in_scope(pipeline_id, :scope) group by unfinished.pipeline_id, state;

-- name: count_backlogs
select pipeline_id::text as id, count(*) as backlog from pending_jobs where pipeline_id = any(:pipeline_ids::uuid[])
group by pipeline_id
union all
select subscriber_id::text, count(*) from open_deliveries where subscriber_id = any(:subscriber_ids::uuid[])
group by subscriber_id;
