-- name: wake_subscribers
-- Ends their Retry-After. For those that are down, the next probe falls due now.
update subscribers set quiet_until = null, probe_at = least(probe_at, now())
where id = any(array(
    select id from subscribers where id = any(:subscriber_ids::uuid[]) and (down_since is not null or quiet_until > now())
    order by id for no key update
));

-- name: retry_deliveries
-- Hands the retries among these jobs' deliveries to the release loop, and returns all that are open. A locked row is
-- passed over, since it is being claimed.
with open as (
    select d.ctid, d.job_id, d.subscriber_id, s.paused, s.down_since is not null as is_down
    from open_deliveries d join subscribers s on s.id = d.subscriber_id
    where d.job_id = any(:job_ids::uuid[]) and (:subscriber_id::uuid is null or d.subscriber_id = :subscriber_id)
), held as (
    update open_deliveries set state = 'held', state_version = state_version + 1
    where ctid = any(array(
        select ctid from open_deliveries where ctid = any(array(select ctid from open where not paused)) and state = 'retrying'
        for update skip locked
    ))
)
select job_id::text, subscriber_id::text, paused, is_down from open;

-- name: hold_retries
-- Returns the subscribers that have more retries than the limit let through.
with held as (
    update open_deliveries set state = 'held', state_version = state_version + 1
    where ctid = any(array(
        select ctid from open_deliveries where subscriber_id = any(:subscriber_ids::uuid[]) and state = 'retrying'
        limit :limit for update skip locked
    ))
    returning job_id, subscriber_id
)
select distinct subscriber_id::text from open_deliveries
where (select count(*) from held) = :limit and subscriber_id = any(:subscriber_ids::uuid[]) and state = 'retrying'
    and (job_id, subscriber_id) not in (select * from held);

-- name: note_cancelled
-- A part of other queries, which delete the deliveries as `cancelled`. A replayed delivery that had failed is failed again.
insert into undelivered (job_id, subscriber_id, pipeline_id, status, cause)
select job_id, subscriber_id, pipeline_id, case when earlier_failure is null then 'cancelled' else 'failed' end,
    coalesce(earlier_failure, cancel_cause)
from cancelled
on conflict do nothing

-- name: cancel_deliveries_of_jobs
-- Passes over locked rows, so that it never waits for a notifier. Returns each job, and whether it has such a row left.
with open as (
    select ctid, job_id from open_deliveries
    where job_id = any(:job_ids::uuid[]) and (:subscriber_id::uuid is null or subscriber_id = :subscriber_id)
        and (:operation_id::uuid is null or operation_id = :operation_id and not is_tried and state <> 'sending')
), cancelled as (
    delete from open_deliveries
    where ctid = any(array(select ctid from open_deliveries where ctid = any(array(select ctid from open)) for update skip locked))
    returning ctid, job_id, subscriber_id, pipeline_id, earlier_failure, :cause::text as cancel_cause
), noted as ({note})
select o.job_id::text, bool_or(c.ctid is null) as has_rest
from open o left join cancelled c using (ctid) group by o.job_id order by o.job_id;
