"""Moves the database's secrets to the first of the encryption keys.

The key changes only once every live replica has it first. Replicas can therefore be restarted one at a time, and none
meets a value that it cannot read.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from datetime import datetime

import structlog

from shared.ids import FIRST_ID
from shared.keyring import NO_KEY, Undecryptable, key_id_of
from shared.store.database import Database
from shared.store.security import encryption as store
from shared.store.security.encryption import SECRET_COLUMNS, Encrypter, Holdout, SecretValues, Table
from shared.timing import Timing

log = structlog.get_logger()

_ROWS_AT_A_TIME = 200
_POLL_S = 0.2


class Rotation:
    def __init__(self, database: Database, timing: Timing) -> None:
        self._database, self._timing = database, timing

    async def begin(self) -> None:
        """To be called at a start. It encrypts what is stored in the clear, and leaves a change of keys to `run_once`.

        A replica that was killed a moment ago still counts as live, so this waits for each holdout's next heartbeat.
        """
        first_seen: set[datetime] = set()
        while holdouts := await self._switch_if_agreed():
            first_seen = first_seen or {each.seen_at for each in holdouts}
            if alive := [each for each in holdouts if each.seen_at not in first_seen]:
                log.warning("the first encryption key waits for other replicas", replicas=names_of(alive))
                return
            await asyncio.sleep(_POLL_S)
        await store.note_secrets_in_the_clear(self._database)
        if NO_KEY in (await store.get_encryption(self._database)).earlier_key_ids:
            await self._encrypt_again()

    async def run_once(self) -> None:
        await self._switch_if_agreed()
        if await self._encrypt_again():
            log.info("secrets encrypted", key_id=self._database.keyring.first_id)

    async def _switch_if_agreed(self) -> list[Holdout]:
        """Returns the replicas that stand in the way."""
        key_id = self._database.keyring.first_id
        if key_id in (NO_KEY, (await store.get_encryption(self._database)).key_id):
            return []
        if not (holdouts := await store.list_holdouts(self._database, key_id, self._timing.replica_timeout_s)):
            async with self._database.transaction() as session:
                await store.switch_key(session, key_id)
        return holdouts

    async def _encrypt_again(self) -> bool:
        """Makes a pass over the secrets if one is needed. Returns whether that has moved the last of them."""
        encryption = await store.get_encryption(self._database)
        if not (encryption.earlier_key_ids and all([await self._pass_over(table) for table in SECRET_COLUMNS])):
            return False
        await store.forget_earlier_keys(self._database, encryption)
        return True

    async def _pass_over(self, table: Table) -> bool:
        after_id, is_whole = FIRST_ID, True
        while True:
            async with self._database.transaction() as session:
                encrypter = await store.lock_current_key(session)
                if not (rows := await store.list_secret_values(session, table, after_id, _ROWS_AT_A_TIME)):
                    return is_whole
                changes = [(row, new) for row in rows if (new := _encrypted_again(encrypter, table, row))]
                is_whole &= await store.replace_secret_values(session, table, changes)
            after_id = rows[-1].id


def _encrypted_again(encrypter: Encrypter, table: Table, row: SecretValues) -> list[str] | None:
    """Returns None if the row stays as it is. A damaged one does, since no key would read it."""
    if all(key_id_of(value) == encrypter.key_id for value in row.stored):
        return None
    try:
        texts = store.decrypted(encrypter.keyring, table, row.id, *row.stored)
    except Undecryptable:
        log.warning("a secret cannot be decrypted", table=table, id=row.id)
        return None
    return list(encrypter.encrypted(table, row.id, **dict(zip(SECRET_COLUMNS[table], texts, strict=True))).values())


def names_of(replicas: Sequence[Holdout]) -> str:
    return ", ".join(f"{each.role} {each.host}:{each.pid}" for each in replicas)
