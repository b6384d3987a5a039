"""Wires the notifier together."""

from __future__ import annotations

import asyncio

from prometheus_client import Gauge

from notifier.consumer import NotificationHandler
from notifier.deliverer import Deliverer
from notifier.destinations.by_kind import open_destinations
from notifier.recorder import Recorder
from notifier.scheduling.backlog_cleaner import BacklogCleaner
from notifier.scheduling.dispatcher import Dispatcher
from notifier.scheduling.release_schedule import ReleaseSchedule
from notifier.scheduling.releaser import Releaser
from notifier.watchdog import Watchdog
from shared.actions.sandbox import Sandbox
from shared.broker.messages import BurstMessage, Notification, to_pullers
from shared.broker.topology import DELIVERY_QUEUES, NOTIFICATIONS
from shared.concurrency.clock import Clock
from shared.delivery.body_cache import BodyCache
from shared.delivery.claims import Claims
from shared.delivery.leases import Leases
from shared.runtime.replica import Replica, run_role
from shared.settings import Settings
from shared.timing import Timing

_IN_FLIGHT = Gauge("fanpost_attempts_in_flight", "Requests to subscribers that have not ended.")


async def _serve(replica: Replica) -> None:
    if not await replica.unless_stopped(replica.register()):
        return
    clock, timing, database = Clock(), replica.timing, replica.hot_pool
    sandbox = Sandbox(replica.settings.plugin_timeout_seconds)
    async with open_destinations(replica, clock) as destination:
        schedule, bodies = ReleaseSchedule(clock), BodyCache(database.retrying(), sandbox)
        claims = Claims(database, replica.id, bodies)
        recorder = Recorder(replica, claims, schedule, clock)
        deliverer = Deliverer(
            claims,
            bodies,
            destination,
            recorder,
            schedule,
            replica.lease,
            clock,
            timing,
            is_tracing=bool(replica.tracer),
        )
        dispatcher = Dispatcher(deliverer.deliver, recorder.hold, schedule, clock, timing)
        cleaner = BacklogCleaner(database, clock)
        releaser = Releaser(
            database,
            claims,
            dispatcher,
            schedule,
            cleaner,
            lambda ids: replica.publisher.publish_soon(to_pullers(ids)),
            clock,
            timing,
        )
        handler = NotificationHandler(replica, claims, dispatcher, schedule, clock)
        _IN_FLIGHT.set_function(lambda: dispatcher.in_flight)
        consumer = replica.consume([NOTIFICATIONS], Notification, handler.handle, batch_size=200, pause_s=0.015)
        burst_consumer = replica.consume(
            DELIVERY_QUEUES[1:], BurstMessage, handler.handle_burst, batch_size=100, pause_s=0.03
        )
        replica.every(timing.recovery_interval_s, Watchdog(replica, [consumer, burst_consumer]).run_once)
        replica.start(releaser.run())
        replica.start(cleaner.run())
        replica.every(timing.release_scan_interval_s, releaser.scan)
        replica.every(timing.release_scan_interval_s, Leases(replica, claims.targets, clock).expire)
        replica.every(timing.longest_wait_for_slot_s / 4, dispatcher.tidy)
        replica.every(timing.longest_wait_for_slot_s / 4, claims.check_settings)
        replica.every(timing.orphan_check_interval_s, claims.hold_orphans)
        await replica.until_stopped()
        await asyncio.gather(consumer.stop(), burst_consumer.stop())
        await releaser.stop()
        await dispatcher.stop()
        await recorder.flush()
    await sandbox.close()


def main(settings: Settings, timing: Timing | None = None) -> None:
    run_role("notifier", settings, _serve, timing)
