"""Stored jobs and their bodies, and how to find them."""
