"""Presets for senders that have none of their own: an HMAC, Basic authentication, or a secret in a header."""

from __future__ import annotations

from ingest.errors import RequestError
from ingest.providers.preset import Incoming, Preset
from ingest.providers.signature import Keys, Timestamp, Tokens, from_base64, malformed, mismatch, required
from shared.model.source import Source
from shared.signatures import wire_bytes

_SET_BY_FANPOST = frozenset({"webhook-id", "webhook-timestamp", "webhook-signature"})


class _Configured(Preset):
    def __init__(self, source: Source) -> None:
        self._source = source
        self._header = source.header or "authorization"
        self.credential_headers = self.credential_headers | {self._header}
        if source.id_header:
            self.id_fields = (source.id_header,)
        if source.event_header:
            self.event_fields = (source.event_header,)
        named = self.forwarded_headers.union(self.id_fields, self.event_fields)
        self.forwarded_headers = named - _SET_BY_FANPOST - self.credential_headers


class Hmac(_Configured):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._keys = Keys(
            source.secrets,
            algorithm=source.algorithm or "sha256",
            encoding=source.encoding or "hex",
            prefix=source.prefix or "",
        )

    def verify(self, incoming: Incoming) -> None:
        offers = (required(incoming.headers, self._header),)
        if self._source.timestamp_header is None:
            self._keys.check(self._header, offers, incoming.body)
            return
        timestamp = Timestamp.read(incoming.headers, self._source.timestamp_header)
        self._keys.check(self._header, offers, timestamp.digits + b".", incoming.body)
        timestamp.check_age(incoming.now_s, self._source)


class BasicAuth(_Configured):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._logins = Tokens(f"{source.username}:{password}" for password in source.secrets)

    def verify(self, incoming: Incoming) -> None:
        try:
            self._check_login(incoming)
        except RequestError as error:
            # Some senders, such as Amazon SNS, send their password only after this challenge.
            error.headers["WWW-Authenticate"] = 'Basic realm="Fanpost"'
            raise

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
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._prefix = source.prefix or ""
        self._tokens = Tokens(source.secrets)

    def verify(self, incoming: Incoming) -> None:
        value = required(incoming.headers, self._header)
        if not value.startswith(self._prefix):
            raise malformed(self._header, f"{self._prefix}<secret>")
        if wire_bytes(value.removeprefix(self._prefix).lstrip(" ")) not in self._tokens:
            raise mismatch(self._header)
