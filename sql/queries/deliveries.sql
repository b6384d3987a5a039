-- name: claim_deliveries_if_ticket
-- Makes each delivery this replica's to send. Unless they come out of a hold ($6), it holds those that must wait their
-- turn instead, and those for subscribers that this replica has no room for ($5).
update open_deliveries d
set ticket = d.ticket + 1, (state, replica_id) = (
    select case when go then 'sending' else 'held' end, case when go then $4::uuid end
    from (select $6 or not (m.waits or d.order_key is not null) as go) turn
)
from (
    select m.*, s.version, s.gated or m.subscriber_id = any($5::uuid[]) as waits
    from unnest($1::uuid[], $2::uuid[], $3::integer[]) m(job_id, subscriber_id, ticket)
    cross join lateral (select version, gated from subscribers where id = m.subscriber_id offset 0) s
) m
where looked_up(d.job_id, m.job_id) and d.subscriber_id = m.subscriber_id and d.ticket = m.ticket
returning d.job_id::text, d.subscriber_id::text, d.ticket, d.attempts, d.failures, m.version, d.elements,
    d.state = 'sending';

-- name: load_parcels
-- What goes out for these jobs. A body over $2 bytes is left out, to be fetched when its turn comes.
select p.job_id::text, coalesce(r.content_type, p.content_type), p.forwarded_headers, length(coalesce(r.body, p.body)),
    p.pipeline_version,
    case when length(coalesce(r.body, p.body)) <= $2 then coalesce(r.body, p.body) end
from payloads p left join lateral (select * from results where job_id = p.job_id offset 0) r on true
where p.job_id = any($1::uuid[]);

-- name: record_attempts
-- Logs each attempt and, if the delivery is still ours, moves it on to `next`: succeeded, failed, retrying or held.
with tried as (
    select *, to_timestamp(started_at) as attempted_at from unnest(
        $1::uuid[], $2::uuid[], $3::integer[], $4::integer[], $5::text[], $6::integer[], $7::float8[], $8::float8[],
        $9::integer[], $10::smallint[], $11::text[], $12::bytea[], $13::text[], $14::bytea[]
    ) t(
        job_id, subscriber_id, ticket, attempt, next, failures, delay_s, started_at,
        duration_ms, status_code, error, response, url, elements
    )
), logged as (
    insert into attempts (
        job_id, subscriber_id, attempted_at, attempt, duration_ms, status_code, url, error, response, elements
    )
    select job_id, subscriber_id, attempted_at, attempt, duration_ms, status_code, url, error, response, elements from tried
    on conflict do nothing
), postponed as (
    update open_deliveries d
    set state = t.next, replica_id = null, ticket = d.ticket + 1, attempts = t.attempt, failures = t.failures,
        first_tried_at = coalesce(d.first_tried_at, case when t.failures > 0 then t.attempted_at end),
        due_at = now() + t.delay_s * interval '1 second'
    from tried t
    where t.next in ('retrying', 'held')
        and looked_up(d.job_id, t.job_id) and d.subscriber_id = t.subscriber_id and d.ticket = t.ticket
), closed as (
    delete from open_deliveries d using tried t
    where t.next in ('succeeded', 'failed')
        and looked_up(d.job_id, t.job_id) and d.subscriber_id = t.subscriber_id and d.ticket = t.ticket
    returning d.job_id, d.subscriber_id, d.pipeline_id, t.next, t.error
), failed as (
    insert into undelivered (job_id, subscriber_id, pipeline_id, status, cause)
    select job_id, subscriber_id, pipeline_id, 'failed', error from closed where next = 'failed'
    on conflict do nothing
    returning job_id, subscriber_id, cause
)
select raise_alert('delivery.failed', subscriber_id, job_id, cause) from failed;

-- name: hold_deliveries_if_ticket
-- Gives back claimed deliveries that were not tried.
update open_deliveries d set state = 'held', replica_id = null, ticket = d.ticket + 1
from unnest($1::uuid[], $2::uuid[], $3::integer[]) m(job_id, subscriber_id, ticket)
where looked_up(d.job_id, m.job_id) and d.subscriber_id = m.subscriber_id and d.ticket = m.ticket;

-- name: list_own_claims
select job_id::text, subscriber_id::text, ticket from open_deliveries where state = 'sending' and replica_id = $1;

-- name: mark_down_if_up
-- This and the next two apply only if the subscriber still has the URL that answered.
with marked as (
    update subscribers set down_since = now(), cause = $4, probe_at = now() + $5 * interval '1 second'
    where id = $1 and url_version = $2 and down_since is null and not disabled returning id
)
select raise_alert('subscriber.down', id, $3, $4) from marked;

-- name: mark_up_if_down
with marked as (
    update subscribers set down_since = null, cause = null
    where id = $1 and url_version = $2 and down_since is not null returning id
)
select raise_alert('subscriber.recovered', id, $3, null) from marked;

-- name: disable_if_enabled
with marked as (
    update subscribers set disabled = true, down_since = null, cause = $4
    where id = $1 and url_version = $2 and not disabled returning id
)
select raise_alert('subscriber.disabled', id, $3, $4) from marked;

-- name: hold_retries
-- So that the release loop fails a disabled subscriber's retries now, and not when they are due.
update open_deliveries set state = 'held', ticket = ticket + 1
where ctid = any(array(
    select ctid from open_deliveries where subscriber_id = $1 and state = 'retrying' for update skip locked
));
