alter table subscribers rename next_slot_at to next_start_at;

-- The order key -1 stands for a value that a mask has removed. Such a delivery waits for all earlier ones, which this index
-- finds. Only a query that repeats its condition can be planned on it.
create function unknown_order_key() returns bigint language sql immutable return -1::bigint;
create index deliveries_in_order on open_deliveries (subscriber_id, seq) where order_key >= unknown_order_key();
