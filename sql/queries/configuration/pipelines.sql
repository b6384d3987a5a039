-- name: lock_pipeline
-- Changes to one pipeline and its subscribers take turns.
select from pipelines where id = :id and deleted_at is null and in_scope(id, :scope) for no key update;

-- name: lock_pipelines
select id::text, version from pipelines where id = any(:ids::uuid[]) and deleted_at is null and in_scope(id, :scope)
order by pipelines.id for no key update;

-- name: lock_names_and_tokens
-- Calls that rely on a name or a source token being free take turns. They lock their pipelines first.
select pg_advisory_xact_lock('pipelines'::regclass::oid::integer, 0);

-- name: is_any_name_taken
select exists (select from pipelines where name = any(:names::text[]) and deleted_at is null);

-- name: find_token_holders
-- A sender may still post to a token that was replaced, so a pipeline has given that up only to keys that see it.
select hash as token, p.id::text, p.token_hash <> hash and in_scope(p.id, :scope) as has_given_up
from unnest(:hashes::bytea[]) hash, lateral (
    select id, token_hash from pipelines where token_hash = hash or replaced_token_hash = hash offset 0
) p;

-- name: list_pipelines_to_apply
select id::text from pipelines where deleted_at is null and in_scope(id, :scope);

-- name: get_pipelines
-- Deleted ones are included, since their jobs must still be masked.
select id::text, name, token, version, settings, reads_body, action_history, updated_at, deleted_at is not null as deleted
from pipelines where id = any(:ids::uuid[]) and in_scope(id, :scope) order by pipelines.id desc;

-- name: find_pipeline_versions
select hash as token, p.id::text, p.version
from unnest(:hashes::bytea[]) hash, lateral (
    select id, version from pipelines where token_hash = hash and deleted_at is null offset 0
) p;

-- name: find_rejecting_pipelines
-- Also finds a pipeline by the token that it had before its present one.
select hash as token, p.id::text, p.token_hash <> hash as is_replaced
from unnest(:hashes::bytea[]) hash
join pipelines p on p.token_hash = hash or p.replaced_token_hash = hash
where p.deleted_at is null;

-- name: name_pipelines
select id::text, name from pipelines where id = any(:ids::uuid[]) and in_scope(id, :scope);

-- name: open_to_scopes
-- A part of other queries: the pipelines that take no alerts, and have no job left from when they did.
select id, deleted_at from pipelines p
where not takes_alerts and not exists (select from jobs where pipeline_id = p.id and id <= p.last_alert_job_id offset 0)

-- name: list_open_to_scopes
select id::text from ({open}) p where id = any(:ids::uuid[]) and deleted_at is null;
