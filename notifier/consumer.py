"""Turns messages from the notifications queue into claims."""

from __future__ import annotations

import time

from notifier.claims import Claims
from notifier.scheduling.dispatcher import Dispatcher
from notifier.scheduling.release_schedule import ReleaseSchedule
from shared.broker.messages import Notification, to_notifiers
from shared.runtime.replica import Replica
from shared.store.deliveries import DeliveryRef


class NotificationHandler:
    def __init__(self, replica: Replica, claims: Claims, dispatcher: Dispatcher, schedule: ReleaseSchedule) -> None:
        self._replica, self._claims, self._dispatcher, self._schedule = replica, claims, dispatcher, schedule
        self._db = replica.hot_pool.retrying()

    async def handle(self, messages: list[Notification]) -> None:
        """Claims each delivery that is due, or holds it if its subscriber cannot take it now.

        A retry that is not due yet goes to another delay queue. So no message ever waits for a subscriber.
        """
        now = time.time()
        if early := [to_notifiers(message, message.due_at - now) for message in messages if message.due_at > now]:
            await self._replica.publisher.publish(early)
        if due := [DeliveryRef(m.job_id, m.subscriber_id, m.state_version) for m in messages if m.due_at <= now]:
            await self._dispatcher.until_not_full()
            overflowing_ids = self._schedule.overflowing.intersection([ref.subscriber_id for ref in due])
            rows = await self._claims.claim(self._db, due, are_released=False, overflowing_ids=overflowing_ids)
            self._schedule.add({row.subscriber_id for row in rows if not row.is_claimed})
            if claims := await self._claims.prepare(rows):
                self._dispatcher.add_live(claims)
        self._replica.note_consumed(message.queued_at for message in messages)
