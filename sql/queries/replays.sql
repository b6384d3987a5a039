-- name: replayable_failed
-- Each replayable_… query names the jobs of pipeline $1, with ids between $3 and $4, that a replay would touch.
-- $2 narrows it to one subscriber.
select distinct job_id from undelivered u
where pipeline_id = $1 and status = 'failed' and job_id > $3 and job_id < $4
    and ($2::uuid is null or subscriber_id = $2)
    and (subscriber_id is null or subscriber_id in (select id from subscribers where pipeline_id = $1 and deleted_at is null))

-- name: replayable_filtered
select job_id from filtered_jobs where pipeline_id = $1 and $2::uuid is null and job_id > $3 and job_id < $4

-- name: replayable_completed
select job_id from completed_jobs j
where pipeline_id = $1 and job_id > $3 and job_id < $4 and (
    exists (
        select from subscribers s
        where s.pipeline_id = $1 and s.deleted_at is null and ($2::uuid is null or s.id = $2) and not s.has_when
    ) or exists (
        select from attempts a join subscribers s on s.id = a.subscriber_id
        where a.job_id = j.job_id and s.deleted_at is null and ($2::uuid is null or s.id = $2)
    )
)

-- name: keep_jobs
-- Keeps retention away from them until the commit.
select id::text from jobs where id = any($1::uuid[]) order by jobs.id for no key update;

-- name: rerun_stopped_jobs
-- Makes jobs that their actions stopped with one of the statuses in $2 pending again.
with stopped as (
    delete from undelivered where job_id = any($1::uuid[]) and subscriber_id is null and status = any($2::text[])
    returning job_id, pipeline_id
)
insert into pending_jobs (job_id, pipeline_id, seq)
select job_id, pipeline_id, first_replay_seq() + nextval('job_order') from (select * from stopped order by job_id) s
returning job_id::text, date_part('epoch', queued_at) as queued_at;

-- name: reopen_deliveries
-- Opens them as held, so they go out at the subscriber's pace and never stand in a queue ahead of live traffic.
-- $3 widens it from the failed ones to all, except that a subscriber's `when` is overruled only by $4.
with failed as (
    select job_id, subscriber_id from undelivered where job_id = any($1::uuid[]) and status = 'failed'
), wanted as (
    select job_id, subscriber_id from failed
    union
    select j.id, s.id from jobs j join subscribers s using (pipeline_id)
    where $3 and j.id = any($1::uuid[]) and ($2::uuid is null or s.id = $2)
        and not exists (select from pending_jobs where job_id = j.id offset 0)
        and not exists (select from undelivered where job_id = j.id and subscriber_id is null offset 0)
        and ($4 or not s.has_when or exists (select from attempts where job_id = j.id and subscriber_id = s.id offset 0))
), opened as (
    insert into open_deliveries (job_id, subscriber_id, pipeline_id, order_key, attempts, state, ticket, seq)
    -- A message from its earlier life may still be in a retry queue, and must not hold a valid ticket.
    select *, 'held', (2 ^ 29 * (1 + random()))::integer, first_replay_seq() + nextval('job_order') from (
        select w.job_id, s.id, s.pipeline_id, case when s.ordered then 0 end,
            (select coalesce(max(attempt), 0) from attempts where job_id = w.job_id and subscriber_id = s.id)
        from wanted w join subscribers s on s.id = w.subscriber_id
        where s.deleted_at is null and ($2::uuid is null or s.id = $2)
        order by w.job_id
    ) in_order
    on conflict do nothing
    returning job_id, subscriber_id
), forgotten as (
    delete from undelivered u using opened o where looked_up(u.job_id, o.job_id) and u.subscriber_id = o.subscriber_id
)
select count(distinct job_id) from opened;

-- name: add_replay
insert into replays (id, pipeline_id, subscriber_id, after_id, before_id, status) values ($1, $2, $3, $4, $5, $6);

-- name: lock_replay
-- Replay $1, or else any whose pipeline has no replayed jobs pending, so that those cannot flood the jobs queue.
select id::text, pipeline_id::text, subscriber_id::text, after_id::text, before_id::text, status,
    (select count(*) from subscribers s where s.pipeline_id = r.pipeline_id and s.deleted_at is null) as subscribers
from replays r
where id = $1::uuid or $1 is null
    and not exists (select from pending_jobs p where p.pipeline_id = r.pipeline_id and p.seq >= first_replay_seq())
order by random() limit 1 for update skip locked;

-- name: advance_replay
update replays set after_id = $2 where id = $1;

-- name: finish_replay
delete from replays where id = $1;
