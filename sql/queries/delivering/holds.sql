-- name: find_releasable_subscribers
-- Returns the subscribers whose held deliveries might move now. The recursion takes one step through the index for each
-- subscriber, so its cost does not depend on how many deliveries are held.
with recursive holding as (
    (
        select subscriber_id, created_at, first_tried_at from open_deliveries
        where state = 'held' order by subscriber_id, order_key, seq limit 1
    )
    union all
    select next.* from holding h, lateral (
        select subscriber_id, created_at, first_tried_at from open_deliveries
        where state = 'held' and subscriber_id > h.subscriber_id order by subscriber_id, order_key, seq limit 1
    ) next
)
select s.id::text, s.pipeline_id::text
from holding h cross join lateral (select * from subscribers where id = h.subscriber_id offset 0) s
where s.cancel_before is null and (
    s.disabled or s.deleted_at is not null
    or not s.paused and s.reorder_since is null
    and coalesce(greatest(s.next_start_at, s.quiet_until), now()) < now() + :lookahead_s * interval '1 second'
    and (
        s.down_since is null or s.probe_at <= now()
        or s.untried_probe_at <= now() and exists (
            select from open_deliveries where state = 'held' and not is_tried and subscriber_id = s.id offset 0
        )
        or retry_period_is_over(h.first_tried_at, h.created_at, s.down_since, s.schedule_s, s.pauses)
    )
);

-- name: get_limits
select *, date_part('epoch', statement_timestamp()) as now from (
    select id::text as subscriber_id, pull, paused, disabled or deleted_at is not null as disabled_or_deleted,
        cancel_before is not null as is_cancelling, reorder_since is not null as is_reordering, max_concurrency,
        rate_per_second, date_part('epoch', down_since) as down_since, date_part('epoch', probe_at) as probe_at,
        date_part('epoch', untried_probe_at) as untried_probe_at, date_part('epoch', quiet_until) as quiet_until,
        date_part('epoch', next_start_at) as next_start_at
    from subscribers where id = any(:subscriber_ids::uuid[]) order by subscribers.id {lock}
) limits;

-- name: probes
-- A part of the next query, which costs time even when no subscriber is down. Older deliveries may be what a subscriber fails
-- on. So this returns the newest that is untried, and one without an order key: the newest half of the time, or else any.
(
    select *, 0 as step, false as blocked from (
        select * from held where s.down_since is not null and not is_tried order by seq desc limit 1000
    ) n
    where order_key is null or order_key <> unknown_order_key() and (n.seq > s.live_limit) is not true and not exists (
        select from held a where a.order_key = n.order_key and a.seq < n.seq offset 0
    ) and not exists (
        select from open_deliveries a
        where a.order_key is not null and a.state <> 'held' and a.subscriber_id = w.subscriber_id and a.order_key = n.order_key
        offset 0
    )
    limit 1
)
union all
(
    select *, 0, false from held
    where s.down_since is not null and order_key is null and seq <= (
        select case when random() < 0.5 then newest else oldest + (random() * (newest - oldest))::bigint end
        from (select seq from held where order_key is null order by order_key, seq limit 1) first (oldest),
            (select seq from held where order_key is null order by order_key desc, seq desc limit 1) last (newest)
    )
    order by order_key desc, seq desc limit 1
)
union all

-- name: find_candidates
-- Returns for each subscriber the held deliveries that no other stands in front of, in three parts:
-- 1. If it is down, those to probe it with.
-- 2. Those without an order key, oldest first.
-- 3. The first of each order key above `after_key`. It is blocked while an earlier one is not held, or while an earlier job
--    of the pipeline is pending, whose key is not known yet.
-- A delivery with the unknown key is blocked by every earlier one, and blocks every later one. If it is replayed, that goes
-- only for other replayed ones, since live traffic might never leave it a gap.
-- A scan passes at most 200 keys. It then ends with a blocked row, which tells the next scan where to go on.
select w.subscriber_id::text, c.job_id::text, c.state_version, c.is_tried, c.order_key,
    c.seq >= first_replay_seq() as is_replayed,
    -- The function checks `down_since` too, but its first call in each statement has to plan it.
    s.down_since is not null
        and retry_period_is_over(c.first_tried_at, c.created_at, s.down_since, s.schedule_s, s.pauses) as is_expired,
    s.sending, c.blocked as is_scan_cursor
from unnest(:subscriber_id::uuid[], :wanted::integer[], :after_key::bigint[]) w(subscriber_id, wanted, after_key)
cross join lateral (
    select
        least(
            (
                select seq from open_deliveries
                where state = 'held' and subscriber_id = w.subscriber_id and order_key = unknown_order_key()
                order by order_key, seq limit 1
            ),
            (
                select seq from open_deliveries
                where state <> 'held' and subscriber_id = w.subscriber_id and order_key = unknown_order_key()
                order by order_key, seq limit 1
            )
        ) as seq
    offset 0
) first_unknown
cross join lateral (
    select down_since, schedule_s, pauses,
        -- The highest `seq` that may go now, for live deliveries and for replayed ones.
        least(
            (select seq from pending_jobs p where p.pipeline_id = s.pipeline_id and needs_sandbox order by seq limit 1),
            (select seq from pending_jobs p where p.pipeline_id = s.pipeline_id and not needs_sandbox order by seq limit 1),
            first_unknown.seq
        ) as live_limit,
        least(
            (
                select min(seq) from pending_jobs p
                where p.pipeline_id = s.pipeline_id and needs_sandbox in (false, true) and seq >= first_replay_seq()
            ),
            first_unknown.seq
        ) as replay_limit,
        first_unknown.seq is not null and first_unknown.seq <= (
            select seq from open_deliveries
            where subscriber_id = w.subscriber_id and order_key >= unknown_order_key()
                and seq >= case when first_unknown.seq < first_replay_seq() then 0 else first_replay_seq() end
            order by seq limit 1
        ) as unknown_is_first,
        case when max_concurrency is null then 0 else (
            select count(*) from open_deliveries where state = 'sending' and subscriber_id = w.subscriber_id
        ) end as sending
    from subscribers s where s.id = w.subscriber_id offset 0
) s
cross join lateral (
    with recursive held as not materialized (
        select * from open_deliveries where state = 'held' and subscriber_id = w.subscriber_id
    ), heads as (
        (select *, 1 as step from held where order_key > w.after_key order by order_key, seq limit 1)
        union all
        select next.*, h.step + 1
        from heads h, lateral (select * from held where order_key > h.order_key order by order_key, seq limit 1) next
        where h.step < 200 and not (s.unknown_is_first and first_unknown.seq < first_replay_seq())
    )
    {probe}
    (select *, 0 as step, false as blocked from held where order_key is null order by order_key, seq limit w.wanted)
    union all
    select * from (
        select *, (h.seq > case when h.seq < first_replay_seq() then s.live_limit else s.replay_limit end) is true
        or h.order_key = unknown_order_key() and not s.unknown_is_first or exists (
            select from open_deliveries a
            where a.order_key is not null and a.state <> 'held' and a.subscriber_id = w.subscriber_id
                and a.order_key = h.order_key and (a.seq < h.seq or a.state = 'sending')
            offset 0
        ) as blocked
        from heads h offset 0
    ) h where not blocked or step = 200
    limit w.wanted
) c;

-- name: save_next_probe_and_start
update subscribers s
set probe_at = to_timestamp(l.probe_at), untried_probe_at = to_timestamp(l.untried_probe_at),
    next_start_at = to_timestamp(l.next_start_at)
from unnest(:subscriber_id::uuid[], :probe_at::float8[], :untried_probe_at::float8[], :next_start_at::float8[])
    l(id, probe_at, untried_probe_at, next_start_at)
where index_equals(s.id, l.id);

-- name: failed_unless_temporary
-- A part of other queries: the status of a delivery that has failed. A temporary subscriber does not fail a job.
(select case when expires_after_idle_seconds is null then 'failed' else 'cancelled' end from subscribers where id = subscriber_id)

-- name: end_held_deliveries
-- Fails a disabled subscriber's held deliveries, or cancels a deleted or temporary one's. Returns how many it ended.
with ended as (
    delete from open_deliveries
    where ctid = any(array(
        select ctid from open_deliveries where state = 'held' and subscriber_id = :subscriber_id limit :limit
        for update skip locked
    )) and (select (disabled or deleted_at is not null) and cancel_before is null from subscribers where id = :subscriber_id)
    returning job_id, subscriber_id, pipeline_id
), noted as (
    insert into undelivered (job_id, subscriber_id, pipeline_id, status, cause)
    select e.*, case when s.deleted_at is null then {failed} else 'cancelled' end,
        case
            when s.deleted_at is null then 'The subscriber is disabled.'
            when (select deleted_at from pipelines where id = s.pipeline_id) is null then 'The subscriber was deleted.'
            else 'The pipeline was deleted.'
        end
    from ended e, subscribers s where s.id = :subscriber_id
    on conflict do nothing
)
select count(*) from ended;
