"""Calls the API, and finds things in it by the names that people type."""
