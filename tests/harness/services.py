"""PostgreSQL and RabbitMQ, started by the code that `fanpost up` uses."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from urllib.parse import quote

import aio_pika
import asyncpg
import requests

from fanpost.local.postgres import Postgres
from fanpost.local.rabbitmq import RabbitMQ
from shared.runtime import database_setup
from shared.settings import Settings
from tests.harness.background import run

QUICK_STATISTICS = "collect_statistics_interval = 500"


def query(url, statement, *arguments):
    """The user is named like Fanpost's schema, so the default search path, `"$user", public`, finds the tables."""

    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(statement, *arguments)
        finally:
            await connection.close()

    return run(fetch())


@contextmanager
def holding(url, lock):
    connection = run(asyncpg.connect(url))
    try:
        run(connection.execute(f"begin; {lock}"))
        yield
    finally:
        run(connection.close())


def migrate(url):
    return database_setup.migrate(Settings.model_construct(database_url=url))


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


class Databases:
    """The databases of one running PostgreSQL."""

    def __init__(self, postgres):
        self._postgres = postgres

    def empty(self):
        return self._create("template1")

    def migrated(self):
        return self._create(self._template)

    def drop(self, url):
        query(self._postgres.url, f"drop database {url.rpartition('/')[2]} with (force)")

    def skip_fsync(self):
        """Only a crash of the whole machine could tell the difference."""
        query(self._postgres.url, "alter system set fsync = off")
        query(self._postgres.url, "select pg_reload_conf()")

    @cached_property
    def _template(self):
        run(migrate(url := self.empty()))
        return url.rpartition("/")[2]

    def _create(self, template):
        name = f"test_{uuid.uuid4().hex}"
        query(self._postgres.url, f"create database {name} template {template}")
        return f"{self._postgres.url.rpartition('/')[0]}/{name}"


class Services:
    def __init__(self, directory, rabbitmq_config=QUICK_STATISTICS):
        self.directory = directory
        self.postgres = Postgres(directory / "postgres")
        self.databases = Databases(self.postgres)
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
        if "subscribers_rabbitmq" in vars(self):
            self.subscribers_rabbitmq.kill()
        self.rabbitmq.kill()
        self.postgres.kill()

    @cached_property
    def subscribers_rabbitmq(self):
        """A second broker, which a fault in Fanpost's own does not reach."""
        (rabbitmq := RabbitMQ(self.directory / "subscribers-rabbitmq")).start()
        return rabbitmq

    def new_database(self):
        return self.databases.empty()

    def new_virtual_host(self):
        name = f"test/{uuid.uuid4().hex}"
        manage(self.rabbitmq, "PUT", f"vhosts/{quote(name, safe='')}")
        return self.rabbitmq.url + quote(name, safe="")

    def drop(self, database_url, amqp_url):
        self.databases.drop(database_url)
        manage(self.rabbitmq, "DELETE", f"vhosts/{amqp_url.rpartition('/')[2]}")
