"""The steps that signature schemes share. Each fails with a 401 that names the header and quotes none of it."""

from __future__ import annotations

import base64
import binascii
import hashlib
import hmac
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from cryptography.exceptions import InvalidSignature

from shared.providers.preset import Incoming, PresetError, SourceSettings
from shared.signatures import DEFAULT_TOLERANCE_S

_UNIX_TIME = re.compile(r"(\d{1,20})(\.\d{1,12})?", re.ASCII)
# As seconds this is in the year 5138, and as milliseconds in 1973, so a timestamp's size tells its unit.
_FIRST_IN_MILLISECONDS = 10**11
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,12})?(Z|[+-]\d\d:?\d\d)", re.ASCII | re.IGNORECASE)


class BodyField(str):
    """The name of a body's field. Given in place of a header's name, it makes a refusal speak of a field."""

    __slots__ = ()


def _named(header: str) -> str:
    return f"The body's field {header}" if isinstance(header, BodyField) else f"The {header} header"


def malformed_request(message: str) -> PresetError:
    return PresetError(401, "signature_malformed", message)


def malformed(header: str, expected: str) -> PresetError:
    return malformed_request(f"{_named(header)} must hold {expected}.")


def mismatch(header: str, hint: str = "Check the pipeline's secret.") -> PresetError:
    return PresetError(401, "signature_mismatch", f"{_named(header)} does not match. {hint}")


def required(headers: Mapping[str, str], header: str) -> str:
    if value := headers.get(header, "").strip(" \t"):
        return value
    raise PresetError(401, "signature_missing", f"{_named(header)} is missing. Is the secret set at the sender?")


def require_uncompressed(incoming: Incoming) -> None:
    """For a signature inside the body. A compressed body can show one in its own header, and inflate to anything."""
    if incoming.is_compressed:
        raise malformed("Content-Encoding", "identity, because the signature is inside the body")


def is_valid(verify: Callable[..., None], *arguments: object) -> bool:
    """Calls the `verify` method of a public key."""
    try:
        verify(*arguments)
    except InvalidSignature:
        return False
    return True


def from_base64(text: str) -> bytes:
    """Takes either alphabet, padded or not. Raises ValueError."""
    bare = text.rstrip("=").replace("-", "+").replace("_", "/")
    return base64.b64decode(bare + "=" * (-len(bare) % 4), validate=True)


_DECODERS: dict[str, Callable[[str], bytes]] = {"hex": binascii.a2b_hex, "base64": from_base64}
_ENCODERS: dict[str, Callable[[bytes], bytes]] = {"hex": binascii.b2a_hex, "base64": base64.b64encode}


class Tokens:
    """Secrets that are sent as they are. Their hashes are compared, so that timing hides their length too."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._hashes = [hashlib.sha256(secret.encode()).digest() for secret in secrets]

    def __contains__(self, offered: bytes) -> bool:
        digest = hashlib.sha256(offered).digest()
        return any(hmac.compare_digest(digest, known) for known in self._hashes)


class Keys:
    """HMAC keys, any of which may have signed, and the format of a signature."""

    def __init__(
        self, keys: Iterable[str | bytes], *, algorithm: str = "sha256", encoding: str = "hex", prefix: str = ""
    ) -> None:
        self._macs = [hmac.new(key.encode() if isinstance(key, str) else key, digestmod=algorithm) for key in keys]
        self._digest_size = hashlib.new(algorithm).digest_size
        self._decode, self._encode = _DECODERS[encoding], _ENCODERS[encoding]
        self._prefix = prefix
        self._format = f"{prefix}<HMAC-{algorithm.upper()} in {encoding}>"

    def digests(self, header: str, offers: Iterable[str]) -> list[bytes]:
        """Decodes the offered signatures. Those of other schemes are skipped, but one must be of ours."""
        found = []
        for offer in offers:
            if offer.startswith(self._prefix):
                try:
                    digest = self._decode(offer.removeprefix(self._prefix))
                except ValueError:
                    continue
                if len(digest) == self._digest_size:
                    found.append(digest)
        if not found:
            raise malformed(header, self._format)
        return found

    def signer(self, digests: list[bytes], *parts: bytes) -> hmac.HMAC | None:
        """Returns the key that signed the parts."""
        for key in self._macs:
            expected = _digest(key, parts)
            for digest in digests:
                if hmac.compare_digest(expected, digest):
                    return key
        return None

    def check(self, header: str, offers: Iterable[str], *parts: bytes) -> hmac.HMAC:
        """Returns the key that signed the parts, to be copied before use."""
        key = self.signer(self.digests(header, offers), *parts)
        if key is None:
            raise mismatch(header)
        return key

    def sign(self, *parts: bytes) -> str:
        """Returns the first key's signature, as it is sent."""
        return self._prefix + self._encode(_digest(self._macs[0], parts)).decode()


def _digest(key: hmac.HMAC, parts: Iterable[bytes]) -> bytes:
    """The parts are hashed one by one, so that a large body is not copied."""
    mac = key.copy()
    for part in parts:
        mac.update(part)
    return mac.digest()


class Timestamp:
    """A time of signing. Check its age after the signature, so that only the real sender gets the error "stale"."""

    def __init__(self, header: str, text: str, takes_fraction: bool = False) -> None:
        try:
            self._at_s = _unix_seconds(text, takes_fraction)
        except ValueError:
            raise malformed(header, "a timestamp in Unix seconds or milliseconds, or in RFC 3339") from None
        self._header = header
        self.as_sent = text.encode()

    @classmethod
    def read(cls, headers: Mapping[str, str], header: str) -> Timestamp:
        return cls(header, required(headers, header))

    def check_age(self, now_s: float, source: SourceSettings, default_tolerance_s: int = DEFAULT_TOLERANCE_S) -> None:
        tolerance_s = source.tolerance_seconds or default_tolerance_s
        age_s = int(now_s) - self._at_s
        if abs(age_s) > tolerance_s:
            raise PresetError(
                401,
                "signature_stale",
                f"The timestamp in {self._header} is {abs(age_s)} s in the {'past' if age_s > 0 else 'future'}, "
                f"and toleranceSeconds is {tolerance_s}. Check both clocks.",
            )


def _unix_seconds(text: str, takes_fraction: bool) -> int:
    if (unix := _UNIX_TIME.fullmatch(text)) and (takes_fraction or not unix[2]):
        number = int(unix[1])
        return number if number < _FIRST_IN_MILLISECONDS else number // 1000
    if not _RFC_3339.fullmatch(text):
        raise ValueError("not a timestamp")
    return int(datetime.fromisoformat(text.upper()).timestamp())
