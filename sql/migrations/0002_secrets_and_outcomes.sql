-- The parts that need the settings' models follow in shared/store/data_migrations.py.

-- A version is a time in microseconds. After a restore or a failover, a counter would give out a number again, and a
-- replica would keep the settings that it had cached under that number.
create function next_version(version bigint) returns bigint language sql volatile
return greatest(version + 1, (extract(epoch from clock_timestamp()) * 1000000)::bigint);

-- JSON: the actions that the pipeline has had, each list with the version that brought it.
alter table pipelines add action_history text not null default '[]';

alter table subscribers rename shown_url to display_url;
alter table subscribers
    alter version set default next_version(0),
    add name text,
    -- `version` also rises with the pipeline's retries and masks. This one rises only with the subscriber's settings.
    add settings_version bigint not null default next_version(0),
    add url_version integer not null default 0,
    add when_since_id uuid, -- Jobs with a lower id were accepted before it had its present `when`.
    add old_secrets json not null default '[]'; -- [{secret, expiresAt}]
update subscribers
set when_since_id = id, old_secrets = case
    when old_secret_expires_at > now()
    then json_build_array(json_build_object('secret', old_secret, 'expiresAt', old_secret_expires_at))
    else '[]'
end;
alter table subscribers alter when_since_id set not null, drop old_secret, drop old_secret_expires_at;

alter table jobs add repeat_count integer not null default 0, add last_repeated_at timestamptz;

alter table payloads
    add pipeline_version bigint not null default 0, -- At acceptance.
    add split_version bigint, -- Set if the actions that ran were not those of that version.
    add withheld boolean not null default false; -- It may hold values that a mask is meant to hide.

-- For a job whose actions run again in a replay.
alter table pending_jobs
    add only_subscriber_id uuid,
    add ignores_when boolean not null default false,
    add earlier_status text; -- Given to the deliveries of the subscribers that the replay leaves out.

-- A bitmap of the elements that the subscriber's `when` keeps, if the body is an array and it keeps only some.
alter table open_deliveries add elements bytea;
alter table attempts add elements bytea;

-- Why a replayed delivery had failed. If the replay is cancelled, the delivery has failed for that cause again.
alter table open_deliveries add earlier_failure text;

-- A row without a subscriber now also stands for a job whose actions ran to their end, and which nobody was to get.
alter table undelivered add actions_ran boolean not null default false, add ended_at timestamptz;
alter table undelivered alter ended_at set default now();

insert into undelivered (job_id, pipeline_id, status, cause, actions_ran, ended_at)
select job_id, pipeline_id, 'filtered', 'No subscriber wanted it, or the pipeline had none.', true, null
from completed_jobs j
where not exists (select from attempts a where a.job_id = j.job_id)
    and not exists (select from undelivered u where u.job_id = j.job_id and status = 'cancelled');

create view stopped_jobs as
select job_id, pipeline_id, status from undelivered where subscriber_id is null and not actions_ran;

-- A request that was in flight when its delivery was cancelled may have succeeded. The success then counts.
create view cancelled_jobs as
select job_id, pipeline_id from undelivered u
where status = 'cancelled' and not exists (select from open_deliveries d where d.job_id = u.job_id)
    and not exists (select from undelivered f where f.job_id = u.job_id and f.status = 'failed')
    and not exists (select from attempts a where a.job_id = u.job_id and a.error is null);

create or replace view completed_jobs as
select job_id, pipeline_id from all_jobs j
where not exists (select from pending_jobs p where p.job_id = j.job_id)
    and not exists (select from open_deliveries d where d.job_id = j.job_id)
    and not exists (select from undelivered u where u.job_id = j.job_id and u.status = 'failed')
    and exists (select from attempts a where a.job_id = j.job_id and a.error is null);

-- Whether a job that was accepted before this time also ended before it.
create function has_expired(job uuid, before timestamptz) returns boolean language sql stable
return not exists (select from pending_jobs where job_id = job)
    and not exists (select from open_deliveries where job_id = job)
    and not exists (select from undelivered where job_id = job and ended_at >= before)
    and not exists (
        select from attempts where job_id = job and attempted_at + duration_ms * interval '1 millisecond' >= before
    );

alter table replays add ignores_when boolean not null default false;
