-- name: try_lock_migrations
-- The number is "fanpost" in ASCII.
select pg_try_advisory_xact_lock(x'66616E706F7374'::bigint);

-- name: describe_connection
-- Earlier releases made their tables wherever the search path led.
-- The schemas that hold an installation come in the path's order, and Fanpost's own follows if it is not on the path.
select pg_backend_pid() as pid,
    array(select nspname::text from pg_class c join pg_namespace n on n.oid = relnamespace
        where relname = 'fanpost_migrations' and has_schema_privilege(n.oid, 'usage')
            and (nspname = any(current_schemas(false)) or nspname = :own_schema)
        order by array_position(current_schemas(false), nspname)) as schemas,
    exists (select from pg_prepared_statements where name = :statement_name) as keeps_name;

-- name: has_schema
select exists (select from pg_namespace where nspname = :name);

-- name: has_migrations_table
select to_regclass('fanpost_migrations') is not null;

-- name: create_migrations_table
create table if not exists fanpost_migrations (name text primary key, at timestamptz);

-- name: extend_migrations_table
alter table fanpost_migrations add if not exists backward_compatible boolean not null default false;

-- name: list_applied_migrations
-- The row is read as JSON, since the first release made the table without the last column.
select name, coalesce((to_jsonb(m) -> 'backward_compatible')::boolean, false) as is_backward_compatible
from fanpost_migrations m order by name;

-- name: record_migration
insert into fanpost_migrations (name, at, backward_compatible) values (:name, now(), :is_backward_compatible);

-- name: describe_server
select current_setting('server_version_num')::integer / 10000 as major_version,
    current_setting('fsync') = 'on' and current_setting('synchronous_commit') <> 'off' as is_durable,
    current_setting('server_encoding') as encoding,
    exists (select from pg_settings where name = 'default_toast_compression' and 'lz4' = any(enumvals)) as has_lz4;
