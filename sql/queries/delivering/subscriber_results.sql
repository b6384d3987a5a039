-- name: load_subscriber_results
-- Returns a row for each delivery whose job has not been erased, even if no actions of its subscriber ran. A body over
-- the size is left out, to be fetched when it is sent.
select d.job_id::text, d.subscriber_id::text, r.actions_version, encode(uuid_send(r.input_hash), 'hex') as input_hash,
    encode(uuid_send(r.body_hash), 'hex') as body_hash, b.content_type, length(b.body) as size_bytes,
    case when length(b.body) <= :most_bytes then b.body end as data
from unnest(:job_id::uuid[], :subscriber_id::uuid[]) d(job_id, subscriber_id)
cross join lateral (select from payloads where job_id = d.job_id and body is not null offset 0) p
left join lateral (select * from subscriber_results where job_id = d.job_id and subscriber_id = d.subscriber_id offset 0) r on true
left join lateral (select * from subscriber_bodies where job_id = d.job_id and hash = r.body_hash offset 0) b on true;

-- name: get_subscriber_body
select body as data, content_type from subscriber_bodies where job_id = :job_id and hash = :hash;

-- name: list_result_groups
-- Groups the subscribers that get the same body of a job. Without a stored result, a subscriber gets the pipeline's with
-- its later masks. Unless one is named, those that never had actions are left out.
select array_agg(id::text order by id) as subscriber_ids, action_history, actions_version,
    encode(uuid_send(input_hash), 'hex') as input_hash, encode(uuid_send(body_hash), 'hex') as body_hash, elements,
    coalesce((select length(body) from subscriber_bodies where job_id = :job_id and hash = body_hash), 0) as size_bytes
from (
    select s.id, s.action_history, r.actions_version, r.input_hash, r.body_hash,
        case when r.job_id is not null then r.elements when d.state is not null then d.elements else a.elements end as elements
    from subscribers s
    left join subscriber_results r on r.job_id = :job_id and r.subscriber_id = s.id
    left join lateral (select state, elements from open_deliveries where job_id = :job_id and subscriber_id = s.id offset 0) d on true
    left join lateral (
        select attempt, elements from attempts where job_id = :job_id and subscriber_id = s.id order by attempted_at desc limit 1
    ) a on true
    where s.pipeline_id = :pipeline_id and s.deleted_at is null
        and case when :subscriber_id::uuid is null then s.action_history <> '[]' else s.id = :subscriber_id end
        and d.state is distinct from 'preparing'
        and case when r.job_id is null then d.state is not null or a.attempt is not null else r.input_hash is not null end
) results
group by action_history, actions_version, results.input_hash, results.body_hash, elements
order by 1 limit :limit;

-- name: delete_subscriber_results
with results as (delete from subscriber_results where job_id = any(:job_ids::uuid[]))
delete from subscriber_bodies where job_id = any(:job_ids);
