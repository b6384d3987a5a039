-- name: record_outcomes
-- Adds a replica's latest outcomes, which come sorted, so that two replicas cannot deadlock. A pipeline's successes are
-- stored only after a failure, which saves a write for each pipeline that is well.
insert into health as h (id, kind, recent, last_success_at, last_failure_at, last_error, last_failed_job_id, failing_since)
select id, kind, recent, to_timestamp(last_success_at), to_timestamp(last_failure_at), last_error, last_failed_job_id,
    to_timestamp(first_failure_at)
from unnest(
    :id::uuid[], :kind::text[], :recent::integer[], :last_success_at::float8[], :last_failure_at::float8[], :last_error::text[],
    :last_failed_job_id::uuid[], :first_failure_at::float8[]
) o(id, kind, recent, last_success_at, last_failure_at, last_error, last_failed_job_id, first_failure_at)
where kind = 'deliveries' or recent <> 0 or (select recent from health where id = o.id and kind = o.kind) <> 0
on conflict (id, kind) do update
set recent = case
        when h.recent = 0 then excluded.recent
        else (h.recent << (:counts::jsonb ->> (h.kind || h.id))::integer | excluded.recent) & 255
    end,
    last_success_at = greatest(h.last_success_at, excluded.last_success_at),
    last_failure_at = greatest(h.last_failure_at, excluded.last_failure_at),
    last_error = coalesce(excluded.last_error, h.last_error),
    last_failed_job_id = coalesce(excluded.last_failed_job_id, h.last_failed_job_id),
    failing_since = case
        when h.recent & 1 = 1 or are_too_many_failures(h.kind, h.recent) and h.last_failure_at > now() - interval '1 minute'
        then h.failing_since else coalesce(excluded.failing_since, h.failing_since)
    end;

-- name: get_subscriber_health
select h.id::text, h.last_success_at, h.last_failure_at, h.last_error, f.failing_since
from health h left join failing f using (id, kind) where h.id = any(:ids::uuid[]) and h.kind = 'deliveries';

-- name: list_failing_pipelines
-- Without ids, it returns the first of all that are not deleted.
select f.id::text, p.name, f.kind, f.failing_since, f.last_failure_at, f.last_error, f.last_failed_job_id::text
from failing f join pipelines p using (id)
where f.kind <> 'deliveries' and p.deleted_at is null and (:ids::uuid[] is null or f.id = any(:ids)) and in_scope(p.id, :scope)
order by f.last_failure_at desc limit :limit;

-- name: count_troubled_subscribers
-- Without ids, it counts those of all pipelines together.
select case when :pipeline_ids::uuid[] is not null then pipeline_id::text end as pipeline_id, status, count(*) as subscribers
from subscriber_statuses
where status <> 'active' and in_scope(pipeline_id, :pipeline_ids) and in_scope(pipeline_id, :scope) group by 1, 2;

-- name: list_troubled_subscribers
-- Returns the first few of each status and cause, each with the count of all.
select id::text, pipeline_id::text, name, display_url, status, cause, since, total from (
    select *, count(*) over alike as total, row_number() over (alike order by id) as number
    from subscriber_statuses where status <> 'active' and in_scope(pipeline_id, :scope)
    window alike as (partition by status, cause)
) s
where number <= :few order by status, total desc, cause, number;

-- name: raise_subscriber_health_alerts
-- One that is down or disabled has alerts of its own. The wait gives a subscriber that is going down the time to do so.
with watched as (
    select h.id, h.alerted_at, h.last_failed_job_id, h.last_error, s.down_since is null and not s.disabled as is_up,
        f.failing_since < now() - :wait_s * interval '1 second' as is_failing,
        f.id is null and h.last_failure_at < now() - :wait_s * interval '1 second' as has_recovered
    from health h join subscribers s using (id) left join failing f using (id, kind)
    where (h.recent <> 0 or h.alerted_at is not null) and h.kind = 'deliveries' and s.deleted_at is null
), changed as (
    update health h set alerted_at = case when w.alerted_at is null then now() end
    from watched w
    where h.id = w.id and h.kind = 'deliveries' and h.alerted_at is not distinct from w.alerted_at and h.ctid = any(array(
        select h.ctid from health h join watched w using (id)
        where case when w.alerted_at is null then is_up and is_failing else has_recovered or not is_up end
        for no key update of h skip locked
    ))
    returning w.*
)
select case
    when alerted_at is null then raise_alert('subscriber.failing', id, last_failed_job_id, last_error)
    else raise_alert('subscriber.recovered', id, last_failed_job_id, null)
end
from changed where is_up;

-- name: raise_pipeline_health_alerts
-- Every failure of the actions is reported, and a run of refused signatures once. Alerts cannot loop, as in `raise_alert`.
with due as (
    update health h set alerted_at = last_failure_at
    where ctid = any(array(
        select ctid from health h
        where (recent <> 0 or alerted_at is not null or kind <> 'deliveries') and case kind
            when 'actions' then last_failure_at > coalesce(alerted_at, '-infinity')
            when 'signatures' then failing_since > coalesce(alerted_at, '-infinity') and are_too_many_failures(kind, recent)
        end
        for no key update skip locked
    ))
    returning h.*
)
insert into alerts (type, pipeline_id, job_id, cause)
select case kind when 'actions' then 'action.failed' else 'signature.refused' end, id, last_failed_job_id, last_error
from due join pipelines p using (id)
where not p.takes_alerts and exists (select from pipelines where takes_alerts and deleted_at is null)
    and not exists (select from payloads where job_id = last_failed_job_id and forwarded_headers like '%"fanpost-alert":%');

-- name: forget_refused_signatures
delete from health where id = :id and kind = 'signatures';
