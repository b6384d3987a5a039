"""The calls that retry, cancel, replay, backfill and erase jobs, and that follow their progress."""
