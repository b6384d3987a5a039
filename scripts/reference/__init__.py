"""Generates the parts of docs/reference that follow from the source. `make docs` runs it."""
