"""PayPal's REST webhooks. One certificate signs for every merchant, and the webhook's id says for which."""

from __future__ import annotations

import re
import secrets
import zlib

from cryptography.hazmat.primitives.hashes import SHA256

from shared.providers.certificate import CertificatePreset, CertificateSignature
from shared.providers.preset import Incoming, PresetError
from shared.providers.signature import Timestamp, from_base64, malformed, required
from shared.signatures import wire_bytes

_HEADER = "PayPal-Transmission-Sig"
_ALGORITHM = "SHA256withRSA"
_CERTIFICATE_URL = re.compile(
    r"https://api(-m)?(\.sandbox)?\.paypal\.com/v1/notifications/certs/[\w-]{1,200}", re.ASCII
)
_WEBHOOK_ID = re.compile(r"[A-Za-z0-9]{1,50}|WEBHOOK_ID")  # PayPal's simulator signs with the text WEBHOOK_ID.


class PayPal(CertificatePreset):
    name = "paypal"
    title = "PayPal"
    # PayPal retries for three days, and its library checks no age, so a retry may bear the first timestamp.
    default_tolerance_s = 3 * 24 * 3600
    mismatch_message = (
        f"The {_HEADER} header does not match. Check the pipeline's webhook id, which differs between sandbox and live."
    )
    credential_headers = frozenset({_HEADER.lower()})
    id_paths = ("id",)
    event_paths = ("event_type",)
    success_status = 200

    @classmethod
    def check_secret(cls, secret: str) -> None:
        if not _WEBHOOK_ID.fullmatch(secret):
            raise ValueError(
                "secret must be the webhook's id, which is up to 50 letters and digits, "
                "and not an event's id or the app's client id or secret"
            )

    @classmethod
    def random_secret(cls) -> str:
        return secrets.token_hex(20)

    def read_signature(self, incoming: Incoming) -> CertificateSignature:
        headers = incoming.headers
        try:
            signature = from_base64(required(headers, _HEADER))
        except ValueError:
            raise malformed(_HEADER, "an RSA signature in base64") from None
        if required(headers, "PayPal-Auth-Algo") != _ALGORITHM:
            raise malformed("PayPal-Auth-Algo", _ALGORITHM)
        transmission_id = wire_bytes(required(headers, "PayPal-Transmission-Id"))
        timestamp = Timestamp.read(headers, "PayPal-Transmission-Time")
        if not _CERTIFICATE_URL.fullmatch(url := required(headers, "PayPal-Cert-Url")):
            raise PresetError(
                401, "certificate_invalid", "The PayPal-Cert-Url header does not name a certificate on PayPal's API."
            )
        checksum = zlib.crc32(incoming.body)
        texts = tuple(
            b"%b|%b|%b|%d" % (transmission_id, timestamp.as_sent, webhook_id.encode(), checksum)
            for webhook_id in self._source.secrets
        )
        return CertificateSignature(url, signature, SHA256(), texts, timestamp)
