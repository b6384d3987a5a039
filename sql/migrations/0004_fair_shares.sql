-- Gives each pipeline and subscriber its own place to wait.

alter table pending_jobs
    add needs_sandbox boolean not null default false,
    add rescues smallint not null default 0; -- How often the splitter that had claimed it died or failed.
drop index pending_jobs_in_order;
create index pending_jobs_in_order on pending_jobs (pipeline_id, needs_sandbox, seq);

alter table open_deliveries
    add queue smallint not null default 0, -- Where its message goes: 0 for `notifications`, or a burst queue's number.
    add rescues smallint not null default 0;
drop index deliveries_in_broker;
create index deliveries_in_broker on open_deliveries (queue, due_at) where state in ('queued', 'retrying');

-- Each array has an element for each queue, from queue 0 on. Times are Unix seconds.
alter table replicas
    drop consumed_up_to,
    add consumed_up_to float8[] not null default '{}', -- When the newest message that it has handled was queued.
    add working_on float8[] not null default '{}'; -- When the oldest message that it is handling was queued.

alter table subscribers
    add untried_probe_at timestamptz, -- Set while it is down but answers: when an untried delivery may be the next probe.
    add quiet_until timestamptz, -- It has asked for no requests until then.
    add pauses tstzmultirange not null default '{}',
    -- While one of these two is set, a splitter is working through its backlog, and nothing is sent to it.
    add cancel_before timestamptz,
    add reorder_since timestamptz,
    add cancel_cause text;
update subscribers set pauses = '{(,)}' where paused;
create index subscribers_being_edited on subscribers (id) where cancel_before is not null or reorder_since is not null;

create index deliveries_untried on open_deliveries (subscriber_id, seq) where state = 'held' and attempts = 0;

-- A delivery's retry period starts at its first attempt. Without one, it starts when the delivery was opened or when its
-- subscriber went down, whichever was later. The subscriber's pauses do not count.
drop function retry_period_is_over;
create function retry_period_is_over(
    first_tried_at timestamptz, created_at timestamptz, down_since timestamptz, schedule_s double precision,
    pauses tstzmultirange
) returns boolean language sql stable
return down_since is not null and schedule_s * interval '1 second' <= (
    select coalesce(sum(upper(running) - lower(running)), interval '0') from unnest(
        tstzmultirange(tstzrange(
            least(coalesce(first_tried_at, greatest(created_at, down_since)), statement_timestamp()), statement_timestamp()
        )) - pauses
    ) running
);
