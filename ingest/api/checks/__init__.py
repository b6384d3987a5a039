"""Refuses settings that could not work, at the time that they are saved."""
