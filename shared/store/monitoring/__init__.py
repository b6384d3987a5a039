"""Health, figures, alerts and the running replicas."""
