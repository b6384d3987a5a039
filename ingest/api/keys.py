"""/keys"""

from __future__ import annotations

import json
from datetime import UTC, datetime

from ingest.access.audit_events import changes_between
from ingest.access.caller import UNLIMITED_ADMIN
from ingest.api.endpoint import Audited, Endpoints, Read
from ingest.api.results import Deleted, Done, Listing
from ingest.errors import invalid_field, not_found
from shared.enums import AuditAction
from shared.ids import created_at, new_id
from shared.model.filters import Page
from shared.model.keys import CreatedKey, Key, NewKey
from shared.model.secrecy import Revealed
from shared.store.configuration.pipelines import list_open_to_scopes, name_pipelines
from shared.store.database import Executor
from shared.store.security import keys
from shared.store.security.audit import AuditEvent
from shared.store.security.keys import StoredKey

endpoints = Endpoints()

_ENDING_CHARS = 4


@endpoints.audited("POST", "/keys", UNLIMITED_ADMIN, CreatedKey, body=NewKey, status=201)
async def create_key(call: Audited, given: NewKey) -> Done:
    """Create a key. It is shown only in this answer."""
    allowed = set(await list_open_to_scopes(call.db, given.pipeline_ids)) if given.pipeline_ids else set()
    for index, id_ in enumerate(given.pipeline_ids or ()):
        if id_ not in allowed:
            raise invalid_field(f"pipelineIds[{index}]", "is no pipeline, or one that holds alerts, which tell of all")
    key, pipeline_ids = keys.new_key(), given.pipeline_ids and list(dict.fromkeys(given.pipeline_ids))
    stored = StoredKey(new_id(), given.name, given.role, pipeline_ids, key[-_ENDING_CHARS:], given.expires_at)
    await keys.save_key(call.db, stored, keys.hash_of(key))
    (view,) = await _views(call.db, [stored])
    created = CreatedKey(**vars(view), key=key).model_copy(update={"key": Revealed(key)})
    return Done(created, [_event("key.create", stored)])


@endpoints.read("/keys", UNLIMITED_ADMIN, Key, query=Page)
async def list_keys(call: Read, page: Page) -> Listing:
    """List the keys that have not been revoked, newest first."""
    async with call.db.session() as session:
        return Listing.of(
            await _views(session, await keys.list_keys(session, page)), page, await keys.count_keys(session)
        )


@endpoints.audited("DELETE", "/keys/{id}", UNLIMITED_ADMIN, Deleted)
async def revoke_key(call: Audited) -> Done:
    """Revoke a key. Every replica refuses it within a second."""
    if not (stored := await keys.delete_key(call.db, call.id)):
        raise not_found("key")
    return Done(
        Deleted(id=call.id), [_event("key.revoke", stored)], lambda: call.services.authenticator.forget(call.id)
    )


def _event(action: AuditAction, key: StoredKey) -> AuditEvent:
    settings = NewKey.model_construct(
        name=key.name, role=key.role, pipeline_ids=key.pipeline_ids, expires_at=key.expires_at
    )
    changes = changes_between(None, settings) if action == "key.create" else changes_between(settings, None)
    return AuditEvent(action, key.id, key.name, None, json.dumps(changes))


async def _views(db: Executor, stored: list[StoredKey]) -> list[Key]:
    names, now = await name_pipelines(db, {id_ for key in stored for id_ in key.pipeline_ids or ()}), datetime.now(UTC)
    return [
        Key(
            **key._asdict(),
            pipeline_names=[names.get(id_) for id_ in key.pipeline_ids] if key.pipeline_ids else None,
            status="expired" if key.expires_at and key.expires_at <= now else "active",
            created_at=created_at(key.id),
        )
        for key in stored
    ]
