-- name: find_releasable_subscribers
-- Those with held deliveries that might move now. It hops through the index, one step for each subscriber, so its cost
-- does not depend on how many deliveries are held.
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
select s.id::text
from holding h cross join lateral (select * from subscribers where id = h.subscriber_id offset 0) s
where s.disabled or s.deleted_at is not null or not s.paused and (
    s.next_slot_at is null or s.next_slot_at < now() + interval '0.55 seconds'
) and (
    s.down_since is null or s.probe_at <= now()
    or coalesce(h.first_tried_at, greatest(h.created_at, s.down_since)) + s.schedule_s * interval '1 second' <= now()
);

-- name: lock_gates
-- One replica at a time releases a subscriber's deliveries, which is what makes its limits exact. The time is the one
-- at which the last lock was won.
select *, max(date_part('epoch', clock_timestamp())) over () as now from (
    select id::text, paused, disabled or deleted_at is not null as closed, max_concurrency, rate_per_second, schedule_s,
        date_part('epoch', down_since) as down_since, date_part('epoch', probe_at) as probe_at,
        date_part('epoch', next_slot_at) as next_slot_at
    from subscribers where id = any($1::uuid[]) order by subscribers.id for no key update
) gates;

-- name: find_candidates
-- For each subscriber, held deliveries that nothing stands in front of: those without an order key, oldest first, and
-- the first of each order key above `after_key`. A job that is still pending may yet belong in front, whatever its key.
-- If a probe is due, the least tried of the newest comes first, since the oldest may be what the subscriber chokes on.
-- One look passes at most 1,000 keys, and then ends with a `blocked` row that says where.
select g.id::text as subscriber_id, c.job_id::text, c.ticket, c.attempts, c.order_key,
    c.seq >= first_replay_seq() as replayed, date_part('epoch', c.created_at) as created_at,
    date_part('epoch', c.first_tried_at) as first_tried_at, s.sending, c.blocked
from unnest($1::uuid[], $2::integer[], $3::bigint[]) g(id, wanted, after_key)
cross join lateral (
    select down_since is not null and probe_at <= clock_timestamp() as probe_is_due,
        (select seq from pending_jobs p where p.pipeline_id = s.pipeline_id order by seq limit 1) as first_pending,
        case when max_concurrency is null then 0 else (
            select count(*) from open_deliveries where state = 'sending' and subscriber_id = g.id
        ) end as sending
    from subscribers s where s.id = g.id offset 0
) s
cross join lateral (
    with recursive held as not materialized (
        select * from open_deliveries where state = 'held' and subscriber_id = g.id
    ), heads as (
        (select *, 1 as step from held where order_key > g.after_key order by order_key, seq limit 1)
        union all
        select next.*, h.step + 1
        from heads h, lateral (select * from held where order_key > h.order_key order by order_key, seq limit 1) next
        where h.step < 1000
    )
    (
        select *, 0 as step, false as blocked from (
            select * from held where s.probe_is_due and order_key is null order by order_key desc, seq desc limit 1000
        ) newest order by attempts, seq desc limit 1
    )
    union all
    (select *, 0, false from held where order_key is null order by order_key, seq limit g.wanted)
    union all
    select * from (
        select *, (h.seq > s.first_pending and h.seq < first_replay_seq()) is true or exists (
            select from open_deliveries a
            where a.order_key is not null and a.state <> 'held' and a.subscriber_id = g.id and a.order_key = h.order_key
                and (a.seq < h.seq or a.state = 'sending')
            offset 0
        ) as blocked
        from heads h offset 0
    ) h where not blocked or step = 1000
    limit g.wanted
) c;

-- name: move_gates
update subscribers s set probe_at = to_timestamp(g.probe_at), next_slot_at = to_timestamp(g.next_slot_at)
from unnest($1::uuid[], $2::float8[], $3::float8[]) g(id, probe_at, next_slot_at)
where looked_up(s.id, g.id);

-- name: end_held_deliveries
-- Up to $2 of them, for a subscriber that is deleted or disabled. Answers how many.
with ended as (
    delete from open_deliveries
    where ctid = any(array(select ctid from open_deliveries where state = 'held' and subscriber_id = $1 limit $2))
        and (select disabled or deleted_at is not null from subscribers where id = $1)
    returning job_id, subscriber_id, pipeline_id
), noted as (
    insert into undelivered (job_id, subscriber_id, pipeline_id, status, cause)
    select e.*, case when s.deleted_at is null then 'failed' else 'cancelled' end,
        case
            when s.deleted_at is null then 'The subscriber is disabled.'
            when (select deleted_at from pipelines where id = s.pipeline_id) is null then 'The subscriber was deleted.'
            else 'The pipeline was deleted.'
        end
    from ended e, subscribers s where s.id = $1
    on conflict do nothing
)
select count(*) from ended;
