"""What the client commands do: call the API, and show its answers."""
