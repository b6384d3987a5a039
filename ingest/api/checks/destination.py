"""Refuses a subscriber whose settings do not fit its kind of destination, or could never reach it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic.alias_generators import to_camel

from ingest.api.checks.broker import broker_problems
from ingest.api.checks.sign_as import sign_as_problems
from ingest.errors import Problem, refuse_any
from shared.addresses import literal_address, why_blocked
from shared.model.subscriber import SubscriberSettings
from shared.model.urls import is_broker_url, request_url
from shared.settings import Settings

_HTTP, _BROKER, _PULL = "an HTTP subscriber", "an amqp:// URL", "a subscriber that pulls"
_KINDS_THAT_TAKE = {
    "method": (_HTTP,),
    "auth": (_HTTP,),
    "tls": (_HTTP, _BROKER),
    "exchange": (_BROKER,),
    "routing_key": (_BROKER,),
    "expires_after_idle_seconds": (_PULL,),
}


def check_kind(fields: Mapping[str, Any], url_field: str, within: str) -> None:
    """Takes the settings that are given or kept. `url_field` and `within` give their place in the request."""
    _refuse(_kind_problems(fields), url_field, within)


def check_destination(
    settings: SubscriberSettings, stored: SubscriberSettings | None, server: Settings, url_field: str, within: str
) -> None:
    _refuse(_address_problems(settings, stored, server), url_field, within)
    _refuse([*broker_problems(settings, stored, server), *sign_as_problems(settings, stored)], url_field, within)


def _refuse(problems: Iterable[Problem], url_field: str, within: str) -> None:
    refuse_any((url_field if field == "url" else within + field, message) for field, message in problems)


def _kind_problems(fields: Mapping[str, Any]) -> Iterator[Problem]:
    url, pulls = fields["url"], fields.get("pull", False)
    if pulls == bool(url):
        yield "url", "must be left out, since the subscriber pulls" if pulls else "is required"
        return
    kind = _PULL if pulls else _BROKER if is_broker_url(url) else _HTTP
    for name, kinds in _KINDS_THAT_TAKE.items():
        if kind not in kinds and fields.get(name, "") not in (SubscriberSettings.model_fields[name].default, ""):
            yield to_camel(name), f"has no effect on {kind}; remove it"


def _address_problems(
    settings: SubscriberSettings, stored: SubscriberSettings | None, server: Settings
) -> Iterator[Problem]:
    """A URL that stays as it was is not judged again, so that such a subscriber can still be paused."""
    earlier = _urls(stored) if stored else {}
    for field, url in _urls(settings).items():
        address = literal_address(request_url(url).raw_host or "") if url and url != earlier.get(field) else None
        if address is not None and (reason := why_blocked(address, server.allow_networks)):
            yield field, reason


def _urls(settings: SubscriberSettings) -> dict[str, str | None]:
    return {"url": settings.url, "auth.tokenUrl": settings.auth.token_url if settings.auth else None}
