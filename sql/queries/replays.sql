-- name: replayed_subscribers
-- A part of other queries: the subscribers that a replay of a pipeline may send to.
select id, has_when and not :ignore_when as has_when, when_since_id from subscribers
where pipeline_id = :pipeline_id and deleted_at is null and not disabled
    and (:subscriber_id::uuid is null or id = :subscriber_id)

-- name: jobs_with_ended_deliveries
-- A part of other queries: the jobs that a replay of what failed, or of what was cancelled, may touch.
-- Each half has the limit too, or every slice would read all the jobs that are left.
(
    select distinct job_id from unsuccessful_deliveries
    where pipeline_id = :pipeline_id and status = :status and job_id > :after_id and job_id < :before_id
        and (subscriber_id in (select id from ({subscribers}) s)) is true
    order by job_id limit :limit
) union (
    select job_id from stopped_jobs
    where pipeline_id = :pipeline_id and status = :status and job_id > :after_id and job_id < :before_id
    order by job_id limit :limit
)

-- name: whole_jobs
-- A part of other queries: the completed or filtered jobs that a replay may touch. A `when` that skipped a job, and has not
-- changed since, would skip it again.
with wanted as ({subscribers})
select job_id from {status}_jobs j
where pipeline_id = :pipeline_id and job_id > :after_id and job_id < :before_id and (
    exists (select from wanted where not has_when)
    or job_id < (select when_since_id from wanted order by when_since_id desc limit 1)
    or exists (select from stopped_jobs s where s.job_id = j.job_id offset 0)
    or exists (select from attempts a where a.job_id = j.job_id and a.subscriber_id in (select id from wanted) offset 0)
)

-- name: count_replayable_jobs
select count(*) from ({jobs}) j;

-- name: list_replayable_jobs
select job_id::text from ({jobs}) j order by j.job_id limit :limit;

-- name: get_latest_when_change
select when_since_id::text from ({subscribers}) s where has_when order by s.when_since_id desc limit 1;

-- name: lock_jobs
-- Locks the jobs until the commit, so that retention and other replays cannot touch them.
select id::text from jobs where id = any(:job_ids::uuid[]) order by jobs.id for no key update;

-- name: find_stopped_jobs
select job_id::text from stopped_jobs where job_id = any(:job_ids::uuid[]) and status = any(:statuses::text[]);

-- name: find_reopenable_deliveries
-- Returns the deliveries of these jobs that ended with the status. Without a status, returns one for each subscriber
-- that has no open delivery.
with wanted as (
    select job_id, subscriber_id from unsuccessful_deliveries where job_id = any(:job_ids::uuid[]) and status = :status::text
    union all
    select j.id, s.id from jobs j join subscribers s using (pipeline_id)
    where :status is null and j.id = any(:job_ids::uuid[]) and (:subscriber_id::uuid is null or s.id = :subscriber_id)
        and not exists (select from pending_jobs where job_id = j.id offset 0)
        and not exists (select from stopped_jobs where job_id = j.id offset 0)
        and not exists (select from open_deliveries where job_id = j.id and subscriber_id = s.id offset 0)
)
select w.job_id::text, s.id::text as subscriber_id, s.disabled, s.has_when, s.ordered,
    (select size_bytes from jobs where id = w.job_id) as size_bytes
from wanted w join subscribers s on s.id = w.subscriber_id
where s.deleted_at is null and (:subscriber_id::uuid is null or s.id = :subscriber_id)
order by w.job_id, s.id;

-- name: rerun_stopped_jobs
with stopped as (
    delete from undelivered where job_id = any(:job_ids::uuid[]) and subscriber_id is null and not actions_ran
    returning job_id, pipeline_id, status
)
insert into pending_jobs (job_id, pipeline_id, seq, only_subscriber_id, ignores_when, earlier_status)
select job_id, pipeline_id, first_replay_seq() + nextval('job_order'), :subscriber_id, :ignore_when, status
from (select * from stopped order by job_id) s;

-- name: reopen_deliveries
-- Opens them as held, so that they go out at the subscriber's pace, and never stand in a queue ahead of live traffic.
-- The state version is random, since a message from before the delivery ended may still be in a delay queue.
insert into open_deliveries (
    job_id, subscriber_id, pipeline_id, elements, order_key, attempts, earlier_failure, state, state_version, seq
)
select *, 'held', (2 ^ 29 * (1 + random()))::integer, first_replay_seq() + nextval('job_order') from (
    select w.job_id, s.id, s.pipeline_id, w.elements, w.order_key,
        (select coalesce(max(attempt), 0) from attempts where job_id = w.job_id and subscriber_id = s.id),
        (select cause from undelivered where job_id = w.job_id and subscriber_id = s.id and status = 'failed')
    from unnest(:job_id::uuid[], :subscriber_id::uuid[], :elements::bytea[], :order_key::bigint[])
        w(job_id, subscriber_id, elements, order_key)
    join subscribers s on s.id = w.subscriber_id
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

-- name: add_replay
insert into replays (id, pipeline_id, subscriber_id, after_id, before_id, status, ignores_when)
values (:id, :pipeline_id, :subscriber_id, :after_id, :before_id, :status, :ignore_when);

-- name: lock_next_replay
-- It passes over a pipeline that has replayed jobs pending, so that a replay cannot flood the jobs queue.
select id::text, pipeline_id::text, subscriber_id::text, after_id::text, before_id::text, status, ignores_when as ignore_when
from replays r
where not exists (
    select from pending_jobs p
    where p.pipeline_id = r.pipeline_id and p.needs_sandbox in (false, true) and p.seq >= first_replay_seq()
)
order by random() limit 1 for update skip locked;

-- name: advance_replay
update replays set after_id = :after_id where id = :id;

-- name: finish_replay
delete from replays where id = :id;
