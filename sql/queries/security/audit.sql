-- name: write_audit_entries
insert into audit_log (
    id, key_id, key_name, remote_address, action, target, target_name, pipeline_id, pipeline_name, changes, details
)
select e.id, :key_id, :key_name, :remote_address, action, target, target_name, pipeline_id, p.name, changes, details
from unnest(
    :ids::uuid[], :action::text[], :target::uuid[], :target_name::text[], :pipeline_id::uuid[], :changes::text[], :details::text[]
) e (id, action, target, target_name, pipeline_id, changes, details)
left join pipelines p on p.id = e.pipeline_id;

-- name: matching_audit_entries
-- A part of other queries. An entry without a pipeline is in no scope.
select * from audit_log
where id > :after_id and id < :before_id and in_scope(pipeline_id, :scope)
    and (:pipeline_id::uuid is null or pipeline_id = :pipeline_id) and (:target::uuid is null or target = :target)
    and (:key_name::text is null or key_name = :key_name) and (:action::text is null or action = :action)

-- name: list_audit_entries
select id::text, key_id::text, key_name, remote_address, action, target::text, target_name, pipeline_id::text, pipeline_name,
    changes, details
from ({matching}) e order by e.id desc limit :limit offset :offset;

-- name: count_audit_entries
select count(*) from ({matching} limit :most) e;
