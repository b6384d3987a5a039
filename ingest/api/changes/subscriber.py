"""Applies a request to one subscriber."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel, to_snake

from ingest.api.changes.hidden_values import restored, with_secrets_hidden
from ingest.api.changes.secret_rotation import with_secret
from ingest.api.checks.actions import check_actions
from ingest.api.checks.destination import check_destination, check_kind
from ingest.api.checks.tls import checked_tls
from ingest.api.lookup import require_readable
from ingest.api.requests import invalid_request
from ingest.errors import invalid_field
from shared.ids import new_id
from shared.model.secrecy import HIDDEN, secret_fields
from shared.model.setting import implied_settings
from shared.model.subscriber import NewSubscriber, SubscriberChange, SubscriberSettings
from shared.model.urls import basic_authorization, is_same_host
from shared.settings import Settings
from shared.signatures import new_secret
from shared.store.configuration.subscribers import StoredSubscriber

_SECOND_URL = re.compile(r"^[^?#]*[,;\s]https?://|\shttps?://", re.IGNORECASE)
_SAVED_FOR = "was saved for {}, so it must be given again or removed"
_OTHER_HOST = _SAVED_FOR.format("another host")


def changed_subscriber(
    old: StoredSubscriber | None,
    pipeline_id: str,
    change: NewSubscriber | SubscriberChange,
    server: Settings,
    url_field: str = "url",
    within: str = "",
) -> StoredSubscriber:
    if old:
        require_readable(old)
    stored = old.settings if old else None
    fields = {name: getattr(change, name) for name in change.model_fields_set - {"id", "secret"}}
    for switch in implied_settings(
        SubscriberSettings, {to_camel(name): value for name, value in fields.items() if value}
    ):
        fields.setdefault(to_snake(switch), True)
    if fields.get("url"):
        fields.setdefault("pull", False)
    sent_url = fields.pop("url", stored.url if stored and not fields.get("pull") else None)
    url = _changed_url(sent_url, stored.url if stored else None, url_field)
    kept = {name: getattr(stored, name) for name in stored.model_fields_set} if stored else {}
    # A setting that has to go is named before its secrets are asked for.
    check_kind(kept | fields | {"url": url}, url_field, within)
    try:
        settings = SubscriberSettings.model_validate(kept | _with_secrets(fields, stored, url, within) | {"url": url})
    except ValidationError as error:  # A restored secret can take a value past its limit.
        raise invalid_request(error, within.rstrip(".")) from None
    if "actions" in fields and not (stored and stored.actions == settings.actions):
        check_actions(settings.actions, within)
    check_destination(settings, stored, server, url_field, within)
    settings = checked_tls(settings, stored, within)
    _require_one_authorization(settings, within)
    if not old:
        return StoredSubscriber(
            new_id(), pipeline_id, settings, new_secret() if change.secret == HIDDEN else change.secret
        )
    new = replace(old, settings=settings)
    return new if change.secret in (HIDDEN, old.secret) else with_secret(new, change.secret, datetime.now(UTC))


def _require_one_authorization(settings: SubscriberSettings, within: str) -> None:
    if settings.auth and "authorization" in map(str.lower, settings.headers):
        raise invalid_field(f"{within}auth", "sets the Authorization header, which headers sets too; remove one")
    if settings.auth and basic_authorization(settings.url or ""):
        raise invalid_field(f"{within}auth", "sets the Authorization header, as the URL's credentials do; remove one")


def _with_secrets(
    fields: dict[str, Any], stored: SubscriberSettings | None, url: str | None, within: str
) -> dict[str, Any]:
    """Stored secrets must not follow a URL to another host, so such a request has to give or remove each of them."""
    if stored and url != stored.url and not is_same_host(stored.url, url):
        left_out = with_secrets_hidden(stored) | {"url": None}
        earlier = "a client that pulls" if not stored.url else "another host" if url else "the subscriber's URL"
        return restored(SubscriberSettings, left_out | fields, None, within, hint=_SAVED_FOR.format(earlier))
    auth = fields.get("auth")
    if auth and stored and stored.auth and not is_same_host(stored.auth.token_url, auth.token_url):
        # The token server is also shown the client certificate.
        tls = fields.get("tls", with_secrets_hidden(stored)["tls"])
        restored(SubscriberSettings, {"auth": auth, "tls": tls}, None, within, hint=_OTHER_HOST)
    return restored(SubscriberSettings, fields, stored, within)


def _changed_url(sent: str | None, stored: str | None, field: str) -> str | None:
    try:
        url: str | None = secret_fields(SubscriberSettings)["url"].restored(sent, stored)
    except ValueError as error:
        raise invalid_field(field, str(error)) from None
    if url and url != stored and _SECOND_URL.search(url):
        raise invalid_field(field, "holds more than one URL; give each by itself, or write a comma inside a URL as %2C")
    return url
