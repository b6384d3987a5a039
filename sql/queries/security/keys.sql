-- name: ensure_generated_key
-- Stores the offered key unless there is one already, and returns the one that is stored.
with stored as (insert into generated_key (key) values (:key) on conflict do nothing returning key)
select key from stored union all select key from generated_key;

-- name: save_key
insert into api_keys (id, name, role, pipeline_ids, hash, ending, expires_at)
values (:id, :name, :role, :pipeline_ids, :hash, :ending, :expires_at);

-- name: key_columns
-- A part of other queries.
id::text, name, role, pipeline_ids::text[], ending, expires_at, last_used_at

-- name: list_keys
select {columns} from api_keys order by api_keys.id desc limit :limit offset :offset;

-- name: count_keys
select count(*) from api_keys;

-- name: delete_key
delete from api_keys where id = :id returning {columns};

-- name: use_keys
-- Returns the keys that have these hashes, and notes their use. That note neither waits for the disk nor for a lock.
with noted as (
    update api_keys set last_used_at = now()
    where id = any(array(
        select id from api_keys
        where hash = any(:hashes::bytea[]) and (last_used_at > now() - interval '10 seconds') is not true
            and (expires_at <= now()) is not true
        for no key update skip locked
    ))
)
select hash, id::text, name, role, expires_at,
    case when pipeline_ids is not null then array(select id::text from ({open}) p where id = any(pipeline_ids) order by 1) end as scope
from api_keys, set_config('synchronous_commit', 'off', true) where hash = any(:hashes);
