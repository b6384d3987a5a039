-- name: list_token_hashes
select array(select token_hash from pipelines where version > :after_version and deleted_at is null) as hashes,
    next_version(0) as present_version;
