-- name: limit_lock_waits
select set_config('lock_timeout', :timeout_ms::integer::text, true);
