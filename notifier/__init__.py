"""Sends deliveries, logs attempts, and decides what is retried or held."""
