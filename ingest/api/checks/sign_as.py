"""Refuses a `signAs` that no handler could accept."""

from __future__ import annotations

from collections.abc import Iterator

from ingest.errors import Problem
from shared.model.subscriber import SubscriberSettings
from shared.providers import SIGNABLE
from shared.providers.signer import ProviderSigner


def sign_as_problems(settings: SubscriberSettings, stored: SubscriberSettings | None) -> Iterator[Problem]:
    """What stays as it was is not judged again, so that it can still be paused."""
    sign_as = settings.sign_as
    if not sign_as or (stored and (stored.sign_as, stored.headers) == (sign_as, settings.headers)):
        return
    if sign_as.provider == "standard":
        yield "signAs.provider", "is how every delivery is signed; set the subscriber's secret in place of signAs"
        return
    if not (preset := SIGNABLE.get(sign_as.provider)):
        yield "signAs.provider", f"must be one that Fanpost can sign as: {', '.join(SIGNABLE)}"
        return
    try:
        preset.check_secret(sign_as.secret)
    except ValueError as error:
        yield "signAs.secret", str(error).removeprefix("secret ")
        return
    own_headers = ProviderSigner(preset, sign_as.secret).own_headers
    for name in settings.headers:
        if name.lower() in own_headers:
            yield f"headers.{name}", "is set by signAs for each attempt; remove it"
