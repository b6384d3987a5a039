-- name: record_heartbeat
-- Also adds what the replica has counted to the charts. The measures are sorted, so that two replicas cannot deadlock.
with counted as (
    insert into traffic (minute, measure, count)
    select date_trunc('minute', now()), * from unnest(:measures::text[], :counts::bigint[]) order by 2
    on conflict (minute, measure) do update set count = traffic.count + excluded.count
), seen as (
    insert into replicas (id, role, host, pid, seen_at, consumed_up_to, working_on, key_ids)
    values (:id, :role, :host, :pid, now(), :consumed_up_to, :working_on, :key_ids)
    on conflict (id) do update set seen_at = now(), consumed_up_to = :consumed_up_to, working_on = :working_on
)
select key_id, earlier_key_ids from encryption where only_row;

-- name: delete_replica
delete from replicas where id = :id;

-- name: live_replicas
-- A part of other queries.
select * from replicas where seen_at > now() - :timeout_s * interval '1 second'

-- name: list_replicas
select id::text, role, host, pid from ({live}) r order by role, r.id;

-- name: sum_traffic
select date_bin(:step_s::integer * interval '1 second', minute, :start) as at, measure, sum(count)::bigint as total
from traffic where minute >= :start group by 1, 2;
