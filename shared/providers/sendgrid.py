"""SendGrid's Event Webhook sends an array of events, signed with ECDSA. The secret is the public key."""

from __future__ import annotations

import base64
import hashlib
import re
from contextlib import suppress

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed, decode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_der_public_key

from shared.providers.preset import Incoming, Preset, SourceSettings
from shared.providers.signature import Timestamp, from_base64, is_valid, malformed, mismatch, required

_HEADER = "X-Twilio-Email-Event-Webhook-Signature"
_ECDSA = ec.ECDSA(Prehashed(SHA256()))
# A one-line form field drops the line breaks of PEM, and an environment file writes them as \n.
_AROUND_THE_BASE64 = re.compile(r"-----(BEGIN|END) PUBLIC KEY-----|\\[rn]|\s")


class SendGrid(Preset):
    name = "sendgrid"
    title = "SendGrid"
    optional_settings = ("tolerance_seconds",)
    # SendGrid retries for 24 hours, and its libraries check no age, so a retry may bear the first timestamp.
    # A replay within the tolerance has an equal body, and is a repeat.
    default_tolerance_s = 48 * 3600
    credential_headers = frozenset({_HEADER.lower()})
    # A batch mixes types of event. A type given only to uniform batches would make a filter on it lose events.
    event_fields = ()
    batch_type_path = "event"
    repeats_by_body = True

    def __init__(self, source: SourceSettings) -> None:
        self._source = source
        self._keys = [_read_key(secret) for secret in source.secrets]

    @classmethod
    def check_secret(cls, secret: str) -> None:
        _read_key(secret)

    @classmethod
    def random_secret(cls) -> str:
        key = ec.generate_private_key(ec.SECP256R1()).public_key()
        return base64.b64encode(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).decode()

    def verify(self, incoming: Incoming) -> None:
        try:
            signature = from_base64(required(incoming.headers, _HEADER))
            decode_dss_signature(signature)
        except ValueError:
            raise malformed(_HEADER, "an ECDSA signature in base64") from None
        timestamp = Timestamp.read(incoming.headers, "X-Twilio-Email-Event-Webhook-Timestamp")
        digest = hashlib.sha256(timestamp.as_sent)
        digest.update(incoming.body)
        if not any(is_valid(key.verify, signature, digest.digest(), _ECDSA) for key in self._keys):
            raise mismatch(_HEADER, "Check the pipeline's verification key.")
        timestamp.check_age(incoming.now_s, self._source, self.default_tolerance_s)


def _read_key(secret: str) -> ec.EllipticCurvePublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        key = load_der_public_key(from_base64(_AROUND_THE_BASE64.sub("", secret)))
        if isinstance(key, ec.EllipticCurvePublicKey):
            return key
    raise ValueError(
        "secret must be the Event Webhook's whole verification key, an ECDSA public key in base64 or PEM, "
        "and not an API key"
    )
