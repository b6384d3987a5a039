"""The base class of presets that sign a timestamp and the body with Ed25519. The secret is the public key."""

from __future__ import annotations

import base64
from contextlib import suppress
from typing import ClassVar, Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from shared.providers.preset import Incoming, Preset, SourceSettings
from shared.providers.signature import Timestamp, from_base64, is_valid, malformed, mismatch, required

_KEY_BYTES, _SIGNATURE_BYTES = 32, 64


class Ed25519Preset(Preset):
    signature_header: ClassVar[str]
    timestamp_header: ClassVar[str]
    separator: ClassVar[bytes]
    """What stands between the timestamp and the body in the signed text."""
    encoding: ClassVar[Literal["hex", "base64"]]
    """How the key and the signature are written."""
    key_description: ClassVar[str]
    optional_settings = ("tolerance_seconds",)

    def __init__(self, source: SourceSettings) -> None:
        self._source = source
        self._keys = [self._read_key(secret) for secret in source.secrets]

    @classmethod
    def check_secret(cls, secret: str) -> None:
        cls._read_key(secret)

    @classmethod
    def random_secret(cls) -> str:
        key = Ed25519PrivateKey.generate().public_key().public_bytes_raw()
        return key.hex() if cls.encoding == "hex" else base64.b64encode(key).decode()

    def verify(self, incoming: Incoming) -> None:
        signature = self._decode(required(incoming.headers, self.signature_header), _SIGNATURE_BYTES)
        if signature is None:
            raise malformed(self.signature_header, f"an Ed25519 signature in {self.encoding}")
        timestamp = Timestamp.read(incoming.headers, self.timestamp_header)
        text = timestamp.as_sent + self.separator + incoming.body
        if not any(is_valid(key.verify, signature, text) for key in self._keys):
            raise mismatch(self.signature_header, "Check the pipeline's public key.")
        timestamp.check_age(incoming.now_s, self._source, self.default_tolerance_s)

    @classmethod
    def _read_key(cls, secret: str) -> Ed25519PublicKey:
        key = cls._decode(secret, _KEY_BYTES)
        # The placeholders 0 and 1 are points of small order, for which anyone can make a valid signature.
        if key is None or not any(key[1:]):
            raise ValueError(f"secret must be {cls.key_description}")
        return Ed25519PublicKey.from_public_bytes(key)

    @classmethod
    def _decode(cls, text: str, size_bytes: int) -> bytes | None:
        with suppress(ValueError):
            if len(data := bytes.fromhex(text) if cls.encoding == "hex" else from_base64(text)) == size_bytes:
                return data
        return None
