"""Provider presets: pure functions that verify a webhook, tell it from others and word the answer."""

from __future__ import annotations

from collections.abc import Callable

from ingest.providers.configurable import BasicAuth, HeaderToken, Hmac
from ingest.providers.github import GitHub
from ingest.providers.gitlab import GitLab
from ingest.providers.meta import Meta
from ingest.providers.preset import Incoming, Preset, Reply
from ingest.providers.shopify import Shopify
from ingest.providers.slack import Slack
from ingest.providers.standard import Standard
from ingest.providers.stripe import Stripe
from ingest.providers.twilio import Twilio
from ingest.providers.zoom import Zoom
from shared.model.source import Provider, Source

__all__ = ["Incoming", "Preset", "Reply", "preset_for"]

_PRESETS: dict[Provider, Callable[[Source], Preset]] = {
    "github": GitHub,
    "gitlab": GitLab,
    "stripe": Stripe,
    "shopify": Shopify,
    "slack": Slack,
    "twilio": Twilio,
    "zoom": Zoom,
    "meta": Meta,
    "standard": Standard,
    "hmac": Hmac,
    "basic": BasicAuth,
    "header": HeaderToken,
}


def preset_for(source: Source | None) -> Preset:
    """Prepares the source's keys, so keep the result for as long as the source is unchanged."""
    return Preset() if source is None else _PRESETS[source.provider](source)
