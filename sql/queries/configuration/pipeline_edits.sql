-- name: save_pipeline
insert into pipelines as p (
    id, name, token, token_hash, settings, takes_alerts, retention_days, body_retention_days, has_had_body_retention
) values (
    :id, :name, :token, :token_hash, :settings, :takes_alerts, :retention_days, :body_retention_days,
    :body_retention_days::float8 is not null
)
on conflict (id) do update
set name = :name, token = :token, token_hash = :token_hash, settings = :settings, takes_alerts = :takes_alerts,
    retention_days = :retention_days, body_retention_days = :body_retention_days,
    has_had_body_retention = p.has_had_body_retention or excluded.has_had_body_retention,
    replaced_token_hash = case when p.token_hash = :token_hash then p.replaced_token_hash else p.token_hash end;

-- name: add_label_expressions
update pipelines
set event_type_expressions = array(select distinct unnest(event_type_expressions || :event_type::text[])),
    event_id_expressions = array(select distinct unnest(event_id_expressions || :event_id::text[]))
where id = :id;

-- name: get_label_expressions
select id::text, event_type_expressions as event_type, event_id_expressions as event_id from pipelines
where id = any(:ids::uuid[]);

-- name: hide_labels
-- A label that the actions move into a masked field is hidden in the jobs to come too, until that ends.
update pipelines
set event_types_hidden_before = case
        when :moves_event_type then every_version when :masks_event_type or event_types_hidden_before = every_version then version
        else event_types_hidden_before
    end,
    event_ids_hidden_before = case
        when :moves_event_id then every_version when :masks_event_id or event_ids_hidden_before = every_version then version
        else event_ids_hidden_before
    end
from (select 1::bigint << 62) v (every_version) where id = :id;

-- name: bump_pipeline_versions
-- Ends every change to a pipeline or its subscribers. The new version outdates each replica's cached copy.
update pipelines p
set version = next_version(version), updated_at = now(), deleted_at = case when e.deleted then now() end,
    reads_body = e.actions_read_body
        or exists (select from subscribers where pipeline_id = p.id and deleted_at is null and reads_body offset 0)
from unnest(:ids::uuid[], :read_bodies::boolean[], :deletions::boolean[]) e (id, actions_read_body, deleted)
where p.id = e.id and p.id = any(:ids::uuid[])
returning p.id::text, p.version;

-- name: get_oldest_job_version
select pipeline_version from payloads where job_id = (select id from jobs where pipeline_id = :id order by jobs.id limit 1);

-- name: save_action_history
-- Notifiers cache the history with each of the pipeline's subscribers, so those get new versions too.
with saved as (
    update pipelines
    set action_history = :action_history, masks_changed_in = case when :has_new_masks then version else masks_changed_in end
    where id = :id
)
update subscribers set version = next_version(version)
where id = any(array(
    select id from subscribers where pipeline_id = :id and deleted_at is null order by id for no key update
));
