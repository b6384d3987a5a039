"""Stored jobs as users may see them, and the search in them."""
