"""Finds the encryption keys that the settings give or that Fanpost keeps itself, and opens the database with them."""

from __future__ import annotations

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from shared.keyring import NO_KEY
from shared.settings import Settings, SetupError, load_settings, read_secret_file
from shared.store.database import Database
from shared.store.security.encryption import Encryption, get_encryption

KEY_FILE = "encryption.key"


def key_source(settings: Settings) -> str:
    """Returns where the keys come from, for messages."""
    return (
        str(settings.key_dir / KEY_FILE)
        if settings.key_dir and not settings.encryption_key
        else "FANPOST_ENCRYPTION_KEY"
    )


async def unlock(database: Database, settings: Settings, *, may_generate: bool = True) -> Encryption:
    """Loads the keys into the database's keyring. Raises SetupError, having changed nothing, if it needs another."""
    encryption, keys = await get_encryption(database), settings.encryption_key
    if settings.key_dir and not keys:
        keys = _own_keys(settings.key_dir / KEY_FILE, may_generate=may_generate and encryption.key_id == NO_KEY)
    database.keyring.load(keys)
    if missing := encryption.missing_from(database.keyring):
        raise SetupError(_why_locked(settings, missing[0], database.keyring.ids))
    return encryption


def _own_keys(path: Path, *, may_generate: bool) -> tuple[str, ...]:
    if not os.path.lexists(path):
        if not may_generate:
            return ()
        _generate(path)
    return load_settings(encryption_key=read_secret_file(path, "FANPOST_KEY_DIR")).encryption_key


def _generate(path: Path) -> None:
    """Roles may start together. Linking fails if the name is taken, so all of them read the same whole file."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent) as draft:
            print(secrets.token_hex(32), file=draft, flush=True)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
        os.fsync(folder := os.open(path.parent, os.O_RDONLY))  # The key must outlast a crash, as what it encrypts does.
        os.close(folder)
    except OSError as error:
        raise SetupError(f"Cannot write {path} ({error.strerror}): correct FANPOST_KEY_DIR.") from None


def _why_locked(settings: Settings, missing_id: str, held_ids: list[str]) -> str:
    problem = f"The database's secrets are encrypted with the key that has the id {missing_id}"
    own_file = settings.key_dir and settings.key_dir / KEY_FILE
    if not held_ids:
        return f"{problem}: {f'restore {own_file}, or ' if own_file else ''}set FANPOST_ENCRYPTION_KEY to it."
    hint = f" Fanpost's own key is in {own_file}." if settings.encryption_key and own_file and own_file.exists() else ""
    held = f"{key_source(settings)} has {', '.join(held_ids)}"
    fix = (
        "correct it, or add that key at its end"
        if settings.encryption_key
        else "set FANPOST_ENCRYPTION_KEY to that key"
    )
    return f"{problem}, but {held}: {fix}.{hint}"
