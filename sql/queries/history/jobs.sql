-- name: summarize_jobs
select j.id::text, j.pipeline_id::text, p.name as pipeline_name, j.event_type, j.provider_event_id, j.size_bytes,
    j.repeat_count, j.last_repeated_at, j.bodies_dropped_at, s.status,
    (
        select case when subscriber_id is null then cause else 'A delivery failed: ' || cause end
        from undelivered where job_id = j.id and status = 'failed' order by subscriber_id limit 1
    ) as error,
    (
        select coalesce(cause, 'A filter ended it.') from undelivered u
        where job_id = j.id and u.status = s.status and s.status <> 'failed' order by subscriber_id nulls first limit 1
    ) as reason,
    b.pipeline_version, b.split_version, p.action_history like '%"mask"%' as may_be_masked,
    (b.pipeline_version < p.event_types_hidden_before) is true as hides_event_type,
    (b.pipeline_version < p.event_ids_hidden_before) is true as hides_event_id
from jobs j join pipelines p on p.id = j.pipeline_id
left join lateral (select pipeline_version, split_version from payloads where job_id = j.id offset 0) b on true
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
where j.id = any(:ids::uuid[]) and in_scope(j.pipeline_id, :scope) order by j.id desc;

-- name: note_repeats
-- Counts a repeat for each time that a job is named. Returns the jobs in which something has failed.
with noted as (
    update jobs j
    set repeat_count = repeat_count + cardinality(array_positions(:job_ids::uuid[], j.id)), last_repeated_at = now()
    where id = any(array(select id from jobs where id = any(:job_ids::uuid[]) order by id for no key update))
)
select distinct job_id::text
from unnest(:job_ids::uuid[]) repeated (job_id)
cross join lateral (select status from undelivered u where u.job_id = repeated.job_id offset 0) u
where status = 'failed';

-- name: list_attempts
select subscriber_id::text, url, attempt, status_code, error, response, duration_ms, attempted_at
from attempts where job_id = :job_id and (:subscriber_id::uuid is null or subscriber_id = :subscriber_id)
order by attempted_at, attempt, attempts.subscriber_id limit :limit offset :offset;

-- name: count_attempts
select count(*) from attempts where job_id = :job_id and (:subscriber_id::uuid is null or subscriber_id = :subscriber_id);

-- name: list_deliveries
-- A delivery that has an attempt, and is neither open nor unsuccessful, has succeeded.
with tried as (
    select distinct on (job_id, subscriber_id) job_id, subscriber_id, attempt, error, elements, attempted_at, duration_ms
    from attempts where job_id = any(:job_ids::uuid[]) and (:subscriber_id::uuid is null or subscriber_id = :subscriber_id)
    order by job_id, subscriber_id, attempted_at desc
), open as (
    select * from open_deliveries where job_id = any(:job_ids) and (:subscriber_id is null or subscriber_id = :subscriber_id)
), unsuccessful as (
    select * from unsuccessful_deliveries
    where job_id = any(:job_ids) and (:subscriber_id is null or subscriber_id = :subscriber_id)
)
select job_id::text, subscriber_id::text, s.name as subscriber_name, s.display_url,
    coalesce(ss.status, 'deleted') as subscriber_status, s.cause as subscriber_cause,
    coalesce(d.state, u.status, 'succeeded') as status, coalesce(t.attempt, 0) as attempts,
    t.attempted_at as last_attempt_at, t.duration_ms,
    case when u.status = 'cancelled' or u.status = 'filtered' and u.cause not like 'when:%' then t.error
        else coalesce(u.cause, t.error)
    end as error,
    case when u.status <> 'failed' then u.cause end as reason,
    case when d.state is null then t.elements else d.elements end as elements, d.due_at,
    -- Held deliveries and the others are in separate indexes.
    case when d.order_key is not null then coalesce(
        (
            select a.job_id from open_deliveries a
            where a.subscriber_id = s.id and a.order_key = d.order_key and a.seq < d.seq and a.state <> 'held'
            order by seq limit 1
        ),
        (
            select a.job_id from open_deliveries a
            where a.subscriber_id = s.id and a.order_key = d.order_key and a.seq < d.seq and a.state = 'held'
            order by seq limit 1
        ),
        (
            select first.job_id from (
                select a.job_id, order_key from open_deliveries a
                where a.subscriber_id = s.id and a.order_key >= unknown_order_key() and a.seq < d.seq
                    and a.seq >= case when d.seq < first_replay_seq() then 0 else first_replay_seq() end
                order by seq limit 1
            ) first where unknown_order_key() in (first.order_key, d.order_key)
        )
    )::text end as blocked_by,
    coalesce(d.seq >= first_replay_seq(), false) as is_replayed
from tried t
full join open d using (job_id, subscriber_id)
full join unsuccessful u using (job_id, subscriber_id)
join subscribers s on s.id = subscriber_id
left join subscriber_statuses ss on ss.id = s.id
order by s.id;

-- name: list_skipped_subscribers
-- Returns the first of the subscribers that have no delivery of the job, each with the count of all.
select s.id::text, s.id > :job_id as was_added_later, s.when_since_id > :job_id as has_new_when, count(*) over () as total
from subscribers s
where s.pipeline_id = (select pipeline_id from jobs where id = :job_id) and s.deleted_at is null
    and (:subscriber_id::uuid is null or s.id = :subscriber_id) and s.id not in (
        select subscriber_id from attempts where job_id = :job_id
        union all
        select subscriber_id from open_deliveries where job_id = :job_id
        union all
        select subscriber_id from undelivered where job_id = :job_id and subscriber_id is not null
    )
order by s.id limit :limit;
