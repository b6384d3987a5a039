"""A subscriber: a URL, a queue or a client that gets a pipeline's webhooks."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, StringConstraints

from shared.enums import SubscriberStatus
from shared.expressions.checks import Expression
from shared.model.action import MAX_ACTIONS, Action
from shared.model.base import NO_CONTROL_CHARACTERS, FieldPath, HeaderName, Model, Name
from shared.model.credentials import OAuth2, SignAs, Tls
from shared.model.headers import OWN_HEADERS
from shared.model.health import SubscriberHealth
from shared.model.secrecy import HIDDEN, Secrecy, SecretHeaders, ShownFrom
from shared.model.setting import hints, setting
from shared.model.urls import MAX_URL_CHARS, SecretUrl, checked_url, display_url
from shared.signatures import signing_key

MAX_DELAY_S = 7 * 86_400
_LONGEST_AMQP_NAME_BYTES = 255


def _checked_secret(secret: str) -> str:
    # Subscribers' libraries decode the secret too, and some of them require the padding.
    is_padded = len(secret.removeprefix("whsec_")) % 4 == 0
    if secret != HIDDEN and not (secret.startswith("whsec_") and is_padded and 24 <= len(signing_key(secret)) <= 64):
        raise ValueError("must be whsec_ followed by 24 to 64 bytes in base64")
    return secret


def _not_own(name: str) -> str:
    if name.lower() in OWN_HEADERS - {"content-type"}:
        raise ValueError(f"{name} is set by Fanpost")
    return name


def _fits_amqp(name: str) -> str:
    if len(name.encode()) > _LONGEST_AMQP_NAME_BYTES:
        raise ValueError(f"must not be longer than {_LONGEST_AMQP_NAME_BYTES} bytes")
    return name


_CheckedUrl = Annotated[str, StringConstraints(max_length=MAX_URL_CHARS), AfterValidator(checked_url)]
Url = Annotated[_CheckedUrl, SecretUrl()]
OptionalUrl = Annotated[_CheckedUrl | None, SecretUrl()]
Method = Annotated[
    Literal["POST", "PUT", "PATCH"], BeforeValidator(lambda sent: sent.upper() if isinstance(sent, str) else sent)
]
EventType = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255, pattern=NO_CONTROL_CHARACTERS)
]
AmqpName = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=NO_CONTROL_CHARACTERS), AfterValidator(_fits_amqp)
]
Secret = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_checked_secret), Secrecy()]
SettableHeader = Annotated[HeaderName, AfterValidator(_not_own)]
HeaderValue = Annotated[str, StringConstraints(strip_whitespace=True, pattern=NO_CONTROL_CHARACTERS, max_length=8000)]


class Retry(Model):
    """A field that a subscriber leaves out comes from its pipeline, or else from the default."""

    max_attempts: int | None = setting("Max attempts", fallback=24, ge=1, le=1000)
    """A delivery fails after this many attempts."""
    initial_delay_seconds: float | None = setting("First delay (s)", fallback=1, ge=0, le=MAX_DELAY_S)
    """The wait after the first failure. It doubles with each further one."""
    max_delay_seconds: float | None = setting("Longest delay (s)", fallback=28_800, ge=0, le=MAX_DELAY_S)
    """The wait grows no further than this."""


_RETRY_FALLBACKS = hints(Retry, "x-fallback")


class RetrySchedule(NamedTuple):
    """The retry settings that apply to a subscriber, with a value for each."""

    max_attempts: int = _RETRY_FALLBACKS["max_attempts"]
    initial_delay_seconds: float = _RETRY_FALLBACKS["initial_delay_seconds"]
    max_delay_seconds: float = _RETRY_FALLBACKS["max_delay_seconds"]

    @classmethod
    def of(cls, *layers: Retry | None) -> RetrySchedule:
        """A later layer overrides an earlier one."""
        return cls(**{name: value for layer in layers if layer for name, value in layer if value is not None})

    def delay_s(self, failures: int) -> float:
        return min(self.initial_delay_seconds * 2.0 ** min(failures - 1, 60), self.max_delay_seconds)

    def length_s(self) -> float:
        return sum(self.delay_s(failures) for failures in range(1, self.max_attempts))


class SubscriberOptions(Model):
    name: Name | None = setting("Name", placeholder="Optional")
    """Unique in its pipeline. Alerts and lists show it."""
    timeout_seconds: float = setting("Timeout (s)", 15, gt=0, le=120)
    """The time that a whole attempt may take."""
    retry: Retry | None = setting("Retries", placeholder="As the pipeline")
    """Its retry schedule. What it leaves out comes from the pipeline's."""
    max_concurrency: int | None = setting("Max concurrency", placeholder="No limit", ge=1, le=1000)
    """The most requests at a time, across all notifiers."""
    rate_per_second: float | None = setting("Rate limit (per second)", placeholder="No limit", ge=0.0001, le=100_000)
    """The most requests a second, across all notifiers. It may be a fraction."""
    ordered: bool = setting("Deliver in order", False, opposite="unordered")
    """Whether a delivery waits until the one before it has ended."""
    order_key: FieldPath | None = setting("Order key", turns_on="ordered", metavar="FIELD")
    """A field of the body. Only webhooks with equal values wait for each other. It turns order on."""
    paused: bool = setting("Paused", False, is_state=True)
    """While it is paused, its deliveries wait and spend no attempts."""
    disabled: bool = setting("Disabled", False, is_state=True)
    """Setting it cancels the backlog, and later deliveries fail without a request. A 410 answer sets it too."""
    headers: Annotated[dict[SettableHeader, HeaderValue], SecretHeaders()] = setting("Headers", {}, max_length=50)
    """Sent with each request. The values are never read back."""
    when: Expression | None = setting("Only when", metavar="JMESPATH")
    """Send only the webhooks for which this JMESPath holds, such as body.total > `100`."""
    event_types: list[EventType] = setting("Event types", [], placeholder="All", metavar="TYPE", max_length=1000)
    """Send only these event types. A * stands for any text, as in invoice.*."""
    actions: list[Action] = setting("Actions", [], has_own_input=True, max_length=MAX_ACTIONS)
    """They run after the pipeline's, for this subscriber alone."""
    method: Method = setting("Method", "POST")
    """The method of each request."""
    auth: OAuth2 | None = setting("OAuth2")
    """How to get a bearer token for each request."""
    tls: Tls | None = setting("TLS")
    """A client certificate, or a private authority to trust."""
    sign_as: SignAs | None = setting("Also sign as")
    """Also sign each attempt as a provider does, so that a handler for that provider needs no change."""
    exchange: AmqpName | None = setting("Exchange", placeholder="The default exchange")
    """The exchange to publish to, for an amqp:// URL."""
    routing_key: AmqpName | None = setting("Routing key")
    """The routing key, for an amqp:// URL. Without an exchange, it is the queue's name."""
    pull: bool = setting("Pulls its deliveries", False)
    """Whether deliveries wait to be fetched. Such a subscriber has no URL."""
    expires_after_idle_seconds: float | None = setting(
        "Delete when idle for (s)", placeholder="Never", ge=1, le=MAX_DELAY_S
    )
    """For a subscriber that pulls: it is deleted, with its backlog, once nobody has pulled for this long."""

    @property
    def conditions(self) -> tuple[str | None, list[str]]:
        """The settings that decide which jobs it gets."""
        return self.when, self.event_types


class SubscriberSettings(SubscriberOptions):
    url: OptionalUrl = None
    """An http, https, amqp or amqps URL. It is required unless the subscriber pulls."""

    @property
    def destination(self) -> tuple[object, ...]:
        """The settings that decide whether it can be reached. What attempts have shown holds until they change."""
        return self.url, self.exchange, self.routing_key, self.auth, self.tls


class NewSubscriber(SubscriberSettings):
    id: str | None = None
    """In a pipeline's list: the subscriber that this entry stands for. Otherwise the name or the URL decides."""
    secret: Secret = HIDDEN
    """The signing secret: whsec_ and 24 to 64 bytes in base64. It is generated if it is left out."""


class SubscriberChange(SubscriberOptions):
    """Fields that are left out stay as they are."""

    url: OptionalUrl = None
    secret: Secret = HIDDEN


class Subscriber(SubscriberOptions):
    id: str
    pipeline_id: str
    url: Annotated[str | None, ShownFrom("admin", display_url)]
    """An admin reads it whole, with only its password hidden. Others read the display URL. Null if it pulls."""
    display_url: str
    """With query values and what looks like a token hidden. Sent back as `url`, it keeps what is stored.

    For a subscriber that pulls, it is `pull`, which is no URL.
    """
    etag: str
    """For `If-Match`."""
    secret: Annotated[str, Secrecy()]
    """Shown when the subscriber is created, and hidden afterwards."""
    status: SubscriberStatus
    """Whether it works."""
    cause: str | None
    """Why it is failing, down or disabled."""
    health: SubscriberHealth
    """Its `lastSuccessAt`, `lastFailureAt`, `lastError` and `failingSince`."""
    down_since: datetime | None
    settings_error: str | None
    """Why the stored settings cannot be read. Such a subscriber's deliveries fail, and it can only be deleted."""
    created_at: datetime


class SubscriberDetail(Subscriber):
    pipeline_name: str
    backlog: int
    """Its open deliveries, counted up to 100,000."""


class Rotation(Model):
    revoke_old: bool = False
    """End every earlier secret now, instead of letting each sign for its 24 hours."""


class SubscriberSecret(Model):
    secret: Annotated[str, Secrecy()]
    old_secret_expires_at: datetime | None
    """When the last of the earlier secrets stops signing."""
