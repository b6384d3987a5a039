"""Telegram signs nothing. It sends the secret token of `setWebhook` in a header."""

from __future__ import annotations

import re
from collections.abc import Mapping

import msgspec

from shared.providers.json_fields import JsonFields
from shared.providers.preset import Incoming, Preset, Reply, SourceSettings, acknowledgement
from shared.providers.signature import Tokens, mismatch, required
from shared.signatures import wire_bytes

_HEADER = "X-Telegram-Bot-Api-Secret-Token"
_FIRST_OTHER_KEY = re.compile(rb'[^{]{0,100}\{\s*(?:"update_id"[^,{]{1,100},\s*)?"(?!update_id")(\w{1,100})"')


class _Update(msgspec.Struct):
    update_id: int | None = None


_UPDATE = JsonFields(_Update)


class Telegram(Preset):
    name = "telegram"
    title = "Telegram"
    credential_headers = frozenset({_HEADER.lower()})
    # The event type is a field's name, which no mask hides.
    event_fields = ()
    # The body holds `update_id`. That counts for each bot, so it alone could be another bot's too.
    repeats_by_body = True

    def __init__(self, source: SourceSettings) -> None:
        self._tokens = Tokens(source.secrets)

    @classmethod
    def check_secret(cls, secret: str) -> None:
        if ":" in secret:
            raise ValueError("secret looks like the bot's token; use the secret_token that you give to setWebhook")

    def verify(self, incoming: Incoming) -> None:
        if wire_bytes(required(incoming.headers, _HEADER)) not in self._tokens:
            raise mismatch(_HEADER)

    def sign(self, request: Incoming, secret: str) -> dict[str, str] | None:
        return {_HEADER.lower(): secret}

    def sends_secret(self, secret: str) -> bool:
        return True

    def success(self, job_id: str, incoming: Incoming | None = None) -> Reply | int:
        # Telegram reads a body in the answer as a call to its API.
        return acknowledgement(job_id, "text/plain", b"")

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        """An update has its id and one more field, whose name is the kind of update."""
        kind = _FIRST_OTHER_KEY.match(body)
        return None, kind[1].decode() if kind and _UPDATE.read(body).update_id is not None else None
