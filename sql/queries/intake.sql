-- name: accept_jobs_if_current
-- Stores each job whose pipeline still has the version that it was checked against, unless it repeats an earlier one.
-- Answers, for each of those, the job that stands for it. Keys are taken in order, so replicas cannot deadlock.
with offered as (
    select * from unnest(
        $1::uuid[], $2::uuid[], $3::bigint[], $4::uuid[], $5::text[], $6::text[], $7::text[], $8::text[], $9::text[],
        $10::bytea[], $11::boolean[]
    ) o(id, pipeline_id, version, key, event_type, delivery_id, content_type, forwarded_headers, context, body, withheld)
    where version = (select version from pipelines p where p.id = o.pipeline_id)
), firsts as (
    insert into repeat_keys as r (key, job_id)
    select distinct on (key) key, id from offered where key is not null order by key, id
    on conflict (key) do update set job_id = case when r.job_id < $12 then excluded.job_id else r.job_id end
    returning key, job_id
), fresh as not materialized (
    select * from offered where key is null or id in (select job_id from firsts)
), job as (
    insert into jobs (id, pipeline_id, size_bytes, event_type, delivery_id)
    select id, pipeline_id, length(body), event_type, delivery_id from fresh
), payload as (
    insert into payloads (job_id, content_type, forwarded_headers, context, body, pipeline_version, withheld)
    select id, content_type, forwarded_headers, context, body, version, withheld from fresh
), pending as (
    insert into pending_jobs (job_id, pipeline_id, seq) select id, pipeline_id, nextval('job_order') from fresh
)
select o.id::text, coalesce(f.job_id, o.id)::text as first_id, date_part('epoch', now()) as queued_at
from offered o left join firsts f using (key);

-- name: note_repeats
-- Counts a repeat for each time that a job is named. Returns the jobs in which something has failed.
with noted as (
    update jobs j set repeat_count = repeat_count + cardinality(array_positions($1::uuid[], j.id)), last_repeated_at = now()
    where id = any(array(select id from jobs where id = any($1::uuid[]) order by id for no key update))
)
select distinct job_id::text from undelivered where job_id = any($1::uuid[]) and status = 'failed';

-- name: is_alert_job
select exists (select from payloads where job_id = $1 and forwarded_headers like '%"fanpost-alert":%');

-- name: load_pending_jobs
-- With their bodies, where actions will read them and they are no larger than $3. Skips what another splitter has.
select j.job_id::text, j.pipeline_id::text, j.seq, p.version, b.size_bytes, b.content_type, b.context, b.body,
    b.withheld, j.only_subscriber_id::text, j.ignores_when, j.earlier_status
from pending_jobs j
cross join lateral (select version, reads_body from pipelines where id = j.pipeline_id offset 0) p
cross join lateral (
    select length(body) as size_bytes, content_type, context, withheld,
        case when p.reads_body and length(body) <= $3 then body end as body
    from payloads where job_id = j.job_id offset 0
) b
where j.job_id = any($1::uuid[]) and (j.replica_id is null or j.replica_id = $2);

-- name: set_jobs_aside_if_free
update pending_jobs set replica_id = $2
where job_id = any($1::uuid[]) and (replica_id is null or replica_id = $2)
returning job_id::text;

-- name: get_payload
select content_type, context, body from payloads where job_id = $1;

-- name: split_jobs_if_pending
-- Stores what the actions made of each job, and opens its deliveries. `is true` keeps each `in` a hashed lookup.
with done as (
    delete from pending_jobs where job_id = any($1::uuid[]) returning job_id
), masked as (
    update payloads p
    set content_type = coalesce(m.content_type, p.content_type), body = coalesce(m.body, p.body), withheld = m.withheld
    from unnest($2::uuid[], $3::text[], $4::bytea[], $5::boolean[]) m(job_id, content_type, body, withheld)
    where looked_up(p.job_id, m.job_id) and (m.job_id in (select job_id from done)) is true
), result as (
    insert into results (job_id, content_type, body)
    select * from unnest($6::uuid[], $7::text[], $8::bytea[]) r(job_id)
    where (job_id in (select job_id from done)) is true
), stopped as (
    insert into undelivered (job_id, subscriber_id, pipeline_id, status, cause, actions_ran)
    select * from unnest($9::uuid[], $10::uuid[], $11::uuid[], $12::text[], $13::text[], $14::boolean[]) s(job_id)
    where (job_id in (select job_id from done)) is true
), opened as (
    insert into open_deliveries (job_id, pipeline_id, seq, subscriber_id, order_key, elements, state)
    select *, 'queued'
    from unnest($15::uuid[], $16::uuid[], $17::bigint[], $18::uuid[], $19::bigint[], $20::bytea[]) d(job_id)
    where (job_id in (select job_id from done)) is true
)
select array(select job_id::text from done) as job_ids, date_part('epoch', now()) as queued_at;
