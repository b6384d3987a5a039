"""Reads webhook bodies, and edits them without disturbing what is not edited."""
