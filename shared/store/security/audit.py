"""The audit log. Entries are only added, until they expire."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sql
from shared.enums import AuditAction
from shared.ids import new_id
from shared.model.audit import AuditPage
from shared.store import queries
from shared.store.database import Executor, Session
from shared.store.history.selections import IdRange


class Actor(NamedTuple):
    key_id: str | None
    key_name: str
    remote_address: str | None


class AuditEvent(NamedTuple):
    action: AuditAction
    target: str
    target_name: str | None
    pipeline_id: str | None
    changes: str = "{}"
    """This field and the next are JSON."""
    details: str = "{}"


async def write_audit_entries(session: Session, actor: Actor, events: Sequence[AuditEvent]) -> None:
    ids = sorted(new_id() for _ in events)
    await queries.execute(
        session, "write_audit_entries", ids=ids, **actor._asdict(), **queries.columns(AuditEvent, events)
    )


class AuditRow(NamedTuple):
    id: str
    key_id: str | None
    key_name: str
    remote_address: str | None
    action: str
    target: str
    target_name: str | None
    pipeline_id: str | None
    pipeline_name: str | None
    changes: str
    details: str


async def list_audit_entries(db: Executor, page: AuditPage, span: IdRange, limit: int) -> list[AuditRow]:
    """Returns them newest first."""
    query = sql.query("list_audit_entries", matching="matching_audit_entries")
    return await queries.rows(db, AuditRow, query, **vars(page) | span._asdict() | {"limit": limit})


async def count_audit_entries(db: Executor, page: AuditPage, span: IdRange, most: int) -> int:
    query = sql.query("count_audit_entries", matching="matching_audit_entries")
    return int(await queries.value(db, query, **vars(page), **span._asdict(), most=most))
