"""Describes PEM text in a line. The text itself is too long for a table or a diff, and tells a reader nothing."""

from __future__ import annotations

_FINGERPRINT_BYTES = 4


def described_tls(tls: dict[str, str | None]) -> dict[str, str | None]:
    """Returns the `tls` setting with a description in place of each certificate."""
    return {name: _described(pem) if pem and name != "key" else pem for name, pem in tls.items()}


def _described(pem: str) -> str:
    from cryptography import x509
    from cryptography.hazmat.primitives.hashes import SHA256

    try:
        certificates = x509.load_pem_x509_certificates(pem.encode())
        return "; ".join(
            f"{each.subject.rfc4514_string()} until {each.not_valid_after_utc:%Y-%m-%d} "
            f"(SHA-256 {each.fingerprint(SHA256())[:_FINGERPRINT_BYTES].hex(':').upper()}…)"
            for each in certificates
        )
    except (ValueError, x509.InvalidVersion):
        return f"{len(pem):,} characters of PEM"
