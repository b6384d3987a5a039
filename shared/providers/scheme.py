"""How a sender makes and sends its HMAC, as a value, and the check and the signing that follow from it."""

from __future__ import annotations

import hmac
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from shared.providers.preset import Incoming, SourceSettings
from shared.providers.signature import Keys, Timestamp, malformed, mismatch, required
from shared.providers.signed_text import SignedText

DEFAULT_ALGORITHM = "sha256"
DEFAULT_ENCODING = "hex"
_ITEM_SEPARATOR = re.compile(r"[,;]")
_SECRET_HINT = "Check the pipeline's secret."
_URL_HINT = "Check the pipeline's secret, and that FANPOST_PUBLIC_URL is the address that the sender calls."


@dataclass(frozen=True, slots=True)
class Scheme:
    """The fields are those of an `hmac` source, and a few that no setting gives."""

    header: str
    signed_text: str = "{body}"
    algorithm: str = DEFAULT_ALGORITHM
    encoding: str = DEFAULT_ENCODING
    prefix: str = ""
    signature_key: str | None = None
    timestamp_key: str | None = None
    timestamp_header: str | None = None
    other_header: str | None = None
    """Another name of the header, in some of the provider's products."""
    takes_fraction: bool = False
    """Whether Unix seconds may have a fraction. Presets take none, since it could be cut from the body after a dot."""
    key: Callable[[str], bytes] = str.encode
    """Returns the HMAC key for a secret as the provider shows it."""
    separator: str = ","
    """What the provider writes between the header's items. A check takes a comma or a semicolon."""
    time_format: str | None = None
    """How the provider writes the time, for `strftime`, if not in Unix seconds."""

    @property
    def is_timed(self) -> bool:
        return bool(self.timestamp_header or self.timestamp_key)

    def keys(self, secrets: list[str]) -> Keys:
        # A dry run has only `***` for a secret, which is no key. It checks no signature.
        usable = [self.key(secret) for secret in secrets if self.takes(secret)]
        prefix = f"{self.signature_key}={self.prefix}" if self.signature_key else self.prefix
        return Keys(usable, algorithm=self.algorithm, encoding=self.encoding, prefix=prefix)

    def takes(self, secret: str) -> bool:
        try:
            return bool(self.key(secret))
        except ValueError:
            return False

    def check(self) -> None:
        """Raises ValueError if no request could pass, or if a part that is relied on would go unsigned."""
        signed = SignedText(self.signed_text).placeholders
        signs_timestamp = "timestamp" in signed or f"header.{self.timestamp_header}".lower() in signed
        faults = {
            "set timestampKey or timestampHeader, not both": self.timestamp_key and self.timestamp_header,
            "timestampKey needs signatureKey": self.timestamp_key and not self.signature_key,
            "timestampKey and signatureKey must differ": self.timestamp_key
            and self.timestamp_key == self.signature_key,
            "signedText needs {body}, or anyone could change the body": not {"body", "url"}.intersection(signed),
            "signedText may have {body} only once": signed.count("body") > 1,
            "signedText has {timestamp}, so set timestampHeader or timestampKey": (
                "timestamp" in signed and not self.is_timed
            ),
            "signedText needs {timestamp}, or anyone could change the timestamp": self.is_timed and not signs_timestamp,
            "signedText cannot have the header that carries the signature": f"header.{self.header}".lower() in signed,
        }
        for reason, is_present in faults.items():
            if is_present:
                raise ValueError(reason)


class SchemeChecker:
    """Checks requests against a scheme, with a source's secrets."""

    def __init__(self, scheme: Scheme, source: SourceSettings, default_tolerance_s: int) -> None:
        self._scheme, self._source, self._default_tolerance_s = scheme, source, default_tolerance_s
        self.keys = scheme.keys(source.secrets)
        text = SignedText(scheme.signed_text)
        self._parts = text.parts
        self._signs_body, self.signs_url = "body" in text.placeholders, "url" in text.placeholders
        self._hint = _URL_HINT if self.signs_url else _SECRET_HINT

    def check(self, incoming: Incoming) -> hmac.HMAC:
        """Returns the key that signed the request, to be copied before use. Raises a 401 PresetError."""
        scheme, headers = self._scheme, incoming.headers
        header = scheme.other_header if scheme.other_header and scheme.other_header in headers else scheme.header
        value = required(headers, header)
        offers = [item.strip() for item in _ITEM_SEPARATOR.split(value)] if scheme.signature_key else [value]
        timestamp = None
        if scheme.timestamp_header:
            timestamp = Timestamp(
                scheme.timestamp_header, required(headers, scheme.timestamp_header), scheme.takes_fraction
            )
        elif scheme.timestamp_key:
            timestamp = Timestamp(header, _keyed_timestamp(header, offers, scheme.timestamp_key), scheme.takes_fraction)
        signed_at = timestamp.as_sent if timestamp else b""
        parts = [part(incoming, signed_at) for part in self._parts]
        key = self.keys.signer(self.keys.digests(header, offers), *parts)
        if key is None:
            raise mismatch(header, self._hint)
        if not self._signs_body and incoming.body:
            raise mismatch(header, "The request has a body, and signedText has no {body}.")
        if timestamp:
            timestamp.check_age(incoming.now_s, self._source, self._default_tolerance_s)
        return key

    def sign(self, request: Incoming, secret: str) -> dict[str, str]:
        return SchemeSigner(self._scheme, secret).headers(request)


class SchemeSigner:
    """Signs requests as the scheme's provider does."""

    def __init__(self, scheme: Scheme, secret: str) -> None:
        self._scheme, self._keys, self._parts = scheme, scheme.keys([secret]), SignedText(scheme.signed_text).parts

    def headers(self, request: Incoming) -> dict[str, str]:
        """Returns the headers of the signature and its time, in lower case. The time is the request's `now_s`."""
        scheme, timestamp = self._scheme, str(int(request.now_s))
        if scheme.time_format:
            timestamp = datetime.fromtimestamp(request.now_s, UTC).strftime(scheme.time_format)
        value = self._keys.sign(*(part(request, timestamp.encode()) for part in self._parts))
        if scheme.timestamp_key:
            value = f"{scheme.timestamp_key}={timestamp}{scheme.separator}{value}"
        timed = {scheme.timestamp_header.lower(): timestamp} if scheme.timestamp_header else {}
        return {scheme.header.lower(): value, **timed}


def _keyed_timestamp(header: str, items: list[str], key: str) -> str:
    for item in items:
        if item.startswith(f"{key}="):
            return item.partition("=")[2]
    raise malformed(header, f"{key}=<timestamp>")
