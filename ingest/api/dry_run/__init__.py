"""Tries actions on a payload, and stores and sends nothing."""
