"""Publishing to RabbitMQ and consuming from it. No other package imports an AMQP client."""
