-- name: has_encryption_table
select to_regclass('encryption') is not null;

-- name: get_encryption
select key_id, earlier_key_ids from encryption;

-- name: lock_current_key
-- The key cannot change until the commit. So once it has changed, nothing is written with the one before.
select key_id, earlier_key_ids from encryption for key share;

-- name: lock_encryption
select key_id, earlier_key_ids from encryption for update;

-- name: switch_key
update encryption set key_id = :key_id, earlier_key_ids = array_remove(earlier_key_ids, :key_id) || key_id;

-- name: forget_earlier_keys_if_unchanged
update encryption set earlier_key_ids = '{}' where key_id = :key_id and earlier_key_ids = :earlier_key_ids;

-- name: list_replicas_with_other_first_key
select role, host, pid, seen_at from ({live}) r where key_ids[1] is distinct from :key_id order by r.id;

-- name: list_secret_values
select id::text, array[{columns}] as stored from {table} t where id > :after_id order by t.id limit :limit;

-- name: replace_secret_values_if_unchanged
-- Passes over locked rows, so that it never waits for an edit or a notifier. Returns how many it changed.
with new as (
    select id, array(select json_array_elements_text(old)) as old, array(select json_array_elements_text(new)) as new
    from unnest(:ids::uuid[], :old::json[], :new::json[]) n (id, old, new)
), changed as (
    update {table} t set ({columns}) = row({values})
    from new n
    where t.id = n.id and array[{columns}] = n.old
        and t.id in (select id from {table} where id = any(:ids) for no key update skip locked)
    returning 1
)
select count(*) from changed;

-- name: note_secrets_in_the_clear
-- If a secret is stored in the clear, this adds `no_key` to the earlier keys, so that the next pass encrypts it.
-- Values of up to two characters do not count, since they are what is left of a deleted subscriber's.
update encryption set earlier_key_ids = earlier_key_ids || :no_key::text
where :no_key <> all(earlier_key_ids || key_id) and exists (
    select from {table}, unnest(array[{columns}]) stored
    where not starts_with(stored, :prefix) and length(stored) > 2
);
