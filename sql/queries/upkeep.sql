-- name: beat
-- Says that a replica lives, and adds what it has counted to the charts.
with counted as (
    insert into traffic (minute, measure, count)
    select date_trunc('minute', now()), * from unnest($6::text[], $7::bigint[]) order by 2
    on conflict (minute, measure) do update set count = traffic.count + excluded.count
)
insert into replicas (id, role, host, pid, seen_at, reached_at) values ($1, $2, $3, $4, now(), to_timestamp($5))
on conflict (id) do update set seen_at = now(), reached_at = excluded.reached_at;

-- name: leave
delete from replicas where id = $1;

-- name: get_progress
-- The time, and how far the live replicas of a role have come through their queue.
select now(), (select max(reached_at) from live_replicas where role = $1) as reached_at;

-- name: requeue_jobs_if_overdue
update pending_jobs set queued_at = now()
where job_id = any(array(
    select job_id from pending_jobs where replica_id is null and queued_at < $1
    order by seq limit $2 for update skip locked
))
returning job_id::text, date_part('epoch', now());

-- name: requeue_deliveries_if_overdue
-- The ticket stays, so whichever message comes first is the one that counts.
update open_deliveries set state = 'queued', due_at = now()
where ctid = any(array(
    select ctid from open_deliveries where state in ('queued', 'retrying') and due_at < $1
    order by due_at limit $2 for update skip locked
))
returning job_id::text, subscriber_id::text, ticket, date_part('epoch', now());

-- name: free_work_of_dead_replicas
with live as (
    select id from live_replicas
), jobs as (
    update pending_jobs set replica_id = null
    where replica_id is not null and replica_id not in (select id from live) returning 1
), deliveries as (
    update open_deliveries set state = 'held', replica_id = null, ticket = ticket + 1
    where state = 'sending' and replica_id not in (select id from live) returning 1
)
select (select count(*) from jobs) as jobs, (select count(*) from deliveries) as deliveries;

-- name: list_old_jobs
select id::text from jobs where id > $1 and id < $2 order by jobs.id limit $3;

-- name: lock_expired_jobs
select id::text from jobs where id = any($1::uuid[]) and has_expired(id, $2) order by jobs.id for update skip locked;

-- name: delete_jobs_if_expired
with finished as (
    select array_agg(id) as ids from unnest($1::uuid[]) id where has_expired(id, $2)
), payload as (
    delete from payloads where job_id = any((select ids from finished)::uuid[])
), result as (
    delete from results where job_id = any((select ids from finished)::uuid[])
), attempt as (
    delete from attempts where job_id = any((select ids from finished)::uuid[])
), ending as (
    delete from undelivered where job_id = any((select ids from finished)::uuid[])
), job as (
    delete from jobs where id = any((select ids from finished)::uuid[])
)
select coalesce(cardinality(ids), 0) from finished;

-- name: delete_expired_repeat_keys
with deleted as (
    delete from repeat_keys
    where job_id < $1 and key = any(array(select key from repeat_keys where job_id < $1 order by job_id limit $2))
    returning 1
)
select count(*) from deleted;

-- name: delete_leftovers
-- A deleted subscriber or pipeline goes, with its secrets, once no job can refer to it.
with old_traffic as (
    delete from traffic where minute < now() - interval '25 hours'
), old_replicas as (
    delete from replicas where seen_at < now() - interval '1 hour'
), old_subscribers as (
    delete from subscribers s
    where deleted_at < now() - interval '1 hour' and coalesce((
        select ('x' || left(replace(id::text, '-', ''), 12))::bit(48)::bigint / 1000
        from jobs where pipeline_id = s.pipeline_id order by id limit 1
    ) > date_part('epoch', deleted_at) + 3600, true)
        and not exists (select from open_deliveries where subscriber_id = s.id)
)
delete from pipelines p
where deleted_at < now() - interval '1 hour' and not exists (select from jobs where pipeline_id = p.id offset 0)
    and not exists (select from subscribers where pipeline_id = p.id);

-- name: take_alerts_if_due
-- All alerts of one type, grouped by subscriber, once the oldest has waited $1 s and none went out for $2 s.
with due as (
    select type from alerts a
    group by type
    having min(raised_at) < now() - $1 * interval '1 second'
        and not exists (select from alert_rounds r where r.type = a.type and sent_at > now() - $2 * interval '1 second')
    order by min(raised_at) limit 1
), round as (
    insert into alert_rounds as r (type, sent_at) select type, now() from due
    on conflict (type) do update set sent_at = now() where r.sent_at <= now() - $2 * interval '1 second'
    returning type
), taken as (
    delete from alerts where type = (select type from round) returning *
)
select t.type, s.id::text, s.name, s.display_url, s.pipeline_id::text, p.name as pipeline_name, count(*),
    max(t.raised_at) as raised_at, max(t.job_id::text) as job_id, max(t.cause) as cause
from taken t join subscribers s on s.id = t.subscriber_id join pipelines p on p.id = s.pipeline_id
group by t.type, s.id, p.id order by min(t.raised_at);

-- name: list_alert_pipelines
select id::text, version from pipelines where takes_alerts and deleted_at is null for share;
