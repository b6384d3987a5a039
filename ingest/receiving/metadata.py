"""Which of a request's headers and query parameters are stored, and which are passed on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

import msgspec

from ingest.providers import Preset
from shared.actions.mask import MASKED, Mask
from shared.model.headers import ALERT_HEADER, is_credential, is_signature

Pairs = Iterable[tuple[str, str]]


def storable(text: str) -> str:
    """Header bytes that are not UTF-8 arrive as surrogates, which neither JSON nor PostgreSQL takes."""
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="replace")


@lru_cache(1024)
def _is_sensitive(name: str) -> bool:
    return is_credential(name) or is_signature(name)


class MetadataPolicy:
    __slots__ = ("_dropped", "_forwarded", "_masks", "_token")

    def __init__(self, token: str, preset: Preset, forward_headers: Iterable[str], masks: Sequence[Mask]) -> None:
        self._token, self._masks, self._dropped = token, masks, preset.credential_headers
        self._forwarded = (preset.forwarded_headers | {ALERT_HEADER, *map(str.lower, forward_headers)}) - self._dropped

    def describe(self, headers: Pairs, query: Pairs, event_type: str | None) -> tuple[str | None, str]:
        """As JSON: the headers to pass on, if any, and the context that expressions see."""
        kept = self._keep([(name.lower(), value) for name, value in headers])
        forwarded = {name: kept[name] for name in self._forwarded.intersection(kept)}
        context = {"headers": kept, "query": self._keep(query), "eventType": event_type}
        return msgspec.json.encode(forwarded).decode() if forwarded else None, msgspec.json.encode(context).decode()

    def _keep(self, pairs: Pairs) -> dict[str, str]:
        kept: dict[str, str] = {}
        for name, value in pairs:
            # Proxies repeat the path, and so the source token, in headers such as X-Original-URI.
            if name in self._dropped or self._token in value:
                continue
            if name in self._forwarded or not _is_sensitive(name.lower()):
                key = storable(name)
                text = MASKED if self._masks and any(mask.hides(key) for mask in self._masks) else storable(value)
                kept[key] = f"{kept[key]}, {text}" if key in kept else text
        return kept
