-- name: requeue_jobs_if_overdue
update pending_jobs set queued_at = now()
where job_id = any(array(
    select job_id from pending_jobs where replica_id is null and queued_at < :before
    order by seq limit :limit for update skip locked
))
returning job_id::text, date_part('epoch', now()) as queued_at;

-- name: requeue_deliveries_if_overdue
-- The state version stays, so whichever of the two messages comes first is the one that counts.
update open_deliveries set state = 'queued', due_at = now()
where ctid = any(array(
    select ctid from open_deliveries where state in ('queued', 'retrying') and due_at < :before
    order by due_at limit :limit for update skip locked
))
returning job_id::text, subscriber_id::text, state_version, date_part('epoch', now()) as queued_at;

-- name: rescue_claims_of_dead_replicas
with live as ({live}), jobs as (
    update pending_jobs set replica_id = null
    where replica_id is not null and replica_id not in (select id from live) returning 1
), deliveries as (
    update open_deliveries set state = 'held', replica_id = null, state_version = state_version + 1
    where state = 'sending' and replica_id not in (select id from live) returning 1
)
select (select count(*) from jobs) + (select count(*) from deliveries);
