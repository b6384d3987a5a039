-- name: note_unavailability
-- Marks subscribers as down, notes their failed probes, and quiets those that asked for it. Returns those that were up.
-- This query and the next two apply only if the subscriber still has the URL that the attempt went to.
with evidence as (
    select e.*, s.down_since is null and e.marks_down as goes_down, s.down_since is not null or e.marks_down as is_down
    from unnest(
        :subscriber_id::uuid[], :url_version::integer[], :job_id::uuid[], :cause::text[], :marks_down::boolean[],
        :was_answered::boolean[], :quiet_s::float8[]
    ) e(id, url_version, job_id, cause, marks_down, was_answered, quiet_s)
    join (
        select id, url_version, down_since from subscribers where id = any(:subscriber_id::uuid[]) and not disabled
        order by id for no key update
    ) s using (id, url_version)
), noted as (
    update subscribers s
    set down_since = case when goes_down then now() else down_since end,
        cause = case when is_down then e.cause else s.cause end,
        probe_at = case when goes_down then now() + :probe_after_s * interval '1 second' else probe_at end,
        untried_probe_at = case when is_down and was_answered then greatest(untried_probe_at, now()) end,
        quiet_until = greatest(quiet_until, case when quiet_s > 0 then now() + quiet_s * interval '1 second' end)
    from evidence e where index_equals(s.id, e.id)
)
select id::text from (select id, raise_alert('subscriber.down', id, job_id, cause) from evidence where goes_down offset 0) e;

-- name: mark_up_if_down
-- The outage's failures are forgotten here, or the subscriber would read as failing until its next outcomes are stored.
with marked as (
    update subscribers set down_since = null, cause = null
    where id = :subscriber_id and url_version = :url_version and down_since is not null returning id
), forgotten as (
    update health set recent = 0 where id = (select id from marked) and kind = 'deliveries'
)
select raise_alert('subscriber.recovered', id, :job_id, null) from marked;

-- name: disable_if_enabled
with marked as (
    update subscribers set disabled = true, down_since = null, cause = :cause
    where id = :subscriber_id and url_version = :url_version and not disabled returning id
)
select raise_alert('subscriber.disabled', id, :job_id, :cause) from marked;
