"""What the processes of all roles share: logs, health endpoints, background loops, a heartbeat and a clean stop."""
