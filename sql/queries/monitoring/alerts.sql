-- name: take_alerts_if_due
-- Takes all alerts of one type, grouped by subscriber or pipeline. A type is due once its oldest alert has waited for the gathering
-- time, unless an event of that type went out within the quiet time.
with due as (
    select type from alerts a
    group by type
    having min(raised_at) < now() - :gathering_s * interval '1 second' and not exists (
        select from alert_rounds r where r.type = a.type and sent_at > now() - :quiet_s * interval '1 second'
    )
    order by min(raised_at) limit 1
), round as (
    insert into alert_rounds as r (type, sent_at) select type, now() from due
    on conflict (type) do update set sent_at = now() where r.sent_at <= now() - :quiet_s * interval '1 second'
    returning type
), taken as (
    delete from alerts where type = (select type from round) returning *
)
select t.type, s.id::text as subscriber_id, s.name as subscriber_name, s.display_url, p.id::text as pipeline_id,
    p.name as pipeline_name, count(*) as total, max(t.raised_at) as raised_at, max(t.job_id::text) as job_id,
    max(t.cause) as cause
from taken t left join subscribers s on s.id = t.subscriber_id join pipelines p on p.id = coalesce(s.pipeline_id, t.pipeline_id)
group by t.type, s.id, p.id order by min(t.raised_at);

-- name: lock_alert_pipelines
-- The lock keeps their versions current until the alert's jobs are stored.
select id::text, version from pipelines where takes_alerts and deleted_at is null order by pipelines.id for no key update;

-- name: note_alert_jobs
update pipelines p set last_alert_job_id = j.id from jobs j where j.id = any(:job_ids::uuid[]) and p.id = j.pipeline_id;
