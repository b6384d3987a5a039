-- name: claim_deliveries_if_unchanged
-- Claims each delivery for the replica. Unless the release loop has chosen them, some are held instead: those that have
-- an order key, and those whose subscriber has a reason to wait, in its row or on this replica.
-- A pull claims them under a lease, and for no replica.
update open_deliveries d
set state_version = d.state_version + 1, lease = case when :lease_s::float8 is not null then tstzrange(
    statement_timestamp(), statement_timestamp() + :lease_s * interval '1 second'
) end, (state, replica_id) = (
    select case when may_send then 'sending' else 'held' end, case when may_send then :replica_id::uuid end
    from (select :are_released or not (m.must_hold or d.order_key is not null) as may_send) decision
)
from (
    select m.*, s.version, s.must_hold or m.subscriber_id = any(:overflowing_ids::uuid[]) as must_hold
    from unnest(:job_id::uuid[], :subscriber_id::uuid[], :state_version::integer[], :wants_body::boolean[])
        m(job_id, subscriber_id, state_version, wants_body)
    cross join lateral (
        select version,
            must_hold or pull or cancel_before is not null or reorder_since is not null or (quiet_until > now()) is true
        from subscribers where id = m.subscriber_id offset 0
    ) s (version, must_hold)
) m
where index_equals(d.job_id, m.job_id) and d.subscriber_id = m.subscriber_id and d.state_version = m.state_version
returning d.job_id::text, d.subscriber_id::text, d.state_version,
    case when d.state = 'held' then d.pipeline_id::text end as held_pipeline_id,
    m.version as subscriber_version, d.attempts, d.is_tried, d.failures, d.rescues, d.elements,
    d.seq >= first_replay_seq() as is_replayed,
    case when m.wants_body and d.state = 'sending' then (select b from ({bodies} where p.job_id = d.job_id) b) end as body;

-- name: record_attempts
-- Logs each attempt. If the delivery is still the replica's, also moves it to its next state.
with tried as (
    select *, to_timestamp(started_at) as attempted_at from unnest(
        :job_id::uuid[], :subscriber_id::uuid[], :state_version::integer[], :attempt::integer[], :next_state::text[],
        :failures::integer[], :delay_s::float8[], :started_at::float8[], :duration_ms::integer[], :status_code::smallint[],
        :error::text[], :response::bytea[], :url::text[], :elements::bytea[]
    ) t(
        job_id, subscriber_id, state_version, attempt, next_state, failures, delay_s, started_at, duration_ms, status_code,
        error, response, url, elements
    )
), postponed as (
    update open_deliveries d
    set state = t.next_state, replica_id = null, state_version = d.state_version + 1, attempts = t.attempt,
        is_tried = true, queue = 0, rescues = 0, failures = t.failures, due_at = now() + t.delay_s * interval '1 second',
        first_tried_at = coalesce(d.first_tried_at, case when t.failures > 0 then t.attempted_at end)
    from tried t
    where t.next_state in ('retrying', 'held')
        and index_equals(d.job_id, t.job_id) and d.subscriber_id = t.subscriber_id and d.state_version = t.state_version
    returning d.job_id
), closed as (
    delete from open_deliveries d using tried t
    where t.next_state in ('succeeded', 'failed', 'cancelled')
        and index_equals(d.job_id, t.job_id) and d.subscriber_id = t.subscriber_id and d.state_version = t.state_version
    returning d.job_id, d.subscriber_id, d.pipeline_id, t.next_state, t.error
), logged as (
    -- A delivery that is no longer the replica's may have been erased with its job, or its job's bodies dropped.
    insert into attempts (
        job_id, subscriber_id, attempted_at, attempt, duration_ms, status_code, url, error, response, elements
    )
    select job_id, subscriber_id, attempted_at, attempt, duration_ms, status_code, url, error,
        case when has_bodies then response end, elements
    from tried t, lateral (
        select case when (job_id in (select job_id from postponed union all select job_id from closed)) is true then true else (
            select bodies_dropped_at is null from jobs where id = t.job_id for key share
        ) end offset 0
    ) job (has_bodies)
    where has_bodies is not null
    on conflict do nothing
), unsuccessful as (
    insert into undelivered (job_id, subscriber_id, pipeline_id, status, cause)
    select job_id, subscriber_id, pipeline_id, next_state,
        case next_state when 'failed' then error else 'The temporary subscriber did not take it.' end
    from closed where next_state <> 'succeeded'
    on conflict do nothing
    returning job_id, subscriber_id, status, cause
)
select raise_alert('delivery.failed', subscriber_id, job_id, cause) from unsuccessful where status = 'failed';

-- name: hold_deliveries_if_unchanged
-- For claimed deliveries that were not tried.
update open_deliveries d set state = 'held', replica_id = null, state_version = d.state_version + 1
from unnest(:job_id::uuid[], :subscriber_id::uuid[], :state_version::integer[]) m(job_id, subscriber_id, state_version)
where index_equals(d.job_id, m.job_id) and d.subscriber_id = m.subscriber_id and d.state_version = m.state_version;

-- name: list_claims
select job_id::text, subscriber_id::text, state_version from open_deliveries
where state = 'sending' and replica_id = :replica_id;
