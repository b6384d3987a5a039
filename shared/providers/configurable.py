"""Presets for senders that have none of their own: an HMAC, Basic authentication, or a secret in a header."""

from __future__ import annotations

from shared.basic_auth import basic_header
from shared.providers.preset import Incoming, Preset, PresetError, SourceSettings
from shared.providers.scheme import DEFAULT_ALGORITHM, DEFAULT_ENCODING, Scheme, SchemeChecker
from shared.providers.signature import Tokens, from_base64, malformed, mismatch, required
from shared.signatures import SIGNATURE_HEADERS, wire_bytes

_IDENTITY_SETTINGS = ("id_header", "event_header")


class _Configured(Preset):
    verifies_get = True

    def __init__(self, source: SourceSettings) -> None:
        self._header = source.header or "authorization"
        self.credential_headers = self.credential_headers | {self._header}
        if source.id_header:
            self.id_fields = (source.id_header,)
        if source.event_header:
            self.event_fields = (source.event_header,)
        named = self.forwarded_headers.union(self.id_fields, self.event_fields)
        self.forwarded_headers = named - SIGNATURE_HEADERS - self.credential_headers


class Hmac(_Configured):
    name = "hmac"
    title = "Custom HMAC"
    required_settings = ("header",)
    optional_settings = (
        "algorithm",
        "encoding",
        "prefix",
        "signed_text",
        "signature_key",
        "timestamp_key",
        "timestamp_header",
        "tolerance_seconds",
        *_IDENTITY_SETTINGS,
    )

    @classmethod
    def check_settings(cls, source: SourceSettings) -> None:
        scheme = _scheme_of(source)
        scheme.check()
        if source.tolerance_seconds and not scheme.is_timed:
            raise ValueError("toleranceSeconds needs timestampHeader or timestampKey")

    def __init__(self, source: SourceSettings) -> None:
        super().__init__(source)
        self._checker = SchemeChecker(_scheme_of(source), source, self.default_tolerance_s)
        self.verifies_get = self._checker.signs_url

    def verify(self, incoming: Incoming) -> None:
        self._checker.check(incoming)

    def sign(self, request: Incoming, secret: str) -> dict[str, str] | None:
        return self._checker.sign(request, secret)


def _scheme_of(source: SourceSettings) -> Scheme:
    assert source.header
    is_timed = source.timestamp_header or source.timestamp_key
    return Scheme(
        source.header,
        source.signed_text or ("{timestamp}.{body}" if is_timed else "{body}"),
        algorithm=source.algorithm or DEFAULT_ALGORITHM,
        encoding=source.encoding or DEFAULT_ENCODING,
        prefix=source.prefix or "",
        signature_key=source.signature_key,
        timestamp_key=source.timestamp_key,
        timestamp_header=source.timestamp_header,
        takes_fraction=True,
    )


class BasicAuth(_Configured):
    name = "basic"
    title = "Basic auth"
    required_settings = ("username",)
    optional_settings = _IDENTITY_SETTINGS

    def __init__(self, source: SourceSettings) -> None:
        super().__init__(source)
        self._username = source.username
        self._logins = Tokens(f"{source.username}:{password}" for password in source.secrets)

    def verify(self, incoming: Incoming) -> None:
        try:
            self._check_login(incoming)
        except PresetError as error:
            # Some senders, such as Amazon SNS, send their password only after this challenge.
            error.headers["WWW-Authenticate"] = 'Basic realm="Fanpost"'
            raise

    def sign(self, request: Incoming, secret: str) -> dict[str, str] | None:
        return {"authorization": basic_header(f"{self._username}:{secret}".encode())}

    def sends_secret(self, secret: str) -> bool:
        return True

    def _check_login(self, incoming: Incoming) -> None:
        scheme, _, encoded = required(incoming.headers, "Authorization").partition(" ")
        try:
            login = from_base64(encoded.strip())
        except ValueError:
            login = b""
        if scheme.lower() != "basic" or b":" not in login:
            raise malformed("Authorization", "Basic <username:password in base64>")
        if login not in self._logins:
            raise mismatch("Authorization", "Check the pipeline's username and secret.")


class HeaderToken(_Configured):
    name = "header"
    title = "Secret header"
    required_settings = ("header",)
    optional_settings = ("prefix", *_IDENTITY_SETTINGS)

    def __init__(self, source: SourceSettings) -> None:
        super().__init__(source)
        self._prefix = source.prefix or ""
        self._tokens = Tokens(source.secrets)

    def verify(self, incoming: Incoming) -> None:
        value = required(incoming.headers, self._header)
        if not value.startswith(self._prefix):
            raise malformed(self._header, f"{self._prefix}<secret>")
        if wire_bytes(value.removeprefix(self._prefix).lstrip(" ")) not in self._tokens:
            raise mismatch(self._header)

    def sign(self, request: Incoming, secret: str) -> dict[str, str] | None:
        return {self._header: self._prefix + secret}

    def sends_secret(self, secret: str) -> bool:
        return True
