"""One running process of a role: its connections, its loops, its heartbeat and its stop."""

from __future__ import annotations

import asyncio
import gc
import os
import signal
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

import structlog
import uvloop
from aiohttp import web
from prometheus_client import Gauge

from shared.broker.consumer import Consumer
from shared.broker.publisher import Publisher
from shared.broker.reconnecting import ReconnectingChannel
from shared.broker.topology import DELIVERY_QUEUES
from shared.broker.virtual_host import VirtualHost
from shared.concurrency.retrying import Unavailable, retry_while_unavailable
from shared.concurrency.tasks import spawn
from shared.enums import RoleName
from shared.ids import new_id
from shared.keyring import Keyring
from shared.runtime.encryption_keys import unlock
from shared.runtime.endpoints import health_response, listening, readiness_response, worker_application
from shared.runtime.lease import Lease
from shared.runtime.logs import configure_logs
from shared.runtime.outcomes import Outcomes
from shared.runtime.pipeline_labels import BY_PIPELINE, LABEL_INTERVAL_S
from shared.runtime.process_tuning import tune_process
from shared.runtime.rotation import Rotation
from shared.settings import Settings, SetupError
from shared.store.database import Database, DatabaseUnavailable, pool_sizes
from shared.store.monitoring.replicas import Progress, ReplicaRow, delete_replica, record_heartbeat
from shared.store.schema.installation import get_installation
from shared.store.schema.migrations import apply_migrations
from shared.timing import Timing
from shared.tracing.startup import start_tracing

M = TypeVar("M")
log = structlog.get_logger()

_STOP_WITHOUT_DATABASE_S = 15
_CONNECTED = Gauge(
    "fanpost_connected", "1 while this replica reaches the service, which is database or broker.", ["service"]
)


class Replica:
    def __init__(self, role: RoleName, settings: Settings, timing: Timing) -> None:
        self.id, self.role, self.settings, self.timing = new_id(), role, settings, timing
        self.name = f"fanpost {role} {socket.gethostname()}:{os.getpid()}"
        keyring = Keyring()
        hot_size, admin_size = pool_sizes(settings.database_connections)
        self.hot_pool = Database.hot_pool(settings.database_url, self.name, keyring, hot_size)
        self.admin_pool = Database.admin_pool(settings.database_url, self.name, keyring, admin_size)
        self._heartbeat_pool = Database.heartbeat_pool(settings.database_url, self.name, keyring)
        self.lease = Lease()
        self.tracer = start_tracing(role, self.id)
        self.virtual_host = VirtualHost(settings.amqp_url)
        self.publisher = Publisher(self.virtual_host, f"{self.name} publishing")
        self._connections: list[ReconnectingChannel] = [self.publisher.connection]
        self.traffic: Counter[str] = Counter()
        self.recent_traffic: Counter[str] = Counter()
        """What it counted between its last two heartbeats."""
        self.outcomes = Outcomes(self.hot_pool)
        self.progress = Progress.of(len(DELIVERY_QUEUES))
        self.connected_since: float | None = None
        """The time, on the monotonic clock, since which all of its heartbeats have reached the database."""
        self._has_started = False
        self._stopping = asyncio.Event()
        self._missing_key_id: str | None = None
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs the coroutine in the background, and cancels it when the replica stops."""
        self._tasks.append(spawn(work))

    def consume(
        self,
        queues: Sequence[str],
        kind: type[M],
        handle: Callable[[str, list[M]], Awaitable[None]],
        *,
        batch_size: int,
        pause_s: float,
    ) -> Consumer[M]:
        """`pause_s` is how long a busy consumer waits between batches, to gather more."""
        consumer = Consumer(
            self.virtual_host,
            f"{self.name} consuming {queues[0].rstrip('.0123456789')}",
            queues,
            kind,
            handle,
            batch_size=batch_size,
            pause_s=pause_s,
        )
        self._connections.append(consumer.connection)
        self.start(consumer.run())
        return consumer

    def every(self, interval_s: float, work: Callable[[], Awaitable[object]]) -> None:
        async def loop() -> None:
            while True:
                try:
                    await work()
                except Unavailable as error:  # The heartbeat and ReconnectingChannel already log outages.
                    log.debug("round skipped", loop=work.__qualname__, cause=str(error))
                except Exception:
                    log.exception("round failed", loop=work.__qualname__)
                await asyncio.sleep(interval_s)

        self.start(loop())

    async def until_stopped(self) -> None:
        gc.freeze()
        self._has_started = True
        log.info("started", replica_id=self.id)
        await self._stopping.wait()
        log.info("stopping: finishing what is in flight")

    async def unless_stopped(self, work: Coroutine[Any, Any, Any]) -> bool:
        """Runs the work until it ends or a stop signal comes. Returns whether it ended."""
        working, stopped = spawn(work, report=False), spawn(self._stopping.wait())
        await asyncio.wait([working, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if working.cancel():
            return False
        working.result()
        return True

    async def register(self) -> None:
        """Waits for the database, checks its keys, migrates it, and starts this replica's heartbeat."""
        with suppress(DatabaseUnavailable):  # A wrong key ends the start before anything is declared in the broker.
            await unlock(self.admin_pool, self.settings)
        self.start(self.publisher.connection.run())
        await retry_while_unavailable(self._unlock)
        if applied := await retry_while_unavailable(lambda: apply_migrations(self.admin_pool)):
            log.info("migrated", migrations=applied)
        self.virtual_host.identify(await retry_while_unavailable(lambda: get_installation(self.admin_pool)))
        # The first heartbeat comes before any claim, or other replicas would take this one for dead.
        await retry_while_unavailable(self._heartbeat)
        self.every(self.timing.heartbeat_interval_s, self._heartbeat)
        self.every(self.timing.health_interval_s, self.outcomes.flush)
        self.every(LABEL_INTERVAL_S, lambda: BY_PIPELINE.relabel(self.hot_pool, self.settings.metrics_pipelines))
        await retry_while_unavailable(Rotation(self.admin_pool, self.timing).begin)

    async def _unlock(self) -> None:
        try:
            await unlock(self.admin_pool, self.settings)
        except DatabaseUnavailable as error:
            raise DatabaseUnavailable(f"{error}: start PostgreSQL, or correct FANPOST_DATABASE_URL") from error

    async def health(self, _: web.Request) -> web.Response:
        """A background task never ends by itself, so one that has ended has died."""
        return health_response(is_alive=not any(task.done() and not task.cancelled() for task in self._tasks))

    async def ready(self, _: web.Request) -> web.Response:
        has_database = self._has_started and self.connected_since is not None
        return readiness_response(database=has_database, broker=self.reaches_broker())

    def reaches_broker(self) -> bool:
        return bool(self.publisher.channel) and all(each.opened.is_set() for each in self._connections)

    async def _heartbeat(self) -> None:
        counts, self.traffic = self.traffic, Counter()
        self.recent_traffic = counts
        row = ReplicaRow(self.id, self.role, socket.gethostname(), os.getpid())
        sent_at = time.monotonic()
        try:
            async with self._heartbeat_pool.session() as session:
                encryption = await record_heartbeat(session, row, self.progress, counts)
        except DatabaseUnavailable as error:
            self.traffic.update(counts)
            if self.connected_since:
                log.warning("connection to PostgreSQL lost", cause=str(error))
            self.connected_since = None
            raise
        if missing := encryption.missing_from(session.keyring):  # The key changed while this replica was cut off.
            self._missing_key_id, self.connected_since = missing[0], None
            self._stopping.set()
            return
        self.lease.renew(time.monotonic(), sent_at + self.timing.replica_timeout_s)
        self.connected_since = self.connected_since or time.monotonic()

    async def run(self, serve: Callable[[Replica], Coroutine[Any, Any, None]]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        _CONNECTED.labels("database").set_function(lambda: self.connected_since is not None)
        _CONNECTED.labels("broker").set_function(self.reaches_broker)
        async with self.hot_pool, self.admin_pool, self._heartbeat_pool, AsyncExitStack() as stack:
            if self.role != "ingest" and (port := self.settings.metrics_port):
                runner = web.AppRunner(worker_application(self.health, self.ready), access_log=None)
                await stack.enter_async_context(listening(runner, self.settings.host, port, "FANPOST_METRICS_PORT"))
            stack.push_async_callback(self._shut_down)
            serving = spawn(serve(self), report=False)
            # A clean stop needs the database. If it stays unreachable, the replica exits and recovery does the rest.
            while not (await asyncio.wait([serving], timeout=_STOP_WITHOUT_DATABASE_S))[0]:
                if self._stopping.is_set() and not self.connected_since:
                    await asyncio.wait([serving], timeout=_STOP_WITHOUT_DATABASE_S)
                    if not self.connected_since and serving.cancel():
                        log.warning("stopped without PostgreSQL: attempts that were in flight will be repeated")
                        break
            else:
                serving.result()
        if self._missing_key_id:
            raise SetupError(
                f"The database's secrets are now encrypted with the key that has the id {self._missing_key_id}: "
                "start this role with that key."
            )

    async def _shut_down(self) -> None:
        await self.publisher.flush()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self.connected_since:
            with suppress(DatabaseUnavailable):
                await self.outcomes.flush()
                await self._heartbeat()
                await delete_replica(self.hot_pool, self.id)
        if self.tracer:
            await asyncio.to_thread(self.tracer.close)
        if self._has_started:
            log.info("stopped")


def run_role(
    role: RoleName, settings: Settings, serve: Callable[[Replica], Coroutine[Any, Any, None]], timing: Timing | None
) -> None:
    settings.require("database_url", "amqp_url")
    configure_logs(settings, role)
    tune_process()

    async def run() -> None:
        await Replica(role, settings, timing or Timing()).run(serve)

    uvloop.run(run())
