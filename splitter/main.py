"""Wires the splitter together."""

from __future__ import annotations

from shared.actions.sandbox import Sandbox
from shared.broker.consumer import Consumer
from shared.broker.messages import JobsMessage
from shared.broker.topology import JOBS
from shared.runtime.replica import Replica, run_role
from shared.settings import Settings
from splitter.alerts import Alerts
from splitter.recovery import Recovery
from splitter.replays import Replays
from splitter.retention import Retention
from splitter.splitting import Splitter


async def _serve(replica: Replica) -> None:
    if not await replica.unless_stopped(replica.join()):
        return
    sandbox = Sandbox(replica.settings.plugin_timeout_seconds)
    splitter = Splitter(replica, sandbox)
    name = f"{replica.name} consuming"
    consumer = Consumer(replica.settings.amqp_url, name, JOBS, JobsMessage, splitter.handle, batch_size=32)
    replica.links.append(consumer.link)
    replica.start(consumer.run())
    for loop in (Recovery(replica), Replays(replica, sandbox), Retention(replica), Alerts(replica)):
        replica.every(loop.interval_s, loop.run_once)
    await replica.until_stopped()
    await consumer.stop()
    await splitter.stop()
    await sandbox.close()


def main(settings: Settings) -> None:
    run_role("splitter", settings, _serve)
