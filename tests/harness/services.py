"""PostgreSQL and RabbitMQ, started by the code that `fanpost up` uses."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import aio_pika
import asyncpg
import requests

from fanpost.local.postgres import Postgres
from fanpost.local.rabbitmq import RabbitMQ
from tests.harness.background import run

QUICK_STATISTICS = "collect_statistics_interval = 500"


def query(url, statement, *arguments):
    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(statement, *arguments)
        finally:
            await connection.close()

    return run(fetch())


def with_channel(url, work):
    async def call():
        async with await aio_pika.connect(url) as connection:
            return await work(await (await connection.channel()).get_underlay_channel())

    return run(call())


def manage(rabbitmq, method, path, **options):
    login = (rabbitmq.user, rabbitmq.password)
    response = requests.request(method, f"{rabbitmq.management_url}/api/{path}", auth=login, timeout=30, **options)
    response.raise_for_status()
    return response.json() if response.content else None


class Services:
    def __init__(self, directory, rabbitmq_config=QUICK_STATISTICS):
        self.directory = directory
        self.postgres = Postgres(directory / "postgres")
        self.rabbitmq = RabbitMQ(directory / "rabbitmq", rabbitmq_config)

    def __enter__(self):
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda service: service.start(), [self.postgres, self.rabbitmq]))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.rabbitmq.kill()
        self.postgres.kill()

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        query(self.postgres.url, f"create database {name}")
        return f"{self.postgres.url.rpartition('/')[0]}/{name}"

    def new_virtual_host(self):
        name = f"test/{uuid.uuid4().hex}"
        manage(self.rabbitmq, "PUT", f"vhosts/{quote(name, safe='')}")
        return self.rabbitmq.url + quote(name, safe="")

    def drop(self, database_url, amqp_url):
        query(self.postgres.url, f"drop database {database_url.rpartition('/')[2]} with (force)")
        manage(self.rabbitmq, "DELETE", f"vhosts/{amqp_url.rpartition('/')[2]}")
