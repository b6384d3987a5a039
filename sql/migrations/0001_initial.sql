-- History (jobs, payloads, results, attempts, undelivered) is only added to. Unfinished work lives in two small tables,
-- pending_jobs and open_deliveries, and leaves them when it ends. A job's status follows from where its rows are, so
-- nobody has to settle it. Busy tables have no foreign keys, which would cost a lookup and a lock for each row.

create table api_key (
    only_row boolean primary key default true check (only_row),
    key text not null
);

create table pipelines (
    id uuid primary key,
    version bigint not null default 1, -- Raised by any change to the pipeline or its subscribers' settings.
    name text not null,
    token text not null unique,
    settings json not null,
    reads_body boolean not null default false,
    takes_alerts boolean not null,
    rejection_count bigint not null default 0,
    updated_at timestamptz not null default now(),
    deleted_at timestamptz
);
create index pipelines_taking_alerts on pipelines (id) where takes_alerts and deleted_at is null;

create table subscribers (
    id uuid primary key,
    pipeline_id uuid not null references pipelines on delete cascade,
    version bigint not null default 1,
    settings json not null,
    secret text not null,
    old_secret text,
    old_secret_expires_at timestamptz,
    -- Copied out of the settings, for queries.
    shown_url text not null,
    paused boolean not null,
    ordered boolean not null,
    has_when boolean not null,
    reads_body boolean not null,
    max_concurrency integer,
    rate_per_second double precision,
    schedule_s double precision not null,
    -- Written by notifiers.
    disabled boolean not null,
    down_since timestamptz,
    cause text,
    probe_at timestamptz,
    next_slot_at timestamptz,
    deleted_at timestamptz,
    -- Whether each of its deliveries must be held first, and then released.
    gated boolean not null generated always as (
        paused or disabled or deleted_at is not null or down_since is not null
        or max_concurrency is not null or rate_per_second is not null
    ) stored
) with (fillfactor = 70);
create index subscribers_by_pipeline on subscribers (pipeline_id, id);

create table jobs (
    id uuid primary key, -- Version 7: it holds the time of acceptance.
    pipeline_id uuid not null,
    size_bytes integer not null,
    event_type text,
    delivery_id text
);
create index jobs_by_pipeline on jobs (pipeline_id, id);
create index jobs_by_delivery_id on jobs (delivery_id) where delivery_id is not null;

create table payloads (
    job_id uuid primary key,
    content_type text,
    forwarded_headers text, -- JSON.
    context text compression lz4 not null, -- JSON: {headers, query, eventType}.
    body bytea compression lz4 not null
);
alter table payloads alter body set storage main;

-- Only for jobs whose outgoing body or content type is not their payload's.
create table results (
    job_id uuid primary key,
    content_type text,
    body bytea compression lz4 not null
);
alter table results alter body set storage main;

create table repeat_keys (
    key uuid primary key, -- A hash of the pipeline's id and the sender's key.
    job_id uuid not null
);
create index repeat_keys_by_age on repeat_keys (job_id);

-- A job's place in line. It is drawn in the commit that the 202 waits for, so it follows the sender's order.
create sequence job_order;

-- Replayed work takes its place behind all live work.
create function first_replay_seq() returns bigint language sql immutable return 1::bigint << 62;

create table pending_jobs (
    job_id uuid primary key,
    pipeline_id uuid not null,
    seq bigint not null,
    queued_at timestamptz not null default now(),
    replica_id uuid -- The splitter that set it aside as slow work.
) with (
    autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0,
    vacuum_truncate = false
);
create index pending_jobs_in_order on pending_jobs (pipeline_id, seq);

create table open_deliveries (
    job_id uuid not null,
    subscriber_id uuid not null,
    pipeline_id uuid not null,
    seq bigint not null,
    order_key bigint,
    created_at timestamptz not null default now(),
    first_tried_at timestamptz, -- Probes aside.
    due_at timestamptz not null default now(), -- When its message should be in the notifications queue.
    replica_id uuid,
    -- Every change of state presents the ticket and raises it, so a repeated message or statement does nothing.
    ticket integer not null default 0,
    attempts integer not null default 0,
    failures integer not null default 0, -- The attempts that count against maxAttempts.
    state text not null,
    primary key (job_id, subscriber_id),
    constraint state_is_known check (state in ('queued', 'sending', 'retrying', 'held')),
    constraint only_sending_has_a_replica check ((state = 'sending') = (replica_id is not null))
) with (
    autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0,
    vacuum_truncate = false
);
-- All partial, so that a lookup by primary key can never be planned on one of them.
create index deliveries_in_broker on open_deliveries (due_at) where state in ('queued', 'retrying');
create index deliveries_sending on open_deliveries (subscriber_id) where state = 'sending';
create index deliveries_held on open_deliveries (subscriber_id, order_key, seq) where state = 'held';
create index deliveries_ahead on open_deliveries (subscriber_id, order_key, seq)
    where order_key is not null and state <> 'held';

create table attempts (
    job_id uuid not null,
    subscriber_id uuid not null,
    attempted_at timestamptz not null,
    attempt integer not null,
    duration_ms integer not null,
    status_code smallint,
    url text not null,
    error text, -- Null for a success.
    response bytea,
    primary key (job_id, subscriber_id, attempted_at)
);

-- Whatever ended without success: one delivery or, with no subscriber, a job that its actions stopped.
create table undelivered (
    job_id uuid not null,
    subscriber_id uuid,
    pipeline_id uuid not null,
    status text not null,
    cause text,
    constraint status_is_known check (status in ('failed', 'cancelled', 'filtered')),
    constraint ends_once unique nulls not distinct (job_id, subscriber_id)
);
create index undelivered_by_status on undelivered (status, job_id);
create index undelivered_by_pipeline on undelivered (pipeline_id, status, job_id);

-- With pending_jobs, one view for each status. A job may stand in one several times.
create view processing_jobs as
select job_id, pipeline_id from open_deliveries;

create view failed_jobs as
select job_id, pipeline_id from undelivered u
where status = 'failed' and not exists (select from open_deliveries d where d.job_id = u.job_id);

create view filtered_jobs as
select job_id, pipeline_id from undelivered where status = 'filtered' and subscriber_id is null;

create view all_jobs as
select id as job_id, pipeline_id from jobs;

create view completed_jobs as
select job_id, pipeline_id from all_jobs j
where not exists (select from pending_jobs p where p.job_id = j.job_id)
    and not exists (select from open_deliveries d where d.job_id = j.job_id)
    and not exists (
        select from undelivered u where u.job_id = j.job_id and (u.status = 'failed' or u.subscriber_id is null)
    );

create table replays (
    id uuid primary key,
    pipeline_id uuid not null,
    status text not null,
    subscriber_id uuid,
    after_id uuid not null, -- Moves up as the replay is worked through.
    before_id uuid not null
);

-- A ring of 100 slots for each pipeline, so that a flood rewrites rows and adds none.
create table rejections (
    pipeline_id uuid not null references pipelines on delete cascade,
    slot smallint not null,
    number bigint not null,
    rejection json not null,
    primary key (pipeline_id, slot)
) with (fillfactor = 40);

create table replicas (
    id uuid primary key,
    role text not null,
    host text not null,
    pid integer not null,
    seen_at timestamptz not null,
    reached_at timestamptz -- When the newest message that it has handled was queued.
);

create view live_replicas as
select * from replicas where seen_at > now() - interval '8 seconds';

create table traffic (
    minute timestamptz not null,
    measure text not null,
    count bigint not null,
    primary key (minute, measure)
) with (fillfactor = 70);

create table alerts (
    type text not null,
    subscriber_id uuid not null,
    job_id uuid,
    cause text,
    raised_at timestamptz not null default now()
);

create table alert_rounds (
    type text primary key,
    sent_at timestamptz not null
);

-- Nothing is raised that nobody takes, nor by an alert's own journey, which could loop.
create function raise_alert(type text, subscriber uuid, job uuid, cause text) returns void language sql
begin atomic
    insert into alerts (type, subscriber_id, job_id, cause)
    select type, subscriber, job, cause
    where exists (select from pipelines where takes_alerts and deleted_at is null)
        and not (select p.takes_alerts from subscribers s join pipelines p on p.id = s.pipeline_id where s.id = subscriber)
        and not exists (select from payloads where job_id = job and forwarded_headers like '%"fanpost-alert":%');
end;

-- Equality that can only be met through an index on `key`. The work tables are often empty when they are analysed, and
-- with a plain `=` the planner would then scan all of one for each batch, also once it has filled.
create function looked_up(key uuid, value uuid) returns boolean language sql immutable return key = any(array[value]);
