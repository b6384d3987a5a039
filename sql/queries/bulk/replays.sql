-- name: lock_jobs
-- Locks the jobs until the commit, so that retention and other replays cannot touch them.
select id::text from jobs where id = any(:job_ids::uuid[]) order by jobs.id for no key update;

-- name: find_stopped_jobs
select job_id::text from stopped_jobs where job_id = any(:job_ids::uuid[]) and status = any(:statuses::text[]);

-- name: find_reopenable_deliveries
-- Returns the deliveries of these jobs that a replay or a backfill names. The first branch has those that ended without
-- success. The second has one for each subscriber without an open delivery, whether or not it had one.
with job as (
    select id, pipeline_id, size_bytes, is_open, case
        when :deliveries::text <> 'byStatus' then :deliveries
        when is_open or exists (select from undelivered where job_id = j.id and status = 'failed' offset 0) then 'failed'
        when exists (select from cancelled_jobs where job_id = j.id offset 0) then 'cancelled'
        else 'all'
    end as named
    from jobs j, lateral (select exists (select from open_deliveries where job_id = j.id offset 0) offset 0) o (is_open)
    where id = any(:job_ids::uuid[])
), wanted as (
    select j.id as job_id, u.subscriber_id
    from job j, lateral (select subscriber_id from unsuccessful_deliveries where job_id = j.id and status = j.named offset 0) u
    union all
    select j.id, s.id from job j join subscribers s using (pipeline_id)
    where named not in ('failed', 'cancelled') and (:subscriber_id::uuid is null or s.id = :subscriber_id)
        and not exists (select from pending_jobs where job_id = j.id offset 0)
        and not exists (select from stopped_jobs where job_id = j.id offset 0)
        and not exists (select from open_deliveries where job_id = j.id and subscriber_id = s.id offset 0)
        and (named = 'all' or (named = 'succeeded') = (
            exists (select from attempts where job_id = j.id and subscriber_id = s.id and error is null offset 0)
            and not exists (select from undelivered where job_id = j.id and subscriber_id = s.id and status = 'failed' offset 0)
        ))
)
select w.job_id::text, s.id::text as subscriber_id, s.disabled, s.has_when, s.ordered, j.size_bytes, j.is_open as is_job_open
from wanted w join job j on j.id = w.job_id join subscribers s on s.id = w.subscriber_id
where s.deleted_at is null and (:subscriber_id::uuid is null or s.id = :subscriber_id)
order by w.job_id, s.id;

-- name: rerun_stopped_jobs
with stopped as (
    delete from undelivered where job_id = any(:job_ids::uuid[]) and subscriber_id is null and not actions_ran
    returning job_id, pipeline_id, status
)
insert into pending_jobs (job_id, pipeline_id, seq, only_subscriber_id, ignores_when, earlier_status, operation_id)
select job_id, pipeline_id, first_replay_seq() + nextval('job_order'), :subscriber_id, :ignore_when, status, :operation_id
from (select * from stopped order by job_id) s;

-- name: reopen_deliveries
-- Opens them as held, so that they go out at the subscriber's pace, and never stand in a queue ahead of live traffic.
-- A subscriber's own actions run first, unless what it was sent before is to be sent again.
-- The state version is random, since a message from before the delivery ended may still be in a delay queue.
insert into open_deliveries (
    job_id, subscriber_id, pipeline_id, elements, order_key, attempts, earlier_failure, state, operation_id, state_version, seq
)
select *, :operation_id::uuid, (2 ^ 29 * (1 + random()))::integer, first_replay_seq() + nextval('job_order') from (
    select w.job_id, s.id, s.pipeline_id, w.elements, w.order_key,
        (select coalesce(max(attempt), 0) from attempts where job_id = w.job_id and subscriber_id = s.id),
        (select cause from undelivered where job_id = w.job_id and subscriber_id = s.id and status = 'failed'),
        case
            when not s.has_actions and r.job_id is null then 'held'
            when :reprocess or r.job_id is not null and r.input_hash is null or not exists (
                select from attempts where job_id = w.job_id and subscriber_id = s.id and (error like 'Not sent:%') is not true
            ) then 'preparing'
            else 'held'
        end
    from unnest(:job_id::uuid[], :subscriber_id::uuid[], :elements::bytea[], :order_key::bigint[])
        w(job_id, subscriber_id, elements, order_key)
    join subscribers s on s.id = w.subscriber_id
    left join lateral (select * from subscriber_results where job_id = w.job_id and subscriber_id = s.id offset 0) r on true
    order by w.job_id
) in_order
on conflict do nothing
returning job_id::text;

-- name: delete_reopened_endings
-- The insert before this may have waited for a delivery that was just failing. Only a later statement sees that failure.
delete from undelivered u
where job_id = any(:job_ids::uuid[]) and exists (
    select from open_deliveries d
    where d.job_id = u.job_id and (u.subscriber_id is null or d.subscriber_id = u.subscriber_id) offset 0
);

-- name: replace_bodies
with masked as (
    update payloads
    set content_type = :content_type, body = :body, withheld = :withheld, split_version = :split_version
    where job_id = :job_id
), removed as (
    delete from results where job_id = :job_id and :result_body::bytea is null
)
insert into results (job_id, content_type, body) select :job_id, :result_content_type, :result_body where :result_body is not null
on conflict (job_id) do update set content_type = excluded.content_type, body = excluded.body;
