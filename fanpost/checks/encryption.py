"""What `fanpost doctor` says of the encryption keys."""

from __future__ import annotations

from collections.abc import Iterator

from fanpost.checks.findings import Finding
from shared.keyring import NO_KEY
from shared.runtime.encryption_keys import key_source, unlock
from shared.runtime.rotation import names_of
from shared.settings import Settings, SetupError
from shared.store.database import Database
from shared.store.security.encryption import Encryption, Holdout, list_holdouts
from shared.timing import Timing

_CHECK = "encryption"


async def check_encryption(database: Database, settings: Settings) -> list[Finding]:
    try:
        encryption = await unlock(database, settings, may_generate=False)
    except SetupError as error:  # The roles may have a key that this shell was not given.
        return [Finding(_CHECK, "failed" if database.keyring.ids else "warning", str(error))]
    if not (key_ids := database.keyring.ids):
        return [Finding(_CHECK, "warning", "Secrets are stored in the clear: give every role FANPOST_ENCRYPTION_KEY.")]
    holdouts = await list_holdouts(database, key_ids[0], Timing().replica_timeout_s)
    return list(_findings(encryption, key_ids, holdouts, key_source(settings)))


def _findings(encryption: Encryption, key_ids: list[str], holdouts: list[Holdout], source: str) -> Iterator[Finding]:
    first_id, *other_ids = key_ids
    if encryption.key_id != first_id:
        state = "in the clear" if encryption.key_id == NO_KEY else f"encrypted with the key {encryption.key_id}"
        fix = f"restart {names_of(holdouts)}" if holdouts else "start the roles"
        yield Finding(_CHECK, "warning", f"Secrets are still {state}: {fix} with the key {first_id} first.")
    elif encryption.earlier_key_ids:
        yield Finding(
            _CHECK, "warning", f"A splitter has yet to move some secrets to the key {first_id}: keep every key."
        )
    else:
        yield Finding(_CHECK, "ok", f"Every secret is encrypted with the key {first_id}.")
        if other_ids:
            old = f"keys {', '.join(other_ids)}" if other_ids[1:] else f"key {other_ids[0]}"
            yield Finding(
                _CHECK, "ok", f"The old {old} can go: only the first in {source} is needed, except by older backups."
            )
