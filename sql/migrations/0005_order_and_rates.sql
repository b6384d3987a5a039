alter table subscribers rename next_slot_at to next_start_at;
