-- name: lease_columns
-- A part of the next two queries.
d.job_id::text, d.subscriber_id::text, d.state_version, d.attempts, d.failures, d.elements,
d.seq >= first_replay_seq() as is_replayed, date_part('epoch', lower(d.lease)) as began_at,
date_part('epoch', least(upper(d.lease), statement_timestamp()) - lower(d.lease)) as lasted_s,
(select version from subscribers where id = d.subscriber_id) as subscriber_version

-- name: lock_leases_if_unchanged
select {columns}
from unnest(:job_id::uuid[], :subscriber_id::uuid[], :state_version::integer[]) r(job_id, subscriber_id, state_version), lateral (
    select * from open_deliveries
    where job_id = r.job_id and subscriber_id = r.subscriber_id and state_version = r.state_version for update offset 0
) d
where d.state = 'sending' and d.replica_id is null;

-- name: lock_expired_leases
select {columns} from open_deliveries d
where state = 'sending' and replica_id is null and upper(lease) < now()
order by upper(lease) limit :limit for update skip locked;

-- name: get_changes_since_lease
select version as subscriber_version, array(
    select r.job_id::text from unnest(:job_ids::uuid[], :state_versions::integer[]) r(job_id, state_version)
    where not exists (
        select from open_deliveries where job_id = r.job_id and subscriber_id = s.id and state_version = r.state_version offset 0
    )
) as ended_job_ids
from subscribers s where id = :subscriber_id;

-- name: note_pulls
-- Returns the temporary subscribers that it had to leave out, because their rows are locked.
with temporary as (
    select id from subscribers where id = any(:subscriber_ids::uuid[]) and expires_after_idle_seconds is not null
), free as (
    select id from subscribers where id = any(array(select id from temporary)) for no key update skip locked
), noted as (
    update subscribers set idle_since = greatest(idle_since, now()) where id = any(array(select id from free))
)
select id::text from temporary where id not in (select id from free);

-- name: list_idle_subscribers
-- Nobody can pull while Fanpost is away, so it must have been up for a while. A client that holds a lease may be working.
-- A locked row is left out, since its pulls cannot be noted meanwhile.
select id::text, pipeline_id::text from subscribers s
where expires_after_idle_seconds is not null and deleted_at is null
    and idle_since + expires_after_idle_seconds * interval '1 second' < statement_timestamp()
    and least(expires_after_idle_seconds, :enough_up_s) < :up_s
    and not exists (select from open_deliveries where state = 'sending' and subscriber_id = s.id offset 0)
for no key update skip locked;
