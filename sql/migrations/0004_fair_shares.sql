-- Gives each pipeline and subscriber its own place to wait.

alter table pending_jobs
    add needs_sandbox boolean not null default false,
    add rescues smallint not null default 0; -- How often the splitter that had claimed it was gone before it ended.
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
