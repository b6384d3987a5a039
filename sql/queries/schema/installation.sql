-- name: get_installation
-- The time of the first migration, to the microsecond. A dump keeps it, and a database of any release has it.
select to_char(min(at) at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') from fanpost_migrations;
