-- name: begin_cancelling
update subscribers set cancel_before = clock_timestamp(), cancel_cause = :cause where id = any(:subscriber_ids::uuid[]);

-- name: cancel_deliveries
-- Passes over locked rows, so that it never waits for a notifier. Returns the ids of the jobs, in order. A delivery that a
-- splitter is adding right now is missed here, and the release loop ends that one.
with cancelled as (
    delete from open_deliveries d using subscribers s
    where s.id = d.subscriber_id and d.ctid = any(array(
        select d.ctid from open_deliveries d join subscribers s on s.id = d.subscriber_id
        where d.subscriber_id = any(:subscriber_ids::uuid[]) and d.created_at < s.cancel_before and d.job_id >= :from_id
        order by d.job_id limit :limit for update of d skip locked
    ))
    returning d.job_id, d.subscriber_id, d.pipeline_id, d.earlier_failure, s.cancel_cause
), noted as ({note})
select job_id::text from cancelled order by cancelled.job_id;

-- name: end_cancelling_if_done
-- The subscribers must be locked, so that no new cancellation begins between the check and the change.
update subscribers set cancel_before = null, cancel_cause = null
where id in (
    select unnest(:subscriber_ids::uuid[])
    except
    select subscriber_id from open_deliveries d join subscribers s on s.id = d.subscriber_id
    where d.subscriber_id = any(:subscriber_ids::uuid[]) and d.created_at < s.cancel_before
);

-- name: lock_subscribers
select from subscribers where id = any(:subscriber_ids::uuid[]) order by id for no key update;

-- name: list_cancelling_subscribers
select pipeline_id::text, array_agg(id::text) as subscriber_ids from subscribers
where cancel_before is not null group by pipeline_id;

-- name: begin_reordering
update subscribers set reorder_since = clock_timestamp() where id = any(:subscriber_ids::uuid[]);

-- name: list_reordering_subscribers
select id::text as subscriber_id, pipeline_id::text, reorder_since as since from subscribers where reorder_since is not null;

-- name: draw_job_seq
select nextval('job_order');

-- name: has_pending_job_before
select exists (
    select from pending_jobs
    where pipeline_id = (select pipeline_id from subscribers where id = :subscriber_id)
        and needs_sandbox in (false, true) and seq < :seq
);

-- name: list_open_jobs
select job_id::text, (select size_bytes from jobs where id = job_id) as size_bytes from open_deliveries d
where subscriber_id = :subscriber_id and job_id > :after_id and (seq < :before_seq or seq >= first_replay_seq())
order by d.job_id limit :limit;

-- name: set_order_keys_if_reordering
-- Passes over locked rows, so that it never waits for a notifier. Returns whether there were any.
with wanted as (
    select d.ctid, k.order_key from unnest(:job_ids::uuid[], :order_keys::bigint[]) k(job_id, order_key)
    join open_deliveries d on d.job_id = k.job_id and d.subscriber_id = :subscriber_id
    where d.order_key is distinct from k.order_key
        and exists (select from subscribers where id = :subscriber_id and reorder_since = :since)
), changed as (
    update open_deliveries d set order_key = wanted.order_key from wanted
    where d.ctid = wanted.ctid and d.ctid = any(array(
        select ctid from open_deliveries where ctid = any(array(select ctid from wanted)) for update skip locked
    ))
    returning 1
)
select (select count(*) from changed) < (select count(*) from wanted);

-- name: end_reordering_if_unchanged
update subscribers set reorder_since = null where id = :subscriber_id and reorder_since = :since;
