-- name: ensure_api_key
-- Stores the offered key unless there is one already, and returns the one that is stored.
insert into api_key (key) values (:key)
on conflict (only_row) do update set key = api_key.key
returning key;
