-- name: get_subscribers
-- Returns subscribers by their ids or their pipelines' ids, without the deleted ones.
select id::text, pipeline_id::text, name, display_url, version, settings, secret, old_secrets, settings_version,
    url_version, paused, disabled, down_since, cause, action_history
from (
    select * from subscribers where id = any(:ids::uuid[])
    union all
    select * from subscribers where pipeline_id = any(:pipeline_ids::uuid[])
) s
where deleted_at is null and in_scope(pipeline_id, :scope)
order by s.id;

-- name: get_pipeline_id_of_subscriber
select pipeline_id::text from subscribers where id = :id and in_scope(pipeline_id, :scope);

-- name: is_subscriber_name_taken
select exists (
    select from subscribers where pipeline_id = :pipeline_id and name = :name and id <> :id and deleted_at is null
);

-- name: count_subscribers
select count(*) from subscribers where pipeline_id = :pipeline_id and deleted_at is null;

-- name: count_subscribers_by_pipeline
select pipeline_id::text as id, count(*) as subscribers from subscribers
where pipeline_id = any(:pipeline_ids::uuid[]) and deleted_at is null group by pipeline_id;

-- name: save_subscriber
-- Notifiers write `disabled` too, so null leaves it alone. A new URL, or a change of `disabled`, ends an outage.
insert into subscribers as s (
    id, pipeline_id, name, settings, secret, old_secrets, display_url, paused, ordered, has_when, reads_body,
    max_concurrency, rate_per_second, schedule_s, disabled, when_since_id, pauses, pull, expires_after_idle_seconds,
    idle_since, has_actions
) values (
    :id, :pipeline_id, :name, :settings, :secret, :old_secrets, :display_url, :paused, :ordered, :has_when, :reads_body,
    :max_concurrency, :rate_per_second, :schedule_s, coalesce(:disabled, false), :id,
    case when :paused then tstzmultirange(tstzrange(now(), null)) else '{}' end, :pull, :expires_after_idle_seconds, now(),
    :has_actions
)
on conflict (id) do update
set name = :name, settings = :settings, secret = :secret, old_secrets = :old_secrets, display_url = :display_url,
    paused = :paused, ordered = :ordered, has_when = :has_when, reads_body = :reads_body,
    max_concurrency = :max_concurrency, rate_per_second = :rate_per_second, schedule_s = :schedule_s,
    pull = :pull, expires_after_idle_seconds = :expires_after_idle_seconds, idle_since = greatest(s.idle_since, now()),
    has_actions = :has_actions, disabled = coalesce(:disabled, s.disabled),
    when_since_id = coalesce(:when_since_id, s.when_since_id),
    version = next_version(s.version),
    settings_version = case when :is_edited then next_version(s.settings_version) else s.settings_version end,
    url_version = s.url_version + :has_new_url::boolean::integer,
    down_since = case when not :has_new_url and :disabled is null then s.down_since end,
    cause = case when :disabled is null and (not :has_new_url or s.disabled) then s.cause end,
    quiet_until = case when not :has_new_url and :disabled is null then s.quiet_until end,
    pauses = s.pauses - tstzmultirange(tstzrange(now(), null)) + excluded.pauses,
    probe_at = least(s.probe_at, now()),
    next_start_at = case when s.rate_per_second = :rate_per_second then s.next_start_at end;

-- name: save_subscriber_histories
update subscribers s set action_history = h.history from unnest(:ids::uuid[], :histories::text[]) h(id, history)
where s.id = h.id;

-- name: delete_subscribers
-- Their secrets go at once. The rows stay for as long as a job may name them.
update subscribers
set deleted_at = now(), version = next_version(version), settings = '{}', secret = '', old_secrets = '[]',
    action_history = '[]'
where id = any(:ids::uuid[]);

-- name: get_subscriber_versions
-- Deleted subscribers are among them.
select id::text, version from subscribers where id = any(:ids::uuid[]);
