"""Wires the notifier together."""

from __future__ import annotations

import os

from notifier.claims import Claims
from notifier.dispatch import Dispatcher
from notifier.intake import Intake
from notifier.recording import Recorder
from notifier.release import Releaser
from notifier.sending import Sender
from notifier.wakeups import Wakeups
from shared.actions.sandbox import Sandbox
from shared.broker.consumer import Consumer
from shared.broker.messages import Notification
from shared.broker.topology import NOTIFICATIONS
from shared.runtime.replica import Replica, run_role
from shared.settings import Settings


async def _serve(replica: Replica) -> None:
    if not await replica.unless_stopped(replica.join()):
        return
    async with Sender(replica.settings.allow_networks) as sender:
        sandbox = Sandbox(replica.settings.plugin_timeout_seconds)
        wakeups, claims = Wakeups(), Claims(replica, sandbox)
        recorder = Recorder(replica, claims, wakeups)
        dispatcher = Dispatcher(claims, sender, recorder, wakeups)
        releaser = Releaser(replica, claims, dispatcher, wakeups)
        intake = Intake(replica, claims, dispatcher, wakeups)
        name = f"{replica.name} consuming"
        consumer = Consumer(replica.settings.amqp_url, name, NOTIFICATIONS, Notification, intake.handle, batch_size=200)
        replica.links.append(consumer.link)
        replica.start(consumer.run())
        replica.start(releaser.run())
        replica.every(0.5, releaser.look_for_work)
        replica.every(0.25, dispatcher.give_back_stragglers)
        replica.every(2, claims.give_back_forgotten)
        await replica.until_stopped()
        await consumer.stop()
        await releaser.stop()
        await dispatcher.stop()
        await recorder.flush()
        await sandbox.close()


def main(settings: Settings) -> None:
    # libuv looks names up on half of its four threads, so two names that hang would stall all others.
    os.environ.setdefault("UV_THREADPOOL_SIZE", "64")
    run_role("notifier", settings, _serve)
