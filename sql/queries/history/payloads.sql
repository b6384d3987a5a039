-- name: get_stored_bodies
select p.job_id::text, j.pipeline_id::text, p.content_type,
    coalesce(p.body, '') as body, p.context, p.pipeline_version, p.split_version, p.withheld,
    r.content_type as result_content_type, r.body as result_body,
    exists (select from stopped_jobs s where s.job_id = p.job_id offset 0) as is_stopped, p.body is null as is_dropped,
    (p.pipeline_version < (select event_types_hidden_before from pipelines where id = j.pipeline_id)) is true as hides_event_type
from payloads p left join lateral (select pipeline_id from jobs where id = p.job_id offset 0) j on true
left join lateral (select * from results where job_id = p.job_id offset 0) r on true
where p.job_id = any(:job_ids::uuid[]);

-- name: outgoing_bodies
-- A part of other queries: what goes out for each job. A body over the size is left out, to be fetched when it is sent.
select p.job_id::text, coalesce(r.content_type, p.content_type) as content_type, p.forwarded_headers, p.pipeline_version,
    p.split_version, length(coalesce(r.body, p.body)) as size_bytes,
    case when length(coalesce(r.body, p.body)) <= :most_bytes then coalesce(r.body, p.body) end as data, p.traceparent
from (select * from payloads where body is not null) p
left join lateral (select * from results where job_id = p.job_id offset 0) r on true

-- name: load_outgoing_bodies
{bodies} where p.job_id = any(:job_ids::uuid[]);

-- name: get_traceparents
select job_id::text as id, traceparent from payloads where job_id = any(:job_ids::uuid[]) and traceparent is not null;

-- name: is_alert_job
select exists (select from payloads where job_id = :job_id and forwarded_headers like '%"fanpost-alert":%');
