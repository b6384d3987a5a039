-- name: lock_request
select from pg_advisory_xact_lock(hashtextextended(:request, 0));

-- name: find_earlier_operation
select id::text from operations o
where coalesce(
    request_hash = sha256(convert_to(:request, 'UTF8')), without_search_text(request) = without_search_text(:request)
) and (
    idempotency_key = :idempotency_key or status = 'running' and :sends_again
    or status = 'completed' and :repeats_successes
        and exists (select from open_deliveries where operation_id = o.id and not is_tried offset 0)
)
order by o.id desc limit 1;

-- name: save_operation
insert into operations (
    id, pipeline_id, request, request_hash, after_id, before_id, done, total, idempotency_key, status, ended_at
) values (
    :id, :pipeline_id, case when :status = 'running' then :request else without_search_text(:request) end,
    case when :sends_again then sha256(convert_to(:request, 'UTF8')) end,
    :after_id, :before_id, :done, :total, :idempotency_key, :status,
    case when :status <> 'running' then now() end
)
on conflict (id) do update
set request = excluded.request, after_id = :after_id, done = :done, total = :total, status = :status,
    ended_at = excluded.ended_at, failures = 0;

-- name: operation_columns
-- A part of other queries.
id::text, pipeline_id::text, request, after_id::text, before_id::text, status, done, total, idempotency_key, ended_at

-- name: lock_next_operation
-- While a pipeline has replayed jobs pending, it passes over its replays, which would flood the jobs queue. It also passes
-- over the cancelling of a stopped one, which would miss those jobs' deliveries.
select {columns} from operations o
where status = 'running' and not ((request::json ->> 'verb' = 'replay' or request::json -> 'selection' ->> 'operationId' is not null) and exists (
    select from pending_jobs p
    where p.pipeline_id = o.pipeline_id and p.needs_sandbox in (false, true) and p.seq >= first_replay_seq()
))
order by random() limit 1 for update skip locked;

-- name: lock_operation
select {columns} from operations where id = :id and in_scope(pipeline_id, :scope) for update;

-- name: list_operations
select {columns} from operations
where (:id::uuid is null or id = :id) and (:status::text is null or status = :status)
    and (:pipeline_id::uuid is null or pipeline_id = :pipeline_id) and in_scope(pipeline_id, :scope)
order by operations.id desc limit :limit offset :offset;

-- name: count_operations
select count(*) from operations
where (:status::text is null or status = :status) and (:pipeline_id::uuid is null or pipeline_id = :pipeline_id)
    and in_scope(pipeline_id, :scope);

-- name: count_untried_by_operation
select id::text, (
    select count(*) from (select from open_deliveries where operation_id = o.id and not is_tried limit :most) untried
) + (
    select count(*) from pending_jobs p
    where p.pipeline_id = o.pipeline_id and needs_sandbox in (false, true) and seq >= first_replay_seq() and operation_id = o.id
) as waiting
from operations o where id = any(:ids::uuid[]);

-- name: note_operation_failure
update operations
set failures = failures + 1, status = case when failures + 1 < :most then status else 'failed' end,
    ended_at = case when failures + 1 >= :most then now() end,
    request = case when failures + 1 < :most then request else without_search_text(request) end
where id = :id and status = 'running';

-- name: may_leave_jobs_out
-- Whether a replay may find nothing to send in some of the jobs that it selects.
select exists (
    select from subscribers
    where pipeline_id = :pipeline_id and (:subscriber_id::uuid is null or id = :subscriber_id)
        and (disabled or deleted_at is not null or has_when and not :ignore_when)
) or (select has_had_body_retention from pipelines where id = :pipeline_id);
