"""Warns before a subscriber's saved certificate expires, since its deliveries fail from then on."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from fanpost.checks.findings import Finding
from fanpost.client.api import Client, Record
from fanpost.views.labels import subscriber_label
from shared.certificates import expiries

_NOTICE = timedelta(days=30)
# A chain ends with its first certificate to expire. A bundle of authorities may hold expired ones beside good ones.
_SETTINGS = (
    ("certificate", "client certificate", min, "--tls-certificate FILE --tls-key FILE"),
    ("ca", "certificate authority", max, "--tls-ca FILE"),
)


def expiry_warnings(subscriber: Record, now: datetime) -> Iterator[str]:
    for field, noun, deciding, flags in _SETTINGS:
        pem = (subscriber["tls"] or {}).get(field)
        if pem and (ends_at := deciding(expiries(pem), default=None)) and ends_at < now + _NOTICE:
            yield (
                f"Its {noun} {'expired' if ends_at < now else 'expires'} on {ends_at:%Y-%m-%d}. "
                f"Replace it with `fanpost subscribers update {subscriber['id']} {flags}`."
            )


def check_certificates(client: Client) -> Iterator[Finding]:
    if not client.calling_key.has_role("viewer"):
        return
    for subscriber in client.everything("/subscribers"):
        for warning in expiry_warnings(subscriber, datetime.now(UTC)):
            yield Finding("tls", "warning", f"{subscriber_label(subscriber)}: {warning}")
