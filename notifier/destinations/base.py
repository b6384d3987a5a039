"""What every destination offers."""

from __future__ import annotations

from typing import Protocol

from notifier.bodies import OutgoingBody
from notifier.policy.attempts import AttemptResult
from notifier.targets import Target


class Destination(Protocol):
    async def send(self, target: Target, body: OutgoingBody) -> AttemptResult:
        """Makes one attempt with a body that has its data. Whatever the subscriber does is a result, not an error."""
