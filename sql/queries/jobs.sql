-- name: list_job_ids
-- The status picks a view.
select distinct job_id from {status}_jobs
where job_id > $1 and job_id < $2 and ($3::uuid is null or pipeline_id = $3)
    and ($4::text is null or job_id = any(array(select id from jobs where delivery_id = $4)))
order by job_id desc limit $5 offset $6

-- name: summarize_jobs
select j.id::text, j.pipeline_id::text, p.name as pipeline_name, j.event_type, j.delivery_id, j.size_bytes,
    j.repeat_count, j.last_repeated_at, s.status,
    (
        select case when subscriber_id is null then cause else 'A delivery failed: ' || cause end
        from undelivered where job_id = j.id and status = 'failed' order by subscriber_id limit 1
    ) as error,
    (
        select coalesce(cause, 'A filter ended it.') from undelivered u
        where job_id = j.id and u.status = s.status and s.status <> 'failed' order by subscriber_id nulls first limit 1
    ) as reason,
    -- Only a pipeline that has had a mask needs it.
    (select pipeline_version from payloads where job_id = j.id and p.mask_periods <> '[]') as pipeline_version
from jobs j join pipelines p on p.id = j.pipeline_id
cross join lateral (
    select case
        when exists (select from pending_jobs where job_id = j.id offset 0) then 'pending'
        when exists (select from processing_jobs where job_id = j.id offset 0) then 'processing'
        when exists (select from failed_jobs where job_id = j.id offset 0) then 'failed'
        when exists (select from filtered_jobs where job_id = j.id offset 0) then 'filtered'
        when exists (select from cancelled_jobs where job_id = j.id offset 0) then 'cancelled'
        else 'completed'
    end as status offset 0
) s
where j.id = any($1::uuid[]) order by j.id desc;

-- name: get_bodies
select p.content_type, p.context, p.body, p.forwarded_headers, p.pipeline_version, p.withheld,
    r.content_type as result_type, r.body as result, exists (select from stopped_jobs where job_id = $1) as stopped
from payloads p left join lateral (select * from results where job_id = p.job_id offset 0) r on true
where p.job_id = $1;

-- name: list_attempts
select subscriber_id::text, url as subscriber_url, attempt, error is null as success, status_code, error, response,
    duration_ms, attempted_at
from attempts where job_id = $1 and ($2::uuid is null or subscriber_id = $2) order by attempted_at, attempt;

-- name: list_skipped_subscribers
-- Up to $3 subscribers that have no delivery of job $1, each with the count of all. $2 narrows it to one.
select s.id::text, s.name, s.display_url, s.settings, s.id > $1 as added_later, s.when_since_id > $1 as when_changed,
    count(*) over () as total
from subscribers s
where s.pipeline_id = (select pipeline_id from jobs where id = $1) and s.deleted_at is null
    and ($2::uuid is null or s.id = $2) and s.id not in (
        select subscriber_id from attempts where job_id = $1
        union all
        select subscriber_id from open_deliveries where job_id = $1
        union all
        select subscriber_id from undelivered where job_id = $1 and subscriber_id is not null
    )
order by s.id limit $3;

-- name: list_deliveries
-- A delivery that is neither open nor undelivered has succeeded, and so has one that was cancelled too late.
with tried as (
    select distinct on (subscriber_id) subscriber_id, attempt, error, elements from attempts
    where job_id = $1 order by subscriber_id, attempted_at desc
), ended as (
    select * from undelivered u
    where job_id = $1 and subscriber_id is not null and not (
        status = 'cancelled' and subscriber_id in (select subscriber_id from tried where error is null)
    )
)
select subscriber_id::text, s.name, s.display_url, coalesce(d.state, u.status, 'succeeded') as status,
    coalesce(t.attempt, 0) as attempts,
    case when u.status = 'cancelled' then t.error else coalesce(u.cause, t.error) end as error,
    case when u.status <> 'failed' then u.cause end as reason,
    case when d.state is null then t.elements else d.elements end as elements, d.due_at,
    exists (
        select from open_deliveries a
        where a.subscriber_id = s.id and a.order_key = d.order_key and a.seq < d.seq and a.state = 'held' offset 0
    ) or exists (
        select from open_deliveries a
        where a.subscriber_id = s.id and a.order_key = d.order_key and a.seq < d.seq and a.state <> 'held' offset 0
    ) as behind,
    d.seq >= first_replay_seq() as replayed, s.paused, s.down_since, s.cause, s.probe_at, s.max_concurrency,
    s.rate_per_second, s.next_slot_at
from tried t
full join (select * from open_deliveries where job_id = $1) d using (subscriber_id)
full join ended u using (subscriber_id)
join subscribers s on s.id = subscriber_id
where $2::uuid is null or s.id = $2
order by s.id;
