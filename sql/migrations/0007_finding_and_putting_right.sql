-- Indexes for the filters of the list of jobs, bulk operations, and the health of subscribers and pipelines.

-- Every attempt has a number above 0. Only a query that repeats that condition can be planned on this index.
create index successes_by_subscriber on attempts (subscriber_id, job_id) where error is null and attempt > 0;
create index undelivered_by_subscriber on undelivered (subscriber_id, status, job_id) where subscriber_id is not null;
create index jobs_by_event_type on jobs (event_type, id) where event_type is not null;

-- The work tables are looked up and not joined. Their statistics often say that they are empty while a burst fills them,
-- and a join that was planned for that compares every job with every row.
create or replace view failed_jobs as
select job_id, pipeline_id from undelivered u
where status = 'failed' and not exists (select from open_deliveries d where d.job_id = u.job_id offset 0);

create or replace view cancelled_jobs as
select job_id, pipeline_id from undelivered u
where status = 'cancelled' and not exists (select from open_deliveries d where d.job_id = u.job_id offset 0)
    and not exists (select from undelivered f where f.job_id = u.job_id and f.status = 'failed' offset 0)
    and not exists (select from attempts a where a.job_id = u.job_id and a.error is null offset 0);

-- A pending job has had no attempt. The lookup names both tables, so that it is made only for a job that has a success.
create or replace view completed_jobs as
select job_id, pipeline_id from all_jobs j
where not exists (select from undelivered u where u.job_id = j.job_id and u.status = 'failed') and exists (
    select from attempts a
    where a.job_id = j.job_id and a.error is null
        and not exists (select from open_deliveries d where d.job_id = a.job_id and d.pipeline_id = j.pipeline_id offset 0)
);

-- The first three are versions of the pipeline. The jobs that earlier versions accepted may have a late mask, or have a label
-- that a mask hides.
alter table pipelines
    add masks_changed_in bigint,
    add event_types_hidden_before bigint,
    add event_ids_hidden_before bigint,
    add replaced_token_hash bytea; -- Requests to the source URL that it had before are listed among its rejections.
update pipelines set masks_changed_in = version where action_history like '%"mask"%';
create index pipelines_by_replaced_token on pipelines (replaced_token_hash) where replaced_token_hash is not null;

create table operations (
    id uuid primary key,
    pipeline_id uuid not null,
    request text not null, -- JSON: the verb, which jobs it acts on, and its options.
    after_id uuid not null, -- Moves up as the jobs are worked through.
    before_id uuid not null,
    status text not null default 'running',
    done bigint not null default 0,
    total bigint, -- Null until its jobs have been counted.
    failures smallint not null default 0,
    idempotency_key text,
    ended_at timestamptz,
    constraint status_is_known check (status in ('running', 'completed', 'stopped', 'failed'))
);
create index operations_running on operations (id) where status = 'running';

insert into operations (id, pipeline_id, after_id, before_id, request)
select id, pipeline_id, after_id, before_id, json_build_object(
    'verb', 'replay', 'subscriberId', subscriber_id, 'ignoreWhen', ignores_when, 'rerunStatuses', array[status],
    'deliveries', case when status in ('failed', 'cancelled') then status else 'all' end,
    'selection', json_build_object('pipelineId', pipeline_id, 'status', nullif(status, 'failed'), 'hasFailure', status = 'failed')
)
from replays;
drop table replays;

alter table open_deliveries add operation_id uuid; -- The replay or backfill that opened it.
alter table pending_jobs add operation_id uuid;
create index deliveries_by_operation on open_deliveries (operation_id, job_id) where operation_id is not null;

-- A row is about a subscriber's attempts, or about a pipeline's actions or signature checks.
create table health (
    id uuid not null,
    kind text not null,
    recent integer not null, -- A bit for each of the last eight outcomes, with the newest lowest. A failure is a 1.
    last_success_at timestamptz,
    last_failure_at timestamptz,
    last_error text,
    last_failed_job_id uuid,
    failing_since timestamptz,
    alerted_at timestamptz,
    primary key (id, kind),
    constraint kind_is_known check (kind in ('deliveries', 'actions', 'signatures'))
) with (fillfactor = 70);
create index health_in_doubt on health (id) where recent <> 0 or alerted_at is not null or kind <> 'deliveries';

create function are_too_many_failures(kind text, recent integer) returns boolean language sql immutable
return bit_count(recent::bit(8)) >= case kind when 'deliveries' then 5 when 'signatures' then 3 else 1 end;

-- A success ends the trouble at once, unless successes and failures have just been alternating.
create view failing as
select id, kind, last_failure_at, last_error, last_failed_job_id, failing_since, alerted_at from health
where recent <> 0 and are_too_many_failures(kind, recent) and (
    last_failure_at > coalesce(last_success_at, '-infinity')
    or recent::bit(8)::text ~ '10+1' and last_failure_at > now() - interval '1 minute'
);

create view subscriber_statuses as
select s.id, s.pipeline_id, s.name, s.display_url,
    case
        when disabled then 'disabled' when paused then 'paused' when down_since is not null then 'down'
        when f.id is not null then 'failing' else 'active'
    end as status,
    case when disabled or not paused then coalesce(s.cause, case when not disabled then f.last_error end) end as cause,
    case when not (disabled or paused) then coalesce(down_since, f.failing_since) end as since
from subscribers s left join failing f on f.id = s.id and f.kind = 'deliveries'
where s.deleted_at is null;

with last as (
    select subscriber_id, max(attempted_at) filter (where error is null) as success_at,
        max(attempted_at) filter (where error is not null) as failure_at
    from attempts group by subscriber_id
), failures as (
    select subscriber_id, count(*) filter (where attempted_at > coalesce(success_at, '-infinity')) as in_a_row,
        min(attempted_at) filter (where attempted_at > coalesce(success_at, '-infinity')) as since,
        max(error) filter (where attempted_at = failure_at) as error
    from attempts join last using (subscriber_id) where error is not null group by subscriber_id
)
insert into health (id, kind, recent, last_success_at, last_failure_at, last_error, failing_since)
select subscriber_id, 'deliveries', (1 << least(coalesce(in_a_row, 0), 8)::integer) - 1, success_at, failure_at, error, since
from last left join failures using (subscriber_id);

-- An alert is about a subscriber or about a pipeline.
alter table alerts alter subscriber_id drop not null, add pipeline_id uuid;

-- A latency is now counted under its bucket's lower bound.
update traffic set measure = 'from ' || (bounds)[array_position(bounds, split_part(measure, ' ', 2)::integer) - 1] || ' ms'
from (select array[0, 2, 4, 6, 10, 15, 25, 50, 100, 250, 500, 1000, 2500, 10000, 60000, 600000, 86400000]) b (bounds)
where measure like 'within % ms';
