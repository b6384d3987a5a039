"""Wires the splitter together."""

from __future__ import annotations

from shared.actions.sandbox import Sandbox
from shared.broker.messages import JobsMessage
from shared.broker.topology import JOBS
from shared.concurrency.clock import Clock
from shared.runtime.replica import Replica, run_role
from shared.runtime.rotation import Rotation
from shared.settings import Settings
from shared.timing import Timing
from splitter.committer import Committer
from splitter.prepared import PreparedCommitter
from splitter.preparer import Preparer
from splitter.queue_choice import QueueChoice
from splitter.splitter import Splitter
from splitter.upkeep.alerts import Alerts
from splitter.upkeep.backlog_edits import BacklogEdits
from splitter.upkeep.body_retention import BodyRetention
from splitter.upkeep.foreign_consumers import ForeignConsumers
from splitter.upkeep.idle_subscribers import IdleSubscribers
from splitter.upkeep.operations import Operations
from splitter.upkeep.recovery import Recovery
from splitter.upkeep.retention import Retention


async def _serve(replica: Replica) -> None:
    if not await replica.unless_stopped(replica.register()):
        return
    timing, sandbox = replica.timing, Sandbox(replica.settings.plugin_timeout_seconds)
    clock = Clock()
    queues = QueueChoice(clock)
    # Subscribers' actions have workers of their own, so that they never hold up a pipeline's.
    subscribers_sandbox = Sandbox(replica.settings.plugin_timeout_seconds)
    preparer = Preparer(replica, subscribers_sandbox, PreparedCommitter(replica, queues), clock)
    splitter = Splitter(replica, sandbox, Committer(replica, queues, preparer.add), clock)
    retention = Retention(replica.admin_pool, replica.settings)
    consumer = replica.consume([JOBS], JobsMessage, splitter.handle, batch_size=32, pause_s=0)
    replica.every(timing.recovery_interval_s, splitter.scan)
    replica.every(timing.recovery_interval_s, Recovery(replica, queues, clock).run_once)
    replica.every(timing.replay_interval_s, Operations(replica, sandbox).run_once)
    replica.every(timing.replay_interval_s, preparer.scan)
    edits = BacklogEdits(replica.admin_pool, sandbox, clock)
    replica.every(timing.replay_interval_s, edits.run_once)
    replica.every(timing.alert_interval_s, Alerts(replica).run_once)
    replica.every(timing.recovery_interval_s, IdleSubscribers(replica).run_once)
    replica.every(retention.interval_s, retention.run_once)
    replica.every(timing.body_check_interval_s, BodyRetention(replica.admin_pool).run_once)
    replica.every(timing.rotation_interval_s, Rotation(replica.admin_pool, timing).run_once)
    replica.every(timing.consumer_check_interval_s, ForeignConsumers(replica).run_once)
    await replica.until_stopped()
    await consumer.stop()
    await splitter.stop()
    await preparer.stop()
    edits.stop()
    await sandbox.close()
    await subscribers_sandbox.close()


def main(settings: Settings, timing: Timing | None = None) -> None:
    run_role("splitter", settings, _serve, timing)
