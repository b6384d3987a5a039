-- name: limit_lock_waits
select set_config('lock_timeout', :timeout_ms::integer::text, true);

-- name: allow_idle_transaction
select set_config('idle_in_transaction_session_timeout', (:timeout_s::integer * 1000)::text, true);
