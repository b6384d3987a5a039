-- name: accept_jobs_if_current
-- Stores each job whose pipeline still has the version that ingest checked it against, unless it repeats an earlier job.
-- Returns each such job's id with the original's, which is its own unless it is a repeat. Keys are inserted in order, so
-- that two replicas cannot deadlock.
with offered as (
    select o.*, p.body_retention_days from unnest(
        :id::uuid[], :pipeline_id::uuid[], :pipeline_version::bigint[], :idempotency_key::uuid[], :event_type::text[],
        :provider_event_id::text[], :content_type::text[], :forwarded_headers::text[], :context::text[], :body::bytea[],
        :withheld::boolean[], :traceparent::text[]
    ) o(
        id, pipeline_id, version, key, event_type, provider_event_id, content_type, forwarded_headers, context, body,
        withheld, traceparent
    ), lateral (select version, body_retention_days from pipelines where id = o.pipeline_id offset 0) p
    where o.version = p.version
), originals as (
    insert into idempotency_keys as k (key, job_id)
    select distinct on (key) key, id from offered where key is not null order by key, id
    on conflict (key) do update
    set job_id = case when k.job_id < :oldest_repeatable_id then excluded.job_id else k.job_id end
    returning key, job_id
), fresh as not materialized (
    select * from offered where key is null or id in (select job_id from originals)
), job as (
    insert into jobs (id, pipeline_id, size_bytes, event_type, provider_event_id, body_check_at)
    select id, pipeline_id, length(body), event_type, provider_event_id, now() + body_retention_days * interval '1 day'
    from fresh
), payload as (
    insert into payloads (job_id, content_type, forwarded_headers, context, body, pipeline_version, withheld, traceparent)
    select id, content_type, forwarded_headers, context, body, version, withheld, traceparent from fresh
), pending as (
    insert into pending_jobs (job_id, pipeline_id, seq) select id, pipeline_id, nextval('job_order') from fresh
)
select o.id::text, coalesce(originals.job_id, o.id)::text as original_id
from offered o left join originals using (key);

-- name: load_pending_jobs
-- Includes each body that the pipeline reads, up to a size. Returns either claimed or unclaimed jobs, oldest first.
select j.job_id::text as id, j.pipeline_id::text, p.version as pipeline_version, j.seq, b.size_bytes, b.content_type,
    b.context, b.body, b.withheld, b.accepted_version, j.only_subscriber_id::text, j.ignores_when, j.earlier_status, j.rescues,
    b.traceparent
from pending_jobs j
cross join lateral (select version, reads_body from pipelines where id = j.pipeline_id offset 0) p
cross join lateral (
    select length(body) as size_bytes, content_type, context, withheld, pipeline_version as accepted_version, traceparent,
        case when p.reads_body and length(body) <= :most_body_bytes then body end as body
    from payloads where job_id = j.job_id offset 0
) b
where j.job_id = any(:job_ids::uuid[]) and (j.replica_id is not null) = :are_claimed
order by j.seq;

-- name: claim_oldest_jobs
-- Also takes the replica's own claims that it does not name, since it may have lost track of them in an outage.
update pending_jobs set replica_id = :replica_id
where job_id = any(array(
    select job_id from pending_jobs
    where pipeline_id = :pipeline_id and needs_sandbox = :needs_sandbox
        and (replica_id is null or replica_id = :replica_id and job_id <> all(:except_ids::uuid[]))
    order by seq limit :limit for update skip locked
))
returning job_id::text;

-- name: leave_jobs_to_sandbox
update pending_jobs set needs_sandbox = true, replica_id = case when needs_sandbox then replica_id end
where job_id = any(:job_ids::uuid[]);

-- name: count_job_rescue
update pending_jobs set rescues = rescues + 1 where job_id = any(:job_ids::uuid[]);

-- name: free_claimed_jobs
update pending_jobs set replica_id = null where replica_id = :replica_id;

-- name: find_overdue_groups
-- The recursion takes one step through the index for each group, so its cost does not depend on how many jobs are pending.
with recursive available as not materialized (
    select pipeline_id, needs_sandbox, seq, queued_at from pending_jobs where replica_id is null or replica_id = :replica_id
), oldest as (
    (select * from available order by pipeline_id, needs_sandbox, seq limit 1)
    union all
    select next.* from oldest o, lateral (
        select * from available a where (a.pipeline_id, a.needs_sandbox) > (o.pipeline_id, o.needs_sandbox)
        order by pipeline_id, needs_sandbox, seq limit 1
    ) next
)
select pipeline_id::text, needs_sandbox, (
    select array_agg(job_id::text order by seq) from (
        select job_id, seq, replica_id from pending_jobs p
        where p.pipeline_id = o.pipeline_id and not p.needs_sandbox and not o.needs_sandbox order by seq limit :few + 1
    ) first having count(*) <= :few and count(replica_id) = 0
) as job_ids
from oldest o where queued_at < now() - :overdue_s * interval '1 second';

-- name: split_jobs_if_pending
-- Stores what the actions made of each job, and opens its deliveries.
-- This commit alone does not wait for the disk. If a crash undoes it, the jobs are pending again. Nothing is sent before a
-- claim's commit, which does wait, and which flushes this one with it.
with done as (
    delete from pending_jobs where job_id = any(:job_ids::uuid[]) returning job_id, operation_id
), masked as (
    update payloads p
    set content_type = coalesce(m.content_type, p.content_type), body = coalesce(m.body, p.body), withheld = m.withheld,
        split_version = m.split_version
    from unnest(
        :payload_job_id::uuid[], :payload_content_type::text[], :payload_body::bytea[], :payload_withheld::boolean[],
        :payload_split_version::bigint[]
    ) m(job_id, content_type, body, withheld, split_version)
    where index_equals(p.job_id, m.job_id) and (m.job_id in (select job_id from done)) is true
), result as (
    insert into results (job_id, content_type, body)
    select * from unnest(:result_job_id::uuid[], :result_content_type::text[], :result_body::bytea[]) r(job_id)
    where (job_id in (select job_id from done)) is true
), ended as (
    insert into undelivered (job_id, subscriber_id, pipeline_id, status, cause, actions_ran)
    select * from unnest(
        :ending_job_id::uuid[], :ending_subscriber_id::uuid[], :ending_pipeline_id::uuid[], :ending_status::text[],
        :ending_cause::text[], :ending_actions_ran::boolean[]
    ) e(job_id)
    where (job_id in (select job_id from done)) is true
), opened as (
    insert into open_deliveries (job_id, subscriber_id, pipeline_id, seq, order_key, elements, queue, state, operation_id)
    select *, case when seq >= first_replay_seq() then (select operation_id from done where job_id = d.job_id) end
    from unnest(
        :delivery_job_id::uuid[], :delivery_subscriber_id::uuid[], :delivery_pipeline_id::uuid[], :delivery_seq::bigint[],
        :delivery_order_key::bigint[], :delivery_elements::bytea[], :delivery_queue::smallint[], :delivery_state::text[]
    ) d(job_id, subscriber_id, pipeline_id, seq)
    where (job_id in (select job_id from done)) is true
)
select array(select job_id::text from done) as job_ids, date_part('epoch', now()) as queued_at
from set_config('synchronous_commit', 'off', true);
