-- name: list_job_ids
-- The status picks a view.
select distinct job_id from {status}_jobs
where job_id > $1 and job_id < $2 and ($3::uuid is null or pipeline_id = $3)
    and ($4::text is null or job_id = any(array(select id from jobs where delivery_id = $4)))
order by job_id desc limit $5 offset $6

-- name: summarize_jobs
select j.id::text, j.pipeline_id::text, p.name as pipeline_name, j.event_type, j.delivery_id, j.size_bytes,
    case
        when exists (select from pending_jobs where job_id = j.id offset 0) then 'pending'
        when exists (select from processing_jobs where job_id = j.id offset 0) then 'processing'
        when exists (select from failed_jobs where job_id = j.id offset 0) then 'failed'
        when exists (select from filtered_jobs where job_id = j.id offset 0) then 'filtered'
        else 'completed'
    end as status,
    (
        select case when subscriber_id is null then cause else 'A delivery failed: ' || cause end
        from undelivered where job_id = j.id and status = 'failed' order by subscriber_id limit 1
    ) as error
from jobs j join pipelines p on p.id = j.pipeline_id
where j.id = any($1::uuid[]) order by j.id desc;

-- name: get_bodies
select p.content_type, p.context, p.body, r.content_type as result_type, r.body as result,
    exists (select from undelivered where job_id = $1 and subscriber_id is null) as stopped
from payloads p left join results r using (job_id) where job_id = $1;

-- name: list_attempts
select subscriber_id::text, url as subscriber_url, attempt, error is null as success, status_code, error, response,
    duration_ms, attempted_at
from attempts where job_id = $1 order by attempted_at, attempt;

-- name: list_deliveries
-- A delivery that is neither open nor undelivered has succeeded.
with tried as (
    select distinct on (subscriber_id) subscriber_id, attempt, error from attempts
    where job_id = $1 order by subscriber_id, attempted_at desc
)
select subscriber_id::text, s.shown_url, coalesce(d.state, u.status, 'succeeded') as status,
    coalesce(t.attempt, 0) as attempts, coalesce(u.cause, t.error) as error, d.due_at,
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
full join (select * from undelivered where job_id = $1 and subscriber_id is not null) u using (subscriber_id)
join subscribers s on s.id = subscriber_id
order by s.id;
