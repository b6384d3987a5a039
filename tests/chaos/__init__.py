"""Faults under load. `make chaos` runs them all, and `make test` the quick ones."""
