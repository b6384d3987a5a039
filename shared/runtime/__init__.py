"""What every role's process has: logs, loops, batches, a heartbeat and a clean stop."""
