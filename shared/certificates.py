"""What people need to know of certificates in PEM. The text itself is long, and tells a reader nothing."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # cryptography is slow to import, and most commands meet no certificate.
    from cryptography.x509 import Certificate

_FINGERPRINT_BYTES = 4


def described(pem: str) -> str:
    """Returns one line with each certificate's subject, expiry and fingerprint."""
    from cryptography.hazmat.primitives.hashes import SHA256

    descriptions = (
        f"{each.subject.rfc4514_string()} until {each.not_valid_after_utc:%Y-%m-%d} "
        f"(SHA-256 {each.fingerprint(SHA256())[:_FINGERPRINT_BYTES].hex(':').upper()}…)"
        for each in _certificates(pem)
    )
    return "; ".join(descriptions) or f"{len(pem):,} characters of PEM"


def described_tls(tls: dict[str, str | None]) -> dict[str, str | None]:
    """Returns a subscriber's `tls` setting with a description in place of each certificate."""
    return {name: described(pem) if pem and name != "key" else pem for name, pem in tls.items()}


def expiries(pem: str) -> list[datetime]:
    return [each.not_valid_after_utc for each in _certificates(pem)]


def _certificates(pem: str) -> list[Certificate]:
    """Returns none if the text cannot be read."""
    from cryptography import x509

    try:
        return x509.load_pem_x509_certificates(pem.encode())
    except (ValueError, x509.InvalidVersion):
        return []
