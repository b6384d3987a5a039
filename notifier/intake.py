"""Turns messages from the notifications queue into claims."""

from __future__ import annotations

import time

from notifier.claims import Claims, Ticket
from notifier.dispatch import Dispatcher
from notifier.wakeups import Wakeups
from shared.broker.messages import Notification, to_notifiers
from shared.runtime.replica import Replica
from shared.store.database import Row, despite_outages


class Intake:
    def __init__(self, replica: Replica, claims: Claims, dispatcher: Dispatcher, wakeups: Wakeups) -> None:
        self._replica, self._claims, self._dispatcher, self._wakeups = replica, claims, dispatcher, wakeups

    async def handle(self, messages: list[Notification]) -> None:
        """Leaves each delivery claimed, held or on its next rung, so that no message waits for a subscriber."""
        now = time.time()
        if early := [to_notifiers(message, message.due_at - now) for message in messages if message.due_at > now]:
            await self._replica.publisher.publish(early)
        if due := [(m.job_id, m.subscriber_id, m.ticket) for m in messages if m.due_at <= now]:
            await self._dispatcher.room()
            rows = await despite_outages(lambda: self._claim(due))
            self._wakeups.add({row[1] for row in rows if not row[-1]})
            if claims := await self._claims.take_over(rows):
                self._dispatcher.add_live(claims)
        self._replica.reached_at = max(self._replica.reached_at, *(message.queued_at for message in messages))

    async def _claim(self, tickets: list[Ticket]) -> list[Row]:
        crowded = self._dispatcher.crowded.intersection([ticket[1] for ticket in tickets])
        async with self._replica.batches.session() as session:
            return await self._claims.request(session, tickets, released=False, crowded=crowded)
