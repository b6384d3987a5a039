"""Opening and pooling connections, directly or through a pooler."""
