-- name: find_preparing_groups
-- The recursion takes one step through the index for each group, so its cost does not depend on how many deliveries wait.
with recursive available as not materialized (
    select pipeline_id, coalesce(sandbox_key, 0) as key from open_deliveries
    where state = 'preparing' and (replica_id is null or replica_id = :replica_id)
), groups as (
    (select * from available order by pipeline_id, key limit 1)
    union all
    select next.* from groups g, lateral (
        select * from available a where (a.pipeline_id, a.key) > (g.pipeline_id, g.key) order by pipeline_id, key limit 1
    ) next
)
select pipeline_id::text, key as sandbox_key from groups;

-- name: claim_oldest_preparing
-- Takes all of the group's deliveries of each job, so that equal actions run once. Also takes the replica's own claims that
-- it does not name, since it may have lost track of them in an outage. Its commit need not wait for the disk.
with oldest_jobs as (
    select distinct job_id from (
        select job_id from open_deliveries
        where state = 'preparing' and pipeline_id = :pipeline_id and coalesce(sandbox_key, 0) = :sandbox_key
            and (replica_id is null or replica_id = :replica_id) and job_id <> all(:except_ids::uuid[])
        order by seq limit :limit
    ) oldest
), claimed as (
    update open_deliveries set replica_id = :replica_id
    where ctid = any(array(
        select d.ctid from oldest_jobs j, lateral (
            select ctid from open_deliveries
            where job_id = j.job_id and state || '' = 'preparing' and coalesce(sandbox_key, 0) = :sandbox_key
                and (replica_id is null or replica_id = :replica_id)
            for update skip locked
        ) d
    ))
    returning *
)
select job_id::text, subscriber_id::text, state_version, elements, seq >= first_replay_seq() as is_replayed, rescues,
    (select version from subscribers where id = c.subscriber_id) as subscriber_version,
    (select size_bytes from jobs where id = c.job_id) as size_bytes
from claimed c, set_config('synchronous_commit', 'off', true) order by seq;

-- name: leave_preparing_to_sandbox
update open_deliveries d set sandbox_key = k.sandbox_key, replica_id = null
from unnest(:job_id::uuid[], :subscriber_id::uuid[], :sandbox_keys::bigint[]) k(job_id, subscriber_id, sandbox_key)
where index_equals(d.job_id, k.job_id) and d.subscriber_id = k.subscriber_id and d.state || '' = 'preparing';

-- name: count_preparing_rescue
update open_deliveries d set rescues = rescues + 1
from unnest(:job_id::uuid[], :subscriber_id::uuid[]) k(job_id, subscriber_id)
where index_equals(d.job_id, k.job_id) and d.subscriber_id = k.subscriber_id and d.state || '' = 'preparing';

-- name: free_preparing
update open_deliveries set replica_id = null where state = 'preparing' and replica_id = :replica_id;

-- name: finish_preparing_if_unchanged
-- Stores the results, and moves each delivery on or ends it. The state version stays, since no message has named it yet.
-- As with a split, the commit does not wait for the disk: a claim's commit flushes it before anything is sent.
with prepared as (
    select * from unnest(
        :job_id::uuid[], :subscriber_id::uuid[], :state_version::integer[], :next_state::text[], :queue::smallint[],
        :cause::text[], :actions_version::bigint[], :input_hash::uuid[], :body_hash::uuid[]
    ) p(job_id, subscriber_id, state_version, next_state, queue, cause, actions_version, input_hash, body_hash)
), moved as (
    update open_deliveries d
    set state = p.next_state, queue = p.queue, due_at = now(), replica_id = null, sandbox_key = null, rescues = 0
    from prepared p
    where p.next_state in ('queued', 'held') and index_equals(d.job_id, p.job_id) and d.subscriber_id = p.subscriber_id
        and d.state_version = p.state_version and d.state || '' = 'preparing'
    returning p.*, d.elements
), closed as (
    delete from open_deliveries d using prepared p
    where p.next_state not in ('queued', 'held') and index_equals(d.job_id, p.job_id) and d.subscriber_id = p.subscriber_id
        and d.state_version = p.state_version and d.state || '' = 'preparing'
    returning p.*, d.pipeline_id, d.seq >= first_replay_seq() as is_replayed
), result as (
    insert into subscriber_results (job_id, subscriber_id, actions_version, input_hash, elements, body_hash)
    select job_id, subscriber_id, actions_version, input_hash, elements, body_hash from moved where input_hash is not null
    union all
    select job_id, subscriber_id, 0, null, null, null from closed where is_replayed
    on conflict (job_id, subscriber_id) do update
    set actions_version = excluded.actions_version, input_hash = excluded.input_hash, elements = excluded.elements,
        body_hash = excluded.body_hash
), body as (
    insert into subscriber_bodies (job_id, hash, content_type, body)
    select * from unnest(:new_job_id::uuid[], :new_hash::uuid[], :new_content_type::text[], :new_body::bytea[]) b(job_id, hash)
    where ((job_id, hash) in (select job_id, body_hash from moved)) is true
    on conflict do nothing
), ended as (
    insert into undelivered (job_id, subscriber_id, pipeline_id, status, cause, actions_ran)
    select job_id, subscriber_id, pipeline_id, case next_state when 'failed' then {failed} else next_state end, cause, true
    from closed
    on conflict do nothing
), alerted as (
    select raise_alert('delivery.failed', subscriber_id, job_id, cause) from closed where next_state = 'failed'
)
select job_id::text, subscriber_id::text, date_part('epoch', now()) as queued_at
from (select job_id, subscriber_id from moved union all select job_id, subscriber_id from closed) done,
    set_config('synchronous_commit', 'off', true), (select count(*) from alerted) alerts;

-- name: end_filtered_jobs
-- Marks the jobs of which filters have ended every delivery. The jobs must be locked, or two splitters that end the last
-- two deliveries would each see the other's as open.
insert into undelivered (job_id, pipeline_id, status, cause, actions_ran)
select id, pipeline_id, 'filtered', :cause, true
from unnest(:job_ids::uuid[]) given (job_id), lateral (select id, pipeline_id from jobs where id = given.job_id offset 0) j
where not exists (select from open_deliveries where job_id = j.id offset 0)
    and not exists (select from undelivered where job_id = j.id and status <> 'filtered' offset 0)
    and not exists (select from attempts where job_id = j.id and error is null offset 0)
on conflict do nothing;
