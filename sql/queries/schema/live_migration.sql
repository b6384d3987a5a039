-- name: has_replicas_table
select to_regclass('replicas') is not null;

-- name: list_running_roles
-- It reads only columns that every release has had.
select distinct role from replicas where seen_at > now() - :timeout_s * interval '1 second' order by role;
