"""The calls that list and show jobs."""
