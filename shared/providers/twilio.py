"""Twilio signs the URL that it called, followed by the form's fields. For other bodies the URL holds their hash."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping

from shared.providers.form_fields import MAX_FORM_BYTES, MAX_FORM_FIELDS, form_fields, form_pairs
from shared.providers.preset import Incoming, Preset, Reply, SourceSettings, acknowledgement, first_value
from shared.providers.signature import Keys, malformed, mismatch, required
from shared.signatures import wire_bytes

_HEADER = "X-Twilio-Signature"
# Present when a shared key signed in place of the auth token.
_SETTINGS_HEADER = "X-Twilio-Webhooks-Signature-Settings"
_ALGORITHM = re.compile(r"(?:^|,)\s*algorithm\s*=\s*([^,\s]+)")
_URL = re.compile(r"(https?)://(\[[^\]]*\]|[^/?:]*)(:\d+)?(.*)", re.DOTALL)
_BODY_HASH = re.compile(r"[?&]bodySHA256=([^&]*)")
_EMPTY_TWIML = b'<?xml version="1.0" encoding="UTF-8"?><Response/>'


class Twilio(Preset):
    name = "twilio"
    title = "Twilio"
    answer_timeout_s = 15
    credential_headers = frozenset({"x-twilio-signature"})
    id_fields = ("i-twilio-idempotency-token",)
    event_fields = ("EventType", "MessageStatus", "SmsStatus", "CallStatus")
    verifies_get = True

    def __init__(self, source: SourceSettings) -> None:
        self._keys = {
            "HMAC_SHA1": Keys(source.secrets, algorithm="sha1", encoding="base64"),
            "HMAC_SHA256": Keys(source.secrets, algorithm="sha256", encoding="base64"),
        }

    def verify(self, incoming: Incoming) -> None:
        offer = required(incoming.headers, _HEADER)
        named = _ALGORITHM.search(incoming.headers.get(_SETTINGS_HEADER, ""))
        keys = self._keys.get(named[1].upper() if named else "HMAC_SHA1")
        if keys is None:
            raise malformed(_SETTINGS_HEADER, "the algorithm HMAC_SHA1 or HMAC_SHA256")
        digests = keys.digests(_HEADER, (offer,))
        body_hash = _BODY_HASH.search(incoming.url)
        fields = b"" if body_hash else _signed_fields(incoming.body)
        if not any(keys.signer(digests, wire_bytes(url), fields) for url in _spellings(incoming.url)):
            raise mismatch(_HEADER, "Check the secret, and that FANPOST_PUBLIC_URL is the address that Twilio calls.")
        if body_hash and body_hash[1] != hashlib.sha256(incoming.body).hexdigest():
            raise mismatch(_HEADER, "The body is not the one that bodySHA256 describes.")

    def sign(self, request: Incoming, secret: str) -> dict[str, str] | None:
        keys = Keys([secret], algorithm="sha1", encoding="base64")
        return {_HEADER.lower(): keys.sign(wire_bytes(request.url), _signed_fields(request.body))}

    def success(self, job_id: str, incoming: Incoming | None = None) -> Reply | int:
        # Twilio reads the answer as instructions for the call or message. These say to do nothing.
        return acknowledgement(job_id, "text/xml", _EMPTY_TWIML)

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        return first_value(headers, self.id_fields), first_value(form_fields(body), self.event_fields)


def _signed_fields(body: bytes) -> bytes:
    """Every body counts as a form whatever its label, so that none passes on a signature of the URL alone."""
    # Latin-1 keeps each byte, and UTF-8 bytes sort as their characters do.
    pairs = form_pairs(body, "latin-1")
    if pairs is None:
        raise mismatch(_HEADER, f"A form may have {MAX_FORM_FIELDS} fields and {MAX_FORM_BYTES} bytes at most.")
    return "".join(name + value for name, value in sorted(set(pairs))).encode("latin-1")


def _spellings(url: str) -> set[str]:
    """Whether the signed URL has a port depends on which of Twilio's products sent it."""
    if not (parts := _URL.fullmatch(url)):
        return {url}
    scheme, host, port, rest = parts.groups()
    port = port or (":443" if scheme == "https" else ":80")
    return {f"{scheme}://{host}{rest}", f"{scheme}://{host}{port}{rest}"}
