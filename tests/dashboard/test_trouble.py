from contextlib import closing

from tests.chaos.proxy import Proxy
from tests.harness.client import Client


def test_a_broker_or_database_that_is_away_is_named_above_the_page(visitor, new_gateway):
    gateway = new_gateway(roles=["splitter", "notifier"])
    visitor.expected_failures.append("503")
    with closing(Proxy(gateway.database_url)) as database, closing(Proxy(gateway.amqp_url)) as broker:
        ingest = gateway.add("ingest", database_url=database.url, amqp_url=broker.url)
        visitor.gateway = Client(ingest.url, gateway.key)
        visitor.open("/pipelines/new")
        broker.close()
        visitor.sees_after_refreshing("RabbitMQ is not answering.")
        database.close()
        visitor.sees_after_refreshing("The database is unavailable")
        visitor.sees("This page has been out of date since")
