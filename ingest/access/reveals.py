"""Audits a reveal of secrets that a client repeats many times a minute, such as the headers in each pull."""

from __future__ import annotations

from cachetools import TTLCache

from shared.store.database import Database
from shared.store.security.audit import Actor, AuditEvent, write_audit_entries

_MOST_REMEMBERED = 10_000
_REMEMBERED_S = 3600


class RepeatedReveals:
    def __init__(self) -> None:
        self._written: TTLCache[tuple[Actor, AuditEvent], bool] = TTLCache(_MOST_REMEMBERED, _REMEMBERED_S)

    async def audit(self, database: Database, actor: Actor, event: AuditEvent) -> None:
        """Writes an entry, unless this replica has written the same one in the last hour."""
        if (actor, event) not in self._written:
            async with database.session() as session:
                await write_audit_entries(session, actor, [event])
            self._written[actor, event] = True
