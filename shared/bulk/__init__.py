"""Retry, cancel, replay and backfill. Each is an operation, which works through a selection of jobs in slices."""
