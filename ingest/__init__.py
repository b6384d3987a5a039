"""The HTTP server: receives webhooks, and serves the management API and the dashboard."""
