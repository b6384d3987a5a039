"""The base class of presets whose requests name the certificate that signed them. Ingest does the fetching."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import HashAlgorithm

from shared.providers.preset import Incoming, Preset, PresetError, SourceSettings
from shared.providers.signature import Timestamp, is_valid


@dataclass(frozen=True, slots=True)
class CertificateSignature:
    """What a request claims, before it is verified. Both URLs are known to be on the provider's own hosts."""

    certificate_url: str
    signature: bytes
    algorithm: HashAlgorithm
    signed_texts: tuple[bytes, ...]
    """The signature may cover any one of these."""
    timestamp: Timestamp
    confirmation_url: str | None = None
    """A GET of this confirms a subscription, once the signature is verified."""


class CertificatePreset(Preset):
    """Verifies in two steps, `read_signature` and `check_signature`, with the certificate fetched between them."""

    mismatch_message: ClassVar[str]
    optional_settings = ("tolerance_seconds",)

    def __init__(self, source: SourceSettings) -> None:
        self._source = source

    def read_signature(self, incoming: Incoming) -> CertificateSignature:
        """Raises PresetError for all that can be refused without the certificate."""
        raise NotImplementedError

    def check_signature(self, claim: CertificateSignature, key: RSAPublicKey, now_s: float) -> None:
        if not any(
            is_valid(key.verify, claim.signature, text, PKCS1v15(), claim.algorithm) for text in claim.signed_texts
        ):
            raise PresetError(401, "signature_mismatch", self.mismatch_message)
        claim.timestamp.check_age(now_s, self._source, self.default_tolerance_s)

    def verify(self, incoming: Incoming) -> None:
        """Refuses every request, so that a caller that skips the two steps lets nothing in."""
        self.read_signature(incoming)
        raise PresetError(401, "certificate_invalid", "The signature cannot be checked without its certificate.")
