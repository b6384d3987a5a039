"""The checks that `fanpost doctor` makes of the settings, PostgreSQL and RabbitMQ."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path

import asyncpg
from yarl import URL

from fanpost.checks.certificates import check_certificates
from fanpost.checks.encryption import check_encryption
from fanpost.checks.findings import Finding, check_readiness, check_roles, examine
from fanpost.client.api import Client, Failure
from fanpost.client.lookup import suggestion
from fanpost.local.discovery import (
    find_api,
    find_settings,
    find_stack,
    local_url,
    settings_in_environment,
    url_in_environment,
)
from fanpost.terminal import counted
from shared.broker.channel import BrokerUnavailable
from shared.broker.inspection import Inspection, inspect
from shared.broker.topology import CONSUMED_BY, DEAD
from shared.broker.virtual_host import ANOTHER_FANPOST, USE_ANOTHER, name_clash
from shared.settings import SECRET_SETTINGS, Settings, SetupError, describes_service
from shared.store.database import Database, DatabaseUnavailable
from shared.store.monitoring.replicas import ReplicaRow, list_replicas
from shared.store.schema.installation import get_installation
from shared.store.schema.migrations import describe_server, get_schema_state
from shared.timing import Timing

_NAME = "fanpost doctor"
_VARIABLES = {
    f"FANPOST_{name.upper()}"
    for name in (*Settings.model_fields, *(f"{each}_file" for each in SECRET_SETTINGS), "url", "data_dir")
}


@dataclass
class _DatabaseFacts:
    """What the database tells, for the checks of the broker. None means that it could not tell."""

    installation: str | None = None
    replicas: list[ReplicaRow] | None = None


def diagnose(data_dir: Path | None) -> Iterator[Finding]:
    logging.disable()  # The AMQP client would log each failure that the findings already report.
    for name in sorted(os.environ.keys() - _VARIABLES):
        if name.startswith("FANPOST_") and not describes_service(name, os.environ[name]):
            yield Finding("settings", "warning", f"{name} is no setting. {suggestion(name, _VARIABLES) or 'Unset it.'}")
    url = url_in_environment()
    try:
        if url and not data_dir and not settings_in_environment().keys() & {"database_url", "amqp_url"}:
            api = find_api(None)
            yield Finding("settings", "warning", "To check migrations and queues too, run this where the roles run.")
            yield from _check_api(Client(api.url, api.key))
            return
        settings = find_settings(data_dir, "database_url", "amqp_url")
        client = _local_client(settings, url or local_url(settings), data_dir)
    except SetupError as error:
        yield Finding("settings", "failed", str(error))
        return
    yield Finding("settings", "ok", "The settings are valid.")
    of_services = asyncio.run(_check_services(settings))
    of_api = list(_check_api(client))
    # The database is the source for the roles only if the API cannot tell of them.
    api_knows_roles = any(each.check == "roles" for each in of_api)
    yield from (each for each in of_services if not (api_knows_roles and each.check == "roles"))
    yield from of_api


def _local_client(settings: Settings, url: str, data_dir: Path | None) -> Client:
    """Has no key unless the settings or the stack at that URL give one. `find_api` may migrate the database."""
    if settings.api_key:
        return Client(url, settings.api_key[0])
    stack = find_stack(data_dir, lambda stack: stack.url == url)
    return Client(url, stack.key if stack else "")


def _check_api(client: Client) -> Iterator[Finding]:
    try:
        if client.key:
            overview, findings = examine(client, minutes=1)
            if overview:
                yield Finding("key", "ok", "The API key is accepted.")
            yield from findings
            if overview:
                yield from check_certificates(client)
        else:
            yield from check_readiness(client)
            yield Finding("key", "warning", "To check subscribers and pipelines too, set FANPOST_API_KEY.")
    except Failure as failure:
        yield Finding("api", "failed", failure.message)


async def _check_services(settings: Settings) -> list[Finding]:
    known = _DatabaseFacts()
    return [each for check in (_check_database, _check_broker) async for each in check(settings, known)]


async def _check_database(settings: Settings, known: _DatabaseFacts) -> AsyncIterator[Finding]:
    try:
        async with Database.admin_pool(settings.database_url, _NAME) as database, database.session() as session:
            server, schema = await describe_server(session), await get_schema_state(session)
            is_usable = not (schema.missing or schema.incompatible)
            replicas = await list_replicas(session, Timing().replica_timeout_s) if is_usable else None
            known.installation, known.replicas = await get_installation(session), replicas
            of_encryption = await check_encryption(database, settings) if is_usable else []
    except SetupError as error:
        yield Finding("database", "failed", str(error))
        return
    except (DatabaseUnavailable, asyncpg.PostgresError) as error:
        yield Finding(
            "database", "failed", f"Cannot use PostgreSQL ({error}): start it, or correct FANPOST_DATABASE_URL."
        )
        return
    yield Finding("database", "ok", f"PostgreSQL {server.major_version} answers.")
    if problem := server.why_unfit():
        yield Finding("database", "failed", problem)
    if not server.is_durable:
        yield Finding(
            "database", "warning", "A crash can lose accepted webhooks: turn on fsync and synchronous_commit."
        )
    if replicas is not None:
        yield Finding("migrations", "ok", "The schema is up to date.")
        for finding in [*of_encryption, *check_roles({row.role for row in replicas})]:
            yield finding
    elif schema.incompatible:
        yield Finding("migrations", "failed", f"A later Fanpost applied {schema.incompatible[-1]}: upgrade this one.")
    else:
        yield Finding(
            "migrations",
            "failed",
            f"Not applied: {', '.join(each.name for each in schema.missing)}. Run `fanpost migrate`.",
        )


async def _check_broker(settings: Settings, known: _DatabaseFacts) -> AsyncIterator[Finding]:
    inspection = None
    for url in settings.amqp_url:
        node = f"RabbitMQ at {URL(url).host_port_subcomponent}"
        try:
            inspection = await inspect(url, _NAME, known.installation)
            yield Finding("broker", "ok", f"{node} answers.")
        except BrokerUnavailable as error:
            yield Finding("broker", "failed", f"Cannot use {node}. {error}")
    for finding in _check_queues(inspection, known.replicas) if inspection else ():
        yield finding


def _check_queues(found: Inspection, replicas: list[ReplicaRow] | None) -> Iterator[Finding]:
    if found.foreign:
        yield Finding("topology", "failed", name_clash(found.foreign))
        return
    if found.is_of_another_database:
        if found.has_consumers:
            yield Finding("topology", "failed", ANOTHER_FANPOST)
            return
        yield Finding(
            "topology",
            "warning",
            "A Fanpost with another database last used this virtual host. The next role to start takes it over. "
            f"If that Fanpost will run again, {USE_ANOTHER}.",
        )
    if found.missing:
        names = ", ".join(found.missing[:4]) + (f" and {len(found.missing) - 4} more" if found.missing[4:] else "")
        yield Finding("topology", "failed", f"Missing: {names}. Start or restart any role, which declares them.")
    else:
        yield Finding("topology", "ok", f"The exchanges and all {len(found.queues)} queues are as they should be.")
    yield from _check_consumers(found, replicas)
    if (dead := found.queues.get(DEAD)) and dead.messages:
        yield Finding(
            "topology",
            "warning",
            f"Queue {DEAD} holds {counted(dead.messages, 'message')} that Fanpost could not use: read the queue in "
            f"the management UI. If another application publishes here, {USE_ANOTHER}.",
        )


def _check_consumers(found: Inspection, replicas: list[ReplicaRow] | None) -> Iterator[Finding]:
    for name, role in CONSUMED_BY.items():
        running = sum(each.role == role for each in replicas or ())
        if not (queue := found.queues.get(name)) or not queue.consumers:
            advice = (
                f", though this database knows {counted(running, role)}: read the {role}'s log, compare its "
                "FANPOST_AMQP_URL, and check that most of a cluster's nodes are up."
                if running
                else f": start `fanpost {role}`."
            )
            yield Finding("consumers", "failed", f"Nothing consumes the queue {name}{advice}")
            continue
        consumers = counted(queue.consumers, "consumer")
        if replicas is not None and queue.consumers > running:
            yield Finding(
                "consumers",
                "warning",
                f"Queue {name} has {consumers}, but this database knows {counted(running, role)}. Unless one is "
                "starting or was just cut off, another application or a Fanpost on a copy of this database "
                f"takes its messages: {USE_ANOTHER}.",
            )
        else:
            yield Finding(
                "consumers", "ok", f"Queue {name}: {consumers}, {counted(queue.messages, 'message')} waiting."
            )
