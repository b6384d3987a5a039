-- name: sum_traffic
select date_bin($2::integer * interval '1 second', minute, $1) as at, measure, sum(count)::bigint as count
from traffic where minute >= $1 group by 1, 2;

-- name: count_backlog
select (select count(*) from pending_jobs) as pending_jobs,
    count(*) filter (where state = 'queued') as queued, count(*) filter (where state = 'sending') as sending,
    count(*) filter (where state = 'retrying') as retrying, count(*) filter (where state = 'held') as held,
    least(
        (select job_id from pending_jobs order by job_id limit 1),
        (select job_id from open_deliveries order by job_id limit 1)
    )::text as oldest_job_id
from open_deliveries;

-- name: list_replicas
select id::text, role, host, pid from live_replicas order by role, live_replicas.id;

-- name: list_troubled_subscribers
select id::text, pipeline_id::text, name, display_url, down_since,
    case when disabled or not paused then cause end as cause,
    case when disabled then 'disabled' when paused then 'paused' else 'down' end as status
from subscribers where deleted_at is null and (disabled or paused or down_since is not null)
order by status, subscribers.id;
