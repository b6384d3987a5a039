"""Publishing to Fanpost's own RabbitMQ and consuming from it. No other package declares its queues."""
