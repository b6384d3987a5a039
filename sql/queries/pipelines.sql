-- name: ensure_api_key
-- Keeps the offered key unless there is one already.
insert into api_key (key) values ($1)
on conflict (only_row) do update set key = api_key.key
returning key;

-- name: lock_pipeline
-- Changes to one pipeline and its subscribers take turns.
select true from pipelines where id = $1 and deleted_at is null for no key update;

-- name: get_pipelines
-- Deleted ones too, since their pending jobs must still be masked.
select id::text, version, token, settings, updated_at, deleted_at is not null as deleted, mask_periods
from pipelines where id = any($1::uuid[]) order by pipelines.id desc;

-- name: list_pipeline_ids
select id::text from pipelines where deleted_at is null order by pipelines.id desc limit $1 offset $2;

-- name: count_pipelines
select count(*) from pipelines where deleted_at is null;

-- name: find_sources
-- What ingest needs to know of the pipelines with these tokens.
select token, id::text, version, reads_body, settings from pipelines where token = any($1::text[]) and deleted_at is null;

-- name: save_pipeline
insert into pipelines (id, name, token, settings, takes_alerts) values ($1, $2, $3, $4, $5)
on conflict (id) do update set name = $2, token = $3, settings = $4, takes_alerts = $5;

-- name: publish_changes
-- Ends every change to a pipeline or its subscribers. The new version outdates each replica's cached copy.
update pipelines
set version = next_version(version), updated_at = now(),
    reads_body = $2 or exists (select from subscribers where pipeline_id = $1 and deleted_at is null and reads_body)
where id = $1
returning version;

-- name: save_mask_periods
-- Notifiers cache a pipeline's masks with each of its subscribers, so those get new versions too.
with saved as (
    update pipelines set mask_periods = $2 where id = $1
)
update subscribers set version = next_version(version)
where id = any(array(select id from subscribers where pipeline_id = $1 and deleted_at is null order by id for no key update));

-- name: delete_pipeline
update pipelines set deleted_at = now(), version = next_version(version) where id = $1;

-- name: get_subscribers
-- By their own ids or by their pipelines'.
select s.id::text, s.pipeline_id::text, s.version, s.settings, s.secret, s.old_secrets, s.settings_version, s.url_version,
    s.disabled, s.down_since, s.cause, s.deleted_at is not null as deleted
from (
    select * from subscribers where id = any($1::uuid[])
    union all
    select * from subscribers where pipeline_id = any($2::uuid[]) and deleted_at is null
) s
order by s.id;

-- name: find_subscribers_pipeline
select pipeline_id::text from subscribers where id = $1 and deleted_at is null;

-- name: is_subscriber_name_taken
select exists (select from subscribers where pipeline_id = $1 and name = $2 and id <> $3 and deleted_at is null);

-- name: name_pipelines
select id::text, name from pipelines where id = any($1::uuid[]);

-- name: count_subscribers
select count(*) from subscribers where deleted_at is null and ($1::uuid is null or pipeline_id = $1);

-- name: list_subscriber_ids
select id::text from subscribers
where deleted_at is null and ($1::uuid is null or pipeline_id = $1)
order by subscribers.id desc limit $2 offset $3;

-- name: count_backlogs
-- Open deliveries for each subscriber. Held ones come from an index; of the rest, only the oldest are looked at.
with moving as (
    select subscriber_id, count(*) from (
        (select subscriber_id from open_deliveries where state in ('queued', 'retrying') limit 100000)
        union all
        select subscriber_id from open_deliveries where state = 'sending'
    ) d group by 1
)
select id::text, least(100000, coalesce(moving.count, 0) + (
    select count(*) from (select from open_deliveries where state = 'held' and subscriber_id = id limit 100000) held
))
from unnest($1::uuid[]) id left join moving on moving.subscriber_id = id;

-- name: save_subscriber
-- `disabled` is also written by notifiers, so null leaves it alone. A new URL ($6) gets a fresh start. $17 is set if the
-- `when` is new, and $18 says whether anything of the subscriber's own has changed.
insert into subscribers as s (
    id, pipeline_id, settings, secret, old_secrets, display_url, paused, ordered, has_when,
    max_concurrency, rate_per_second, schedule_s, disabled, reads_body, name, when_since_id
) values ($1, $2, $3, $4, $5, $7, $8, $9, $10, $11, $12, $13, coalesce($14, false), $15, $16, $1)
on conflict (id) do update
set version = next_version(s.version), settings = $3, secret = $4, old_secrets = $5, display_url = $7,
    paused = $8, ordered = $9, has_when = $10, max_concurrency = $11, rate_per_second = $12, schedule_s = $13,
    disabled = coalesce($14, s.disabled), reads_body = $15, name = $16, when_since_id = coalesce($17, s.when_since_id),
    settings_version = case when $18 then next_version(s.settings_version) else s.settings_version end,
    url_version = s.url_version + $6::boolean::integer,
    down_since = case when not $6 and $14 is null then s.down_since end,
    cause = case when $14 is null and (not $6 or s.disabled) then s.cause end,
    probe_at = least(s.probe_at, now()),
    next_slot_at = case when s.rate_per_second = $12 then s.next_slot_at end;

-- name: forget_order
-- For subscribers that are no longer ordered.
update open_deliveries set order_key = null where subscriber_id = any($1::uuid[]) and order_key is not null;

-- name: delete_subscribers
-- Their secrets go at once. The rows stay for as long as a job may name them.
update subscribers
set deleted_at = now(), version = next_version(version), settings = json_build_object('url', display_url), secret = '',
    old_secrets = '[]'
where id = any($1::uuid[]);

-- name: cancel_deliveries
-- All that are open for these subscribers. The release loop ends any that a splitter is adding right now.
with cancelled as (
    delete from open_deliveries where subscriber_id = any($1::uuid[]) returning job_id, subscriber_id, pipeline_id
)
insert into undelivered (job_id, subscriber_id, pipeline_id, status, cause)
select job_id, subscriber_id, pipeline_id, 'cancelled', $2 from cancelled
on conflict do nothing;

-- name: note_rejections
-- Takes up to 100 for one pipeline, oldest first.
with counted as (
    update pipelines set rejection_count = rejection_count + cardinality($2::text[]) where id = $1
    returning rejection_count - cardinality($2::text[]) as before
)
insert into rejections (pipeline_id, slot, number, rejection)
select $1, (before + n) % 100, before + n, rejection::json from counted, unnest($2::text[]) with ordinality r(rejection, n)
on conflict (pipeline_id, slot) do update set number = excluded.number, rejection = excluded.rejection;

-- name: list_rejections
select rejection from rejections where pipeline_id = $1 order by number desc;
