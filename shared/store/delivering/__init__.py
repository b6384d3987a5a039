"""Open deliveries, in each of their states."""
