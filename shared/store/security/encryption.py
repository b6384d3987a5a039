"""Which columns hold secrets, and which key they are encrypted with."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import sql
from shared.enums import RoleName
from shared.keyring import ENCRYPTED_PREFIX, NO_KEY, Keyring
from shared.store import queries
from shared.store.database import DatabaseUnavailable, Executor, Session

Table = Literal["pipelines", "subscribers", "generated_key"]

SECRET_COLUMNS: dict[Table, tuple[str, ...]] = {
    "pipelines": ("token", "settings"),
    "subscribers": ("settings", "secret", "old_secrets"),
    "generated_key": ("key",),
}
"""Settings are encrypted whole, so a new secret setting is covered without an entry here."""


class Encryption(NamedTuple):
    key_id: str = NO_KEY
    """Secrets are written with this key."""
    earlier_key_ids: Sequence[str] = ()
    """Some may still be stored with these."""

    def missing_from(self, keyring: Keyring) -> list[str]:
        return [id_ for id_ in (self.key_id, *self.earlier_key_ids) if id_ not in (NO_KEY, *keyring.ids)]

    def require_keys(self, keyring: Keyring) -> None:
        """A replica lacks a key if that changed while it was cut off. Its work is then left to the others."""
        if missing := self.missing_from(keyring):
            raise DatabaseUnavailable(f"this replica lacks the encryption key {missing[0]}")


async def get_encryption(db: Executor) -> Encryption:
    """Also works before the migrations."""
    has_table = await queries.value(db, "has_encryption_table")
    return await queries.row(db, Encryption, "get_encryption") if has_table else Encryption()


class Encrypter(NamedTuple):
    keyring: Keyring
    key_id: str

    def encrypted(self, table: Table, id_: str, **texts: str) -> dict[str, str]:
        """Takes and returns the values by their columns' names."""
        return {
            column: self.keyring.encrypt(texts[column], f"{table}.{column} {id_}", self.key_id)
            for column in SECRET_COLUMNS[table]
        }


async def lock_current_key(session: Session) -> Encrypter:
    """The encrypter is valid until the transaction ends."""
    encryption = await queries.row(session, Encryption, "lock_current_key")
    encryption.require_keys(session.keyring)
    return Encrypter(session.keyring, encryption.key_id)


def decrypted(keyring: Keyring, table: Table, id_: str, *stored: str) -> list[str]:
    """Takes and returns the values in the order of SECRET_COLUMNS. Raises Undecryptable."""
    return [
        keyring.decrypt(value, f"{table}.{column} {id_}")
        for column, value in zip(SECRET_COLUMNS[table], stored, strict=True)
    ]


class Holdout(NamedTuple):
    role: RoleName
    host: str
    pid: int
    seen_at: datetime


async def list_holdouts(db: Executor, key_id: str, timeout_s: float) -> list[Holdout]:
    """Returns the live replicas whose first key is another."""
    query = sql.query("list_replicas_with_other_first_key", live="live_replicas")
    return await queries.rows(db, Holdout, query, key_id=key_id, timeout_s=timeout_s)


async def switch_key(session: Session, key_id: str) -> None:
    """Waits for the transactions that write with the present key."""
    encryption = await queries.row(session, Encryption, "lock_encryption")
    encryption.require_keys(session.keyring)
    if encryption.key_id != key_id:
        await queries.execute(session, "switch_key", key_id=key_id)


async def forget_earlier_keys(db: Executor, encryption: Encryption) -> None:
    await queries.execute(db, "forget_earlier_keys_if_unchanged", **encryption._asdict())


class SecretValues(NamedTuple):
    id: str
    stored: list[str]


def query_on(table: Table, name: str) -> sql.Query:
    columns = SECRET_COLUMNS[table]
    values = ", ".join(f"n.new[{number}]" for number in range(1, len(columns) + 1))
    return sql.query(name, table=table, columns=", ".join(columns), values=values)


async def list_secret_values(db: Executor, table: Table, after_id: str, limit: int) -> list[SecretValues]:
    return await queries.rows(db, SecretValues, query_on(table, "list_secret_values"), after_id=after_id, limit=limit)


async def replace_secret_values(db: Executor, table: Table, changes: Sequence[tuple[SecretValues, list[str]]]) -> bool:
    """Takes each row as it was read, with its new values. Returns False if one was locked, or has changed since."""
    count: int = await queries.value(
        db,
        query_on(table, "replace_secret_values_if_unchanged"),
        ids=[row.id for row, _ in changes],
        old=[json.dumps(row.stored) for row, _ in changes],
        new=[json.dumps(values) for _, values in changes],
    )
    return count == len(changes)


async def note_secrets_in_the_clear(db: Executor) -> None:
    """Finds those that were stored after encryption began, as when a row was restored from an older backup."""
    for table in SECRET_COLUMNS:
        await queries.execute(db, query_on(table, "note_secrets_in_the_clear"), no_key=NO_KEY, prefix=ENCRYPTED_PREFIX)
