-- name: jobs_with_labels
-- A part of other queries. Like each whose name starts with `jobs_`, it is a set of jobs, in which a job may stand twice.
-- A label that a mask hides never matches, since that would give it away.
select id as job_id from jobs j
where (:pipeline_id::uuid is null or pipeline_id = :pipeline_id) and in_scope(pipeline_id, :scope)
    and (:job_id::uuid is null or id = :job_id)
    and (:event_type::text is null or event_type = :event_type)
    and (:provider_event_id::text is null or provider_event_id = :provider_event_id)
    and (:event_type is null and :provider_event_id is null or not exists (
        select from pipelines p, greatest(
            case when :event_type is not null then event_types_hidden_before end,
            case when :provider_event_id is not null then event_ids_hidden_before end
        ) hidden_before
        where p.id = j.pipeline_id and hidden_before is not null
            and (select pipeline_version from payloads where job_id = j.id) < hidden_before
    ))

-- name: jobs_with_status
-- A part of other queries. The status picks a view.
select job_id from {status}_jobs where (:pipeline_id::uuid is null or pipeline_id = :pipeline_id) and in_scope(pipeline_id, :scope)

-- name: jobs_with_open_deliveries
-- A part of other queries.
select job_id from open_deliveries
where (:pipeline_id::uuid is null or pipeline_id = :pipeline_id) and in_scope(pipeline_id, :scope)
    and (:subscriber_id::uuid is null or subscriber_id = :subscriber_id)
    and (:delivery_status::text is distinct from 'retrying' or is_tried)
    and (:operation_id::uuid is null or operation_id = :operation_id and not is_tried)

-- name: jobs_with_unsuccessful_deliveries
-- A part of other queries.
select job_id from unsuccessful_deliveries
where status = :delivery_status::text and (:pipeline_id::uuid is null or pipeline_id = :pipeline_id) and in_scope(pipeline_id, :scope)
    and (:subscriber_id::uuid is null or subscriber_id = :subscriber_id)

-- name: jobs_with_endings
-- A part of other queries: the jobs in which a delivery, or the whole job, ended with the status.
select job_id from undelivered
where status = :ending::text and pipeline_id = :pipeline_id
    and (:subscriber_id::uuid is null or subscriber_id is null or subscriber_id = :subscriber_id)

-- name: jobs_with_successes
-- A part of other queries. A delivery that was replayed counts by what became of it then.
select job_id from attempts a
where error is null and (:subscriber_id::uuid is null or subscriber_id = :subscriber_id and attempt > 0)
    and not exists (select from open_deliveries d where d.job_id = a.job_id and d.subscriber_id = a.subscriber_id offset 0)
    and not exists (
        select from undelivered u where u.job_id = a.job_id and u.subscriber_id = a.subscriber_id and u.status = 'failed' offset 0
    )

-- name: jobs_that_reached_subscriber
-- A part of other queries.
select job_id from attempts where error is null and attempt > 0 and subscriber_id = :subscriber_id

-- name: jobs_that_failed_for_subscriber
-- A part of other queries.
select job_id from undelivered where subscriber_id = :subscriber_id and status = 'failed'

-- name: jobs_cancelled_for_subscriber
-- A part of other queries.
select job_id from undelivered where subscriber_id = :subscriber_id and status = 'cancelled'

-- name: jobs_that_skipped_subscriber
-- A part of other queries. Such a job has passed the actions, and has no row for the subscriber. These are not joins,
-- because the statistics say that a new subscriber has no rows, while a backfill is giving it thousands.
select id as job_id from jobs j
where pipeline_id = :pipeline_id and id < :skipped_before_id
    and not exists (
        select from attempts where job_id = j.id and subscriber_id = :subscriber_id and error is null and attempt > 0 offset 0
    )
    and not exists (select from open_deliveries where job_id = j.id and subscriber_id = :subscriber_id offset 0)
    and not exists (
        select from undelivered
        where job_id = j.id and (subscriber_id = :subscriber_id or subscriber_id is null and not actions_ran) offset 0
    )
    and not exists (select from pending_jobs where job_id = j.id offset 0)

-- name: jobs_that_ended_unsent
-- A part of other queries: the jobs whose delivery ended, although the subscriber has neither taken nor refused it.
select job_id from undelivered u
where subscriber_id = :subscriber_id and not exists (
    select from attempts a
    where a.job_id = u.job_id and a.subscriber_id = u.subscriber_id
        and (a.error is null or u.status = 'failed' and u.cause <> 'The subscriber is disabled.')
    offset 0
)

-- name: first_of_set
-- A part of other queries.
(
    select distinct job_id from ({jobs}) s where job_id > :after_id and job_id < :before_id
    order by job_id {direction} limit :most_walked
)

-- name: is_in_set
-- A part of other queries.
exists (select from ({jobs}) s where s.job_id = j.job_id offset 0)

-- name: selected_jobs
-- A part of other queries. It walks some sets in order, and looks each job up in others. A join would let the planner
-- choose, and with a limit it chooses to walk all jobs even if hardly any will match.
select job_id from ({walked}) j where {looked_up} limit :limit offset :offset

-- name: walked_jobs
-- A part of other queries.
select job_id from ({sets}) s order by job_id {direction} limit :most_walked

-- name: list_job_ids
select job_id::text from ({selected}) j order by j.job_id {direction};

-- name: count_jobs
select count(*) as walked, count(*) filter (where {looked_up}) as selected from ({walked}) j;

-- name: may_store_hidden_value
-- A part of other queries, for a job `s` with its payload and its pipeline's `masks_changed_in`.
withheld or masks_changed_in is not null and (
    pipeline_version < masks_changed_in or split_version is not null
    or exists (select from pending_jobs where job_id = s.job_id offset 0)
)

-- name: count_jobs_with_hidden_values
-- Counts the jobs that may store a hidden value where a filter would look for it. It reads no body, and takes no text.
select count(*) as checked, count(*) filter (where is_hiding) as jobs,
    min(job_id::text collate "C") filter (where is_hiding) as oldest_id,
    max(job_id::text collate "C") filter (where is_hiding) as newest_id
from ({selected}) s, lateral (
    select :by_text and body is not null and (:is_all_withheld or {may_store_hidden_value})
        or (:by_text or :by_event_type) and event_type is not null and pipeline_version < event_types_hidden_before
        or (:by_text or :by_event_id) and provider_event_id is not null and pipeline_version < event_ids_hidden_before
    from jobs j join payloads b on b.job_id = j.id join pipelines p on p.id = j.pipeline_id where j.id = s.job_id offset 0
) h (is_hiding);

-- name: scan_for_text
-- Reads the next jobs, up to a number and a size, and returns those that may hold the text. The escape format turns any
-- bytes into ASCII. A job is always returned if its charset is not UTF-8, or if it may hold a value that is hidden.
with sized as (
    select job_id, masks_changed_in, sum(size_bytes) over (rows between unbounded preceding and 1 preceding) as bytes_before
    from ({selected}) j, lateral (
        select size_bytes, (select masks_changed_in from pipelines where id = pipeline_id) from jobs where id = j.job_id offset 0
    ) size
), scanned as (
    select job_id, masks_changed_in from sized where (bytes_before > :most_bytes) is not true
)
select (select job_id::text from (select job_id from scanned order by 1 {direction}) s offset greatest(count - 1, 0)) as last_id,
    count = :limit or count < (select count(*) from sized) as has_more,
    array(
        select s.job_id::text
        from scanned s, lateral (
            select content_type, context, body, withheld, pipeline_version, split_version from payloads where job_id = s.job_id
            offset 0
        ) p, lateral (select lower(encode(body || convert_to(context, 'UTF8'), 'escape') collate "C") offset 0) t (text)
        where s.job_id = any(:known_ids::uuid[]) or strpos(text, :word) > 0 and text ~ :pattern or {may_store_hidden_value}
            or content_type ilike '%charset%' and content_type not ilike '%utf-8%'
            or position('\x00' in substring(body for 4)) > 0
        order by s.job_id {direction}
    ) as job_ids
from (select count(*) from scanned) c;

-- name: get_selected_subscriber
select pipeline_id::text, has_when, when_since_id::text from subscribers
where id = :subscriber_id and in_scope(pipeline_id, :scope);
