"""RabbitMQ: moves the work. No other package imports an AMQP client."""
