-- name: lock_request
select from pg_advisory_xact_lock(hashtextextended(:request, 0));

-- name: find_earlier_operation
select id::text from operations
where request = :request and (idempotency_key = :idempotency_key or status = 'running' and :unless_ended)
order by operations.id desc limit 1;

-- name: save_operation
insert into operations (id, pipeline_id, request, after_id, before_id, done, total, idempotency_key, status, ended_at)
values (
    :id, :pipeline_id, :request, :after_id, :before_id, :done, :total, :idempotency_key, :status,
    case when :status <> 'running' then now() end
)
on conflict (id) do update
set after_id = :after_id, done = :done, total = :total, status = :status, ended_at = excluded.ended_at, failures = 0;

-- name: operation_columns
-- A part of other queries.
id::text, pipeline_id::text, request, after_id::text, before_id::text, status, done, total, idempotency_key, ended_at

-- name: lock_next_operation
-- It passes over a replay whose pipeline has replayed jobs pending, so that a replay cannot flood the jobs queue.
select {columns} from operations o
where status = 'running' and not (request::json ->> 'verb' = 'replay' and exists (
    select from pending_jobs p
    where p.pipeline_id = o.pipeline_id and p.needs_sandbox in (false, true) and p.seq >= first_replay_seq()
))
order by random() limit 1 for update skip locked;

-- name: lock_operation
select {columns} from operations where id = :id for update;

-- name: list_operations
select {columns} from operations
where (:id::uuid is null or id = :id) and (:status::text is null or status = :status)
    and (:pipeline_id::uuid is null or pipeline_id = :pipeline_id)
order by operations.id desc limit :limit offset :offset;

-- name: count_operations
select count(*) from operations
where (:status::text is null or status = :status) and (:pipeline_id::uuid is null or pipeline_id = :pipeline_id);

-- name: count_untried_by_operation
select id::text, (
    select count(*) from (select from open_deliveries where operation_id = id and not is_tried limit :most) untried
) as waiting
from unnest(:ids::uuid[]) id;

-- name: note_operation_failure
update operations
set failures = failures + 1, status = case when failures + 1 < :most then status else 'failed' end,
    ended_at = case when failures + 1 >= :most then now() end
where id = :id and status = 'running';

-- name: may_leave_jobs_out
-- Whether a replay may find nothing to send in some of the jobs that it selects.
select exists (
    select from subscribers
    where pipeline_id = :pipeline_id and (:subscriber_id::uuid is null or id = :subscriber_id)
        and (disabled or deleted_at is not null or has_when and not :ignore_when)
);
