-- name: get_queue_states
with live as ({live}), in_broker as not materialized (
    select * from open_deliveries where state in ('queued', 'retrying')
)
select q as queue, date_part('epoch', now()) as now,
    (select date_part('epoch', due_at) from in_broker where queue = q order by due_at limit 1) as oldest_due_at,
    (select pipeline_id::text from in_broker where queue = q order by due_at desc limit 1) as pipeline_id,
    (select coalesce(max(consumed_up_to[q + 1]), 0) from live) as consumed_up_to,
    (select min(working_on[q + 1]) from live) as working_on
from generate_series(0, :queues::integer - 1) q;

-- name: requeue_deliveries_if_overdue
-- The state version stays, so whichever of the two messages comes first is the one that counts.
update open_deliveries set state = 'queued', due_at = now()
where ctid = any(array(
    select ctid from open_deliveries
    where state in ('queued', 'retrying') and queue = :queue and due_at < to_timestamp(:before)
    order by due_at limit :limit for update skip locked
))
returning job_id::text, subscriber_id::text, state_version, queue, date_part('epoch', now()) as queued_at;

-- name: rescue_claims_of_dead_replicas
with live as ({live}), jobs as (
    update pending_jobs set replica_id = null, rescues = rescues + 1
    where replica_id is not null and replica_id not in (select id from live) returning 1
), deliveries as (
    update open_deliveries set state = 'held', replica_id = null, state_version = state_version + 1, rescues = rescues + 1
    where state = 'sending' and replica_id is not null and replica_id not in (select id from live) returning 1
), preparing as (
    update open_deliveries set replica_id = null, rescues = rescues + 1
    where state = 'preparing' and replica_id is not null and replica_id not in (select id from live) returning 1
)
select (select count(*) from jobs) + (select count(*) from deliveries) + (select count(*) from preparing);

-- name: end_abandoned_transactions
-- A backend that waits for its client in the middle of a statement counts as active, so no timeout ends its transaction.
-- One between two statements may be allowed a minute, so it is ended if its replica has died since it began. The
-- connection is named after the replica, and PostgreSQL keeps 63 bytes of that name.
select application_name from pg_stat_activity
where case
    when datname = current_database() and usename = current_user and application_name like 'fanpost %'
        and backend_xid is not null and wait_event in ('ClientRead', 'ClientWrite')
        and state_change < now() - :timeout_s * interval '1 second'
        and (state = 'active' or (
            select max(seen_at) from replicas
            where starts_with(application_name || ' ', left(format('fanpost %s %s:%s ', role, host, pid), 63))
        ) between xact_start - :timeout_s * interval '1 second' and now() - :timeout_s * interval '1 second')
    then pg_terminate_backend(pid)
end;
