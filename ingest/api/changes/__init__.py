"""Applies a request to stored settings, without I/O."""
