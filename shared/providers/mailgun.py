"""Mailgun signs only a timestamp and a random token, and sends all three in the body.

Events are JSON. Routes send a form, which is multipart if the mail has attachments.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import product

import msgspec

from shared.providers.form_fields import MAX_FORM_FIELDS, short_form_fields
from shared.providers.json_fields import JSON_OBJECT, JsonFields
from shared.providers.preset import Incoming, Preset, PresetError, SourceSettings
from shared.providers.signature import (
    BodyField,
    Keys,
    Timestamp,
    malformed,
    malformed_request,
    mismatch,
    require_uncompressed,
    required,
)

_SIGNATURE, _TIMESTAMP, _TOKEN = BodyField("signature"), BodyField("timestamp"), BodyField("token")
_SECONDS_DIGITS = 10
_MAX_VALUES_OF_A_NAME = 5


class _Proof(msgspec.Struct, rename="kebab"):
    timestamp: str | int = ""
    token: str = ""
    signature: str = ""
    parent_signature: str | None = None


class _Webhook(msgspec.Struct, rename="kebab"):
    """An event, or a route's fields as JSON."""

    timestamp: str | int = ""
    token: str = ""
    signature: _Proof | str = ""


_WEBHOOK = JsonFields(_Webhook)


class Mailgun(Preset):
    name = "mailgun"
    title = "Mailgun"
    optional_settings = ("tolerance_seconds",)
    # Mailgun retries for 8 hours, and nothing promises that a retry is signed afresh.
    default_tolerance_s = 9 * 3600
    # The signature fits any body. With its token as the id, a signature that is used again makes no new job.
    id_paths = ("signature.token", "token")
    signs_only_id = True
    # In JSON, in a URL-encoded form, or after the headers of a multipart form's part.
    credential_pattern = re.compile(
        rb'(signature(?:"\s*:\s*"|=|"?\r?\n(?:[^\r\n]{1,200}\r?\n){0,3}\r?\n))([0-9a-f]{64})'
    )
    event_paths = ("event-data.event",)
    success_status = 200

    def __init__(self, source: SourceSettings) -> None:
        self._source = source
        self._keys = Keys(source.secrets)

    def verify(self, incoming: Incoming) -> None:
        require_uncompressed(incoming)
        if not (proof := self._proof_in(incoming.body)):
            raise malformed_request(f"A form may have {MAX_FORM_FIELDS} fields at most.")
        self._check(proof).check_age(incoming.now_s, self._source, self.default_tolerance_s)

    def _check(self, proof: _Proof) -> Timestamp:
        sent: dict[str, str] = {_SIGNATURE: proof.signature, _TIMESTAMP: str(proof.timestamp), _TOKEN: proof.token}
        for name in sent:
            required(sent, name)
        # Nothing separates the two signed fields. Digits moved from the token would read as milliseconds, and the
        # rest of it as a new id.
        if len(sent[_TIMESTAMP]) > _SECONDS_DIGITS:
            raise malformed(_TIMESTAMP, "a timestamp in Unix seconds")
        timestamp = Timestamp(_TIMESTAMP, sent[_TIMESTAMP])
        # A subaccount's event is signed with its own key and with its parent's.
        digests = self._keys.digests(_SIGNATURE, (proof.signature, proof.parent_signature or ""))
        if not self._keys.signer(digests, timestamp.as_sent, proof.token.encode()):
            raise mismatch(_SIGNATURE, "Check that the secret is the HTTP webhook signing key, and not an API key.")
        return timestamp

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        """The id is the very token that was verified, because any other would let a signature be used again."""
        proof = self._proof_in(body)
        return proof.token if proof else None, super()._identify(headers, body)[1]

    def _proof_in(self, body: bytes) -> _Proof | None:
        """Returns None for a form with too many fields."""
        if JSON_OBJECT.match(body):
            webhook = _WEBHOOK.read(body)
            if isinstance(webhook.signature, str):
                return _Proof(webhook.timestamp, webhook.token, webhook.signature)
            return webhook.signature
        names = (_TIMESTAMP, _TOKEN, _SIGNATURE)
        if (pairs := short_form_fields(body, names)) is None:
            return None
        # A mail's headers are fields of the form too, and may have the same names.
        values = ([value for sent, value in pairs if sent == name][:_MAX_VALUES_OF_A_NAME] or [""] for name in names)
        proofs = [_Proof(*each) for each in product(*values)]
        for proof in proofs:
            with suppress(PresetError):
                self._check(proof)
                return proof
        return proofs[0]
