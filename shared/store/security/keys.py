"""The keys to the management API."""

from __future__ import annotations

import secrets
from collections.abc import Collection
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

import sql
from shared.enums import KeyRole
from shared.keyring import Undecryptable
from shared.model.filters import Page
from shared.settings import SetupError
from shared.signatures import wire_bytes
from shared.store import queries
from shared.store.database import Database, Executor
from shared.store.security.encryption import decrypted, lock_current_key

_GENERATED_KEY_ID = "00000000-0000-0000-0000-000000000001"


def new_key() -> str:
    return "fp_" + secrets.token_hex(24)


def hash_of(key: str) -> bytes:
    """For an API key or a source token. Those are random and long, so a fast hash is as safe as a slow one."""
    return sha256(wire_bytes(key)).digest()


async def generated_api_key(database: Database) -> str:
    """Generates the key on the first call. It is stored whole, since `fanpost key` prints it."""
    stored = None
    while not stored:  # A statement that loses the race to store it does not see the winner's row.
        async with database.transaction() as session:
            offered = (await lock_current_key(session)).encrypted("generated_key", _GENERATED_KEY_ID, key=new_key())
            stored = await queries.value(session, "ensure_generated_key", **offered)
    try:
        return decrypted(database.keyring, "generated_key", _GENERATED_KEY_ID, stored)[0]
    except Undecryptable:
        raise SetupError("The generated API key cannot be decrypted: set FANPOST_API_KEY.") from None


class StoredKey(NamedTuple):
    id: str
    name: str
    role: KeyRole
    pipeline_ids: list[str] | None
    ending: str
    expires_at: datetime | None
    last_used_at: datetime | None = None


async def save_key(db: Executor, key: StoredKey, hash_: bytes) -> None:
    await queries.execute(db, "save_key", **key._asdict(), hash=hash_)


async def list_keys(db: Executor, page: Page) -> list[StoredKey]:
    """Returns them newest first."""
    return await queries.rows(db, StoredKey, sql.query("list_keys", columns="key_columns"), **vars(page))


async def count_keys(db: Executor) -> int:
    return int(await queries.value(db, "count_keys"))


async def delete_key(db: Executor, id_: str) -> StoredKey | None:
    return await queries.first(db, StoredKey, sql.query("delete_key", columns="key_columns"), id=id_)


class UsedKey(NamedTuple):
    hash: bytes
    id: str
    name: str
    role: KeyRole
    expires_at: datetime | None
    scope: list[str] | None
    """Its pipelines, less those that now hold alerts."""


async def use_keys(db: Executor, hashes: Collection[bytes]) -> list[UsedKey]:
    return await queries.rows(db, UsedKey, sql.query("use_keys", open="open_to_scopes"), hashes=list(hashes))
