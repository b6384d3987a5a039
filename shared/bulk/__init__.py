"""Retry, cancel, replay, backfill and erase. Each is an operation, which works through a selection in slices."""
