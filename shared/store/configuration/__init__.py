"""Pipelines and subscribers, with their settings."""
