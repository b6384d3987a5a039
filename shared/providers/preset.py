"""The base class of presets, with the types that it takes, returns and raises."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

from shared.providers.json_fields import JsonPaths
from shared.signatures import DEFAULT_TOLERANCE_S, new_secret

MAX_HANDSHAKE_BYTES = 4096
"""Set-up requests are far smaller, so a larger body need not be parsed to rule one out."""

_EVENT_HEADERS = ("x-github-event", "x-gitlab-event", "x-shopify-topic", "shopify-topic")
# These are passed on, so the list lacks webhook-id, which Fanpost sets, and svix-id, which libraries read as that.
ID_HEADERS = (
    "x-github-delivery",
    "x-gitlab-event-uuid",
    "x-shopify-webhook-id",
    "x-shopify-event-id",
    "shopify-webhook-id",
)
FALLBACK_ID_HEADERS = ("idempotency-key", *ID_HEADERS)
"""A job shows one of these as its delivery id if its preset finds none."""
# A Shopify body does not say which shop sent it. Shopify Events name their headers without the `x-`.
_SHOPIFY_HEADERS = (
    *(f"x-shopify-{name}" for name in ("shop-domain", "api-version", "triggered-at", "sub-topic", "name")),
    *(f"shopify-{name}" for name in ("shop-domain", "api-version", "triggered-at", "handle", "action")),
    *("shopify-event-id", "shopify-resource-id"),
)
_MAX_LABEL_CHARS = 255
_CHALLENGE = re.compile(r"[\w.~+/=-]{1,1000}", re.ASCII)


class SourceSettings(Protocol):
    """The fields of `shared.model.source.Source`. That model imports the presets, so they cannot import it."""

    @property
    def provider(self) -> str: ...
    @property
    def secrets(self) -> list[str]: ...
    @property
    def tolerance_seconds(self) -> int | None: ...
    @property
    def verify_token(self) -> str | None: ...
    @property
    def topics(self) -> list[str] | None: ...
    @property
    def header(self) -> str | None: ...
    @property
    def algorithm(self) -> str | None: ...
    @property
    def encoding(self) -> str | None: ...
    @property
    def prefix(self) -> str | None: ...
    @property
    def signed_text(self) -> str | None: ...
    @property
    def signature_key(self) -> str | None: ...
    @property
    def timestamp_key(self) -> str | None: ...
    @property
    def timestamp_header(self) -> str | None: ...
    @property
    def username(self) -> str | None: ...
    @property
    def id_header(self) -> str | None: ...
    @property
    def event_header(self) -> str | None: ...


class PresetError(Exception):
    """A request that a preset refuses. The message names the cause, and never quotes a secret or a body."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message
        self.headers: dict[str, str] = {}


def compression_of(headers: Mapping[str, str]) -> str:
    """Returns the Content-Encoding in lower case, or "" for no compression. Some clients put a charset there."""
    encoding = headers.get("content-encoding", "").strip().lower()
    return "" if encoding in {"identity", "utf-8", "utf8"} else encoding


@dataclass(slots=True)
class Incoming:
    method: str
    url: str
    """The public URL as the sender called it, raw query included."""
    headers: Mapping[str, str]
    """Case-insensitive. Bytes that are not UTF-8 appear as surrogates."""
    query: Mapping[str, str]
    body: bytes
    now_s: float

    @property
    def is_post_or_put(self) -> bool:
        """Any other request reaches `handshake` unverified."""
        return self.method in {"POST", "PUT"}

    @property
    def is_compressed(self) -> bool:
        """If so, `verify` may see other bytes than `handshake` and the job do, and must not trust what they say."""
        return bool(compression_of(self.headers))


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    content_type: str
    body: bytes
    headers: tuple[tuple[str, str], ...] = ()


class Preset:
    """The behaviour of a pipeline without a source. A provider's subclass overrides what differs."""

    name: ClassVar[str]
    """The value of `source.provider`."""
    title: ClassVar[str]
    """The provider's name as people write it."""
    required_settings: ClassVar[tuple[str, ...]] = ()
    """The fields of `Source`, beside the secret, that must be set."""
    optional_settings: ClassVar[tuple[str, ...]] = ()
    """The fields of `Source` that may be set. The API refuses all others."""
    takes_secret: ClassVar[bool] = True
    default_tolerance_s: ClassVar[int] = DEFAULT_TOLERANCE_S
    answer_timeout_s: ClassVar[float] = 10
    """How long the provider waits for an answer, and so how long a request is held while the database is away.

    A provider that hangs up sooner and may not retry keeps this default, since its webhook is still stored then.
    """

    credential_headers: frozenset[str] = frozenset({"x-gitlab-token"})
    """Headers with a secret or signature, which are neither stored nor passed on. GitLab's holds a plain secret."""
    forwarded_headers: frozenset[str] = frozenset(
        {*_EVENT_HEADERS, *ID_HEADERS, *_SHOPIFY_HEADERS, "i-twilio-idempotency-token"}
    )
    """Headers that subscribers get, because they name the event, the account or the delivery."""

    id_headers: ClassVar[tuple[str, ...]] = ()
    id_paths: ClassVar[tuple[str, ...]] = ()
    """Dotted paths in a JSON body. They must name the event or the delivery, never the subscription or an object."""
    event_headers: ClassVar[tuple[str, ...]] = ()
    event_paths: ClassVar[tuple[str, ...]] = ()
    _paths: ClassVar[JsonPaths | None] = None

    id_fields: tuple[str, ...] = ()
    """Every header (in lower case) and dotted body path that the delivery id can come from."""
    event_fields: tuple[str, ...] = _EVENT_HEADERS
    """The same for the event type. Both follow from the four lists above, if a preset sets any of those."""
    repeats_by_body: bool = False
    """Whether equal bodies are one webhook: the provider sends no id, but puts the event's time in the body."""
    signs_only_id: ClassVar[bool] = False
    """Whether the signature fits any body, so that only its delivery id keeps it from being used again."""
    batch_type_path: ClassVar[str | None] = None
    """If a body may mix types of event: the dotted path of each event's type."""
    secret_pattern: ClassVar[re.Pattern[bytes] | None] = None
    """Finds the source's secret in a body, to hide it wherever a job is shown. Subscribers get it, and may check it.

    The first group is the text before the value, and the second is the value.
    """
    credential_pattern: ClassVar[re.Pattern[bytes] | None] = None
    """The same for a value that lets its bearer act as the provider or the account. Only admins are shown it."""
    success_status: int = 202
    verifies_get: bool = False
    """Whether `verify` proves the sender or the query of a GET, which has no body to sign."""

    def __init_subclass__(cls) -> None:
        paths = (*cls.id_paths, *cls.event_paths)
        cls._paths = JsonPaths(paths) if paths else None
        if paths or cls.id_headers or cls.event_headers:
            cls.id_fields, cls.event_fields = cls.id_headers + cls.id_paths, cls.event_headers + cls.event_paths

    def __init__(self, source: SourceSettings | None) -> None:
        """Prepares the keys. A provider's subclass always gets a source."""
        self.verifies_get = self.verifies_get or source is None

    @classmethod
    def check_settings(cls, source: SourceSettings) -> None:
        """Raises ValueError for settings that cannot work together."""

    @classmethod
    def check_secret(cls, secret: str) -> None:
        """Raises ValueError for a secret that cannot be this provider's."""

    @classmethod
    def random_secret(cls) -> str:
        """Returns a secret that passes `check_secret` and that no sender has."""
        return new_secret()

    def verify(self, incoming: Incoming) -> None:
        """Raises a 401 PresetError, and nothing else, for a POST or PUT that is not the provider's.

        Always follow it with `handshake`: a handshake that its provider does not sign passes here.
        """

    def sign(self, request: Incoming, secret: str) -> dict[str, str] | None:
        """Returns the headers that make the request pass `verify`, in lower case, or None if no header can."""
        return None

    def sends_secret(self, secret: str) -> bool:
        """Whether `sign` puts the secret itself into a header."""
        return False

    def handshake(self, incoming: Incoming) -> Reply | None:
        """Returns the reply to a set-up request, which makes no job. GET and HEAD arrive here unverified."""
        return None

    def identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        """Returns the delivery id and the event type, each printable and short, whatever the sender wrote."""
        event_id, event_type = self._identify(headers, body)
        return as_labels(event_id, event_type)

    def repeat_id(self, headers: Mapping[str, str], body: bytes) -> str | None:
        """Returns what a webhook shares with its repeats. It may be a hash of masked values, so it is never shown."""
        return hashlib.sha256(body).hexdigest() if self.repeats_by_body else self.identify(headers, body)[0]

    def success(self, job_id: str, incoming: Incoming | None = None) -> Reply | int:
        """Returns the status for the usual JSON receipt, or a reply to send in its place."""
        return self.success_status

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        if not self._paths:
            return first_value(headers, self.id_fields), first_value(headers, self.event_fields)
        found = self._paths.read(body)
        return (
            first_value(headers, self.id_headers) or first_value(found, self.id_paths),
            first_value(headers, self.event_headers) or first_value(found, self.event_paths),
        )


def first_value(values: Mapping[str, str], names: tuple[str, ...]) -> str | None:
    for name in names:
        if value := values.get(name):
            return value
    return None


def acknowledgement(job_id: str, content_type: str, body: bytes, status: int = 200) -> Reply:
    """Returns an answer with the job id in a header, because the provider dictates the body."""
    return Reply(status, content_type, body, (("Fanpost-Job-Id", job_id),))


def echo(challenge: str) -> Reply:
    """Returns a handshake's challenge to its sender. A stranger may have written it, so it must be a plain token."""
    if not _CHALLENGE.fullmatch(challenge):
        raise PresetError(400, "handshake_malformed", "The challenge must be letters, digits and .~+/=-_ only.")
    return Reply(200, "text/plain", challenge.encode(), (("X-Content-Type-Options", "nosniff"),))


def as_labels(event_id: str | None, event_type: str | None) -> tuple[str | None, str | None]:
    """Returns both printable and short. An id that is neither becomes its hash, and such a type is dropped."""
    if event_id and (len(event_id) > _MAX_LABEL_CHARS or not event_id.isprintable()):
        event_id = hashlib.sha256(event_id.encode(errors="surrogatepass")).hexdigest()
    if event_type and (len(event_type) > _MAX_LABEL_CHARS or not event_type.isprintable()):
        event_type = None
    return event_id or None, event_type or None
