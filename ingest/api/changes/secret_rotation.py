"""Replaces a subscriber's signing secret. The earlier ones go on signing for a day."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta

from ingest.errors import RequestError
from shared.store.configuration.subscribers import OldSecret, StoredSubscriber

OLD_SECRET_LIFE = timedelta(hours=24)
MOST_OLD_SECRETS = 20
"""Old secrets are limited, because each adds a signature to every request."""


def with_secret(
    subscriber: StoredSubscriber, secret: str, now: datetime, *, revoke_old: bool = False
) -> StoredSubscriber:
    retired = OldSecret(secret=subscriber.secret, expires_at=now + OLD_SECRET_LIFE)
    old = [each for each in (retired, *subscriber.old_secrets) if each.expires_at > now and each.secret != secret]
    if len(old) > MOST_OLD_SECRETS and not revoke_old:
        message = f"{MOST_OLD_SECRETS} earlier secrets still sign. Wait for one to expire, or rotate with revokeOld."
        raise RequestError(409, "too_many_secrets", message)
    return replace(subscriber, secret=secret, old_secrets=() if revoke_old else tuple(old))
