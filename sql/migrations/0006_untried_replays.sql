-- A replayed delivery keeps its count of attempts, and yet is as good a test of its subscriber as a new one.
alter table open_deliveries add is_tried boolean not null default false;
update open_deliveries set is_tried = true where attempts > 0;
drop index deliveries_untried;
create index deliveries_untried on open_deliveries (subscriber_id, seq) where state = 'held' and not is_tried;
