"""Encrypts secrets with AES-256-GCM, for storing as text.

An encrypted value reads `fpenc1.KEY_ID.DATA`, where DATA is the nonce, the ciphertext and the tag in base64. The
key's id and the value's place are authenticated with it, so it cannot be moved to another row or column.
"""

from __future__ import annotations

import os
from base64 import b64decode, b64encode
from collections.abc import Iterable

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

NO_KEY = "none"
"""The key id of a value that is not encrypted."""

ENCRYPTED_PREFIX = "fpenc1."
_NONCE_BYTES = 12
_KEY_ID_BYTES = 6


class Undecryptable(ValueError):
    """The value was changed, moved from another place, or encrypted with a key that is not at hand."""


def key_id_of(stored: str) -> str:
    """No plain value starts with the prefix: settings are JSON, and tokens and secrets have no dot."""
    return stored.split(".", 2)[1] if stored.startswith(ENCRYPTED_PREFIX) else NO_KEY


def _derived(key: str, purpose: bytes, size_bytes: int) -> bytes:
    return HKDF(SHA256(), size_bytes, salt=None, info=purpose).derive(os.fsencode(key))


class Keyring:
    """It starts empty, because a generated key is read only once the database has been reached."""

    def __init__(self) -> None:
        self._ciphers: dict[str, AESGCM] = {}

    def load(self, keys: Iterable[str]) -> None:
        self._ciphers = {
            _derived(key, b"fanpost key id", _KEY_ID_BYTES).hex(): AESGCM(_derived(key, b"fanpost secrets", 32))
            for key in keys
        }

    @property
    def ids(self) -> list[str]:
        return list(self._ciphers)

    @property
    def first_id(self) -> str:
        return next(iter(self._ciphers), NO_KEY)

    def encrypt(self, text: str, place: str, key_id: str) -> str:
        if key_id == NO_KEY:
            return text
        nonce = os.urandom(_NONCE_BYTES)
        data = self._ciphers[key_id].encrypt(nonce, text.encode(), f"{key_id} {place}".encode())
        return f"{ENCRYPTED_PREFIX}{key_id}.{b64encode(nonce + data).decode()}"

    def decrypt(self, stored: str, place: str) -> str:
        """Returns a value that is not encrypted as it is. Raises Undecryptable.

        Refusing such a value would protect nothing, since whoever can write one can also add an admin's API key.
        """
        if (key_id := key_id_of(stored)) == NO_KEY:
            return stored
        try:
            data = b64decode(stored.rpartition(".")[2])
            nonce, bound = data[:_NONCE_BYTES], f"{key_id} {place}".encode()
            return self._ciphers[key_id].decrypt(nonce, data[_NONCE_BYTES:], bound).decode()
        except (KeyError, InvalidTag, ValueError):
            raise Undecryptable from None
