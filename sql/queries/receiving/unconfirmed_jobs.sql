-- name: find_stored_jobs
select id::text from jobs where id = any(:ids::uuid[]);
