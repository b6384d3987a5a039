"""The deliveries that this replica has claimed. A claim is committed before a request is sent or a message acked."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import structlog

from notifier.parcels import Parcel, Parcels
from notifier.targets import Target, load_targets
from shared.actions.sandbox import Sandbox
from shared.runtime.replica import Replica
from shared.runtime.versions import VersionedCache
from shared.store.database import Row, Session, columns

log = structlog.get_logger()

Ticket = tuple[str, str, int]
"""A job's id, a subscriber's id, and the number that the delivery's next change of state must present."""
Purpose = Literal["direct", "released", "probe", "last try"]


@dataclass(slots=True)
class Claim:
    ticket: Ticket
    target: Target
    parcel: Parcel
    attempts: int
    failures: int
    elements: bytes | None
    purpose: Purpose = "direct"
    not_before: float = 0
    """On the monotonic clock: its slot under a rate limit."""
    waiting_since: float = 0


class Claims:
    def __init__(self, replica: Replica, sandbox: Sandbox) -> None:
        self._replica, self._database = replica, replica.batches
        self._targets = VersionedCache(lambda ids: load_targets(self._database, ids))
        self.parcels = Parcels(self._database, sandbox)
        self._open: set[Ticket] = set()
        self._unknown: set[Ticket] = set()

    async def request(
        self, session: Session, tickets: Sequence[Ticket], *, released: bool, crowded: Collection[str] = ()
    ) -> list[Row]:
        """Each row's last column says whether the delivery is ours now, or was held."""
        arguments = (*columns(tickets, 3), self._replica.id, list(crowded), released)
        return await session.fetch("claim_deliveries_if_ticket", *arguments)

    async def take_over(self, rows: Sequence[Row]) -> list[Claim]:
        """Loads what it takes to send the deliveries that a committed request has made ours."""
        if not (rows := [row for row in rows if row[-1]]):
            return []
        tickets: list[Ticket] = [row[:3] for row in rows]
        self._open.update(tickets)
        try:
            targets = await self._targets.get({row[1]: row[5] for row in rows})
            parcels = await self.parcels.load({row[0] for row in rows})
            self.close(ticket for ticket in tickets if ticket[1] not in targets)  # Deleted meanwhile.
            return [
                Claim(ticket, targets[ticket[1]], parcels[ticket[0]], row[3], row[4], row[6])
                for ticket, row in zip(tickets, rows, strict=True)
                if ticket[1] in targets
            ]
        except BaseException:
            self.close(tickets)
            raise

    def close(self, tickets: Iterable[Ticket]) -> None:
        self._open.difference_update(tickets)

    async def give_back(self, tickets: Sequence[Ticket]) -> None:
        await self._database.fetch_patiently("hold_deliveries_if_ticket", *columns(tickets, 3))
        self.close(tickets)

    async def give_back_forgotten(self) -> None:
        """A claim can be committed although its answer never arrived. Seen twice without being known, it is one."""
        unknown = {row[:3] for row in await self._database.fetch("list_own_claims", self._replica.id)} - self._open
        forgotten, self._unknown = unknown & self._unknown, unknown
        if forgotten:
            log.warning("giving back claims whose answer was lost", count=len(forgotten))
            await self.give_back(list(forgotten))
