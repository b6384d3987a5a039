"""What sends a body to a subscriber, and says what came of it."""
