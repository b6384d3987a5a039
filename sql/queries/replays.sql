-- name: replayable_ended
-- Each replayable_… query names the jobs of pipeline $1, with ids between $3 and $4, that a replay may touch. $2 narrows
-- it to one subscriber. This one is for the status $5, failed or cancelled, and goes by deliveries.
select distinct job_id from undelivered u
where pipeline_id = $1 and status = $5 and job_id > $3 and job_id < $4 and (
    subscriber_id is null
    or subscriber_id in (
        select id from subscribers
        where pipeline_id = $1 and deleted_at is null and not disabled and ($2::uuid is null or id = $2)
    ) and (status = 'failed' or not exists (
        select from attempts a where a.job_id = u.job_id and a.subscriber_id = u.subscriber_id and a.error is null
    ))
)

-- name: replayable_whole
-- The status, completed or filtered, picks a view. Unless $5 overrules it, a `when` that skipped a job and has not
-- changed since would skip it again.
with wanted as (
    select id, has_when and not $5 as has_when, when_since_id from subscribers
    where pipeline_id = $1 and deleted_at is null and not disabled and ($2::uuid is null or id = $2)
)
select job_id from {status}_jobs j
where pipeline_id = $1 and job_id > $3 and job_id < $4 and (
    exists (select from wanted where not has_when)
    or job_id < (select when_since_id from wanted order by when_since_id desc limit 1)
    or exists (select from stopped_jobs s where s.job_id = j.job_id offset 0)
    or exists (select from attempts a where a.job_id = j.job_id and a.subscriber_id in (select id from wanted) offset 0)
)

-- name: get_latest_when_change
-- Jobs of pipeline $1 with a lower id may be judged otherwise today, by subscriber $2 or by any.
select when_since_id::text from subscribers
where pipeline_id = $1 and deleted_at is null and not disabled and has_when and ($2::uuid is null or id = $2)
order by subscribers.when_since_id desc limit 1;

-- name: keep_jobs
-- Keeps retention and other replays away from them until the commit.
select id::text from jobs where id = any($1::uuid[]) order by jobs.id for no key update;

-- name: find_stopped_jobs
select job_id::text from stopped_jobs where job_id = any($1::uuid[]) and status = any($2::text[]);

-- name: find_replay_candidates
-- The deliveries of these jobs that ended with status $3 or, without one, all that are not open. $2 names a subscriber.
with wanted as (
    select job_id, subscriber_id from undelivered u
    where job_id = any($1::uuid[]) and status = $3::text and (status = 'failed' or not exists (
        select from attempts a where a.job_id = u.job_id and a.subscriber_id = u.subscriber_id and a.error is null
    ))
    union all
    select j.id, s.id from jobs j join subscribers s using (pipeline_id)
    where $3 is null and j.id = any($1::uuid[]) and ($2::uuid is null or s.id = $2)
        and not exists (select from pending_jobs where job_id = j.id offset 0)
        and not exists (select from stopped_jobs where job_id = j.id offset 0)
        and not exists (select from open_deliveries where job_id = j.id and subscriber_id = s.id offset 0)
)
select w.job_id::text, s.id::text as subscriber_id, s.disabled,
    case when s.has_when then s.settings end as settings,
    (select size_bytes from jobs where id = w.job_id) as size_bytes
from wanted w join subscribers s on s.id = w.subscriber_id
where s.deleted_at is null and ($2::uuid is null or s.id = $2)
order by w.job_id, s.id;

-- name: rerun_stopped_jobs
-- Makes jobs that their actions stopped pending again.
with stopped as (
    delete from undelivered where job_id = any($1::uuid[]) and subscriber_id is null and not actions_ran
    returning job_id, pipeline_id, status
)
insert into pending_jobs (job_id, pipeline_id, seq, only_subscriber_id, ignores_when, earlier_status)
select job_id, pipeline_id, first_replay_seq() + nextval('job_order'), $2, $3, status
from (select * from stopped order by job_id) s
returning job_id::text, date_part('epoch', queued_at) as queued_at;

-- name: reopen_deliveries
-- Opens them as held, so they go out at the subscriber's pace and never stand in a queue ahead of live traffic.
insert into open_deliveries (job_id, subscriber_id, pipeline_id, elements, order_key, attempts, state, ticket, seq)
-- A message from its earlier life may still be in a retry queue, and must not hold a valid ticket.
select *, 'held', (2 ^ 29 * (1 + random()))::integer, first_replay_seq() + nextval('job_order') from (
    select w.job_id, s.id, s.pipeline_id, w.elements, case when s.ordered then 0 end,
        (select coalesce(max(attempt), 0) from attempts where job_id = w.job_id and subscriber_id = s.id)
    from unnest($1::uuid[], $2::uuid[], $3::bytea[]) w(job_id, subscriber_id, elements)
    join subscribers s on s.id = w.subscriber_id
    order by w.job_id
) in_order
on conflict do nothing
returning job_id::text;

-- name: forget_reopened_endings
-- A statement of its own, so that it sees the ending of a delivery that failed while the one before waited for its row.
delete from undelivered u
where job_id = any($1::uuid[]) and exists (
    select from open_deliveries d
    where d.job_id = u.job_id and (u.subscriber_id is null or d.subscriber_id = u.subscriber_id) offset 0
);

-- name: add_replay
insert into replays (id, pipeline_id, subscriber_id, after_id, before_id, status, ignores_when)
values ($1, $2, $3, $4, $5, $6, $7);

-- name: lock_replay
-- Replay $1, or else any whose pipeline has no replayed jobs pending, so that those cannot flood the jobs queue.
select id::text, pipeline_id::text, subscriber_id::text, after_id::text, before_id::text, status, ignores_when,
    (select count(*) from subscribers s where s.pipeline_id = r.pipeline_id and s.deleted_at is null) as subscribers
from replays r
where id = $1::uuid or $1 is null
    and not exists (select from pending_jobs p where p.pipeline_id = r.pipeline_id and p.seq >= first_replay_seq())
order by random() limit 1 for update skip locked;

-- name: advance_replay
update replays set after_id = $2 where id = $1;

-- name: finish_replay
delete from replays where id = $1;
