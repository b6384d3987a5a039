"""What a preset is given, what it answers, and what it does where a provider asks for nothing else."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

_EVENT_HEADERS = ("x-github-event", "x-gitlab-event", "x-shopify-topic", "shopify-topic")
# Not webhook-id, which Fanpost sets, nor svix-id, which a subscriber's library could take for it.
ID_HEADERS = (
    "x-github-delivery",
    "x-gitlab-event-uuid",
    "x-shopify-webhook-id",
    "x-shopify-event-id",
    "shopify-webhook-id",
)
# A Shopify body does not say which shop sent it. Shopify Events name their headers without the `x-`.
_SHOPIFY_HEADERS = (
    *(f"x-shopify-{name}" for name in ("shop-domain", "api-version", "triggered-at", "sub-topic", "name")),
    *(f"shopify-{name}" for name in ("shop-domain", "api-version", "triggered-at", "handle", "action")),
    *("shopify-event-id", "shopify-resource-id"),
)
_MAX_LABEL_CHARS = 255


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


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    content_type: str
    body: bytes
    headers: tuple[tuple[str, str], ...] = ()


class Preset:
    """Serves a pipeline without a source as it is. A provider overrides what differs."""

    credential_headers: frozenset[str] = frozenset({"x-gitlab-token"})
    """Carry a secret or signature, so they are neither stored nor passed on. GitLab's does even when unchecked."""
    forwarded_headers: frozenset[str] = frozenset(
        {*_EVENT_HEADERS, *ID_HEADERS, *_SHOPIFY_HEADERS, "i-twilio-idempotency-token"}
    )
    """Say what happened, where, or in which delivery, so subscribers get them."""

    id_fields: tuple[str, ...] = ()
    """Every header (in lower case) and dotted body path that the delivery id can come from."""
    event_fields: tuple[str, ...] = _EVENT_HEADERS
    """The same for the event type. A preset that lists a body path overrides `_identify`."""
    repeats_by_body: bool = False
    """Whether equal bodies are one webhook: the provider sends no id, but puts the event's time in the body."""
    success_status: int = 202

    def verify(self, incoming: Incoming) -> None:
        """Raises a 401 RequestError, and nothing else, for a POST or PUT that is not the provider's.

        Always follow it with `handshake`: a handshake that its provider does not sign passes here.
        """

    def handshake(self, incoming: Incoming) -> Reply | None:
        """The answer to a set-up request, which makes no job. GET and HEAD come here unverified."""
        return None

    def identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        """The delivery id and the event type, each printable and short, whatever the sender wrote."""
        delivery_id, event_type = self._identify(headers, body)
        if delivery_id and not _is_label(delivery_id):
            delivery_id = hashlib.sha256(delivery_id.encode(errors="surrogatepass")).hexdigest()
        return delivery_id or None, event_type if event_type and _is_label(event_type) else None

    def repeat_id(self, headers: Mapping[str, str], body: bytes) -> str | None:
        """Returns what a webhook shares with its repeats. It may be a hash of masked values, so it is never shown."""
        return hashlib.sha256(body).hexdigest() if self.repeats_by_body else self.identify(headers, body)[0]

    def success(self, job_id: str, incoming: Incoming | None = None) -> Reply | int:
        """The status for the usual JSON answer, or an answer to send in its place."""
        return self.success_status

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        return first_value(headers, self.id_fields), first_value(headers, self.event_fields)


def first_value(values: Mapping[str, str], names: tuple[str, ...]) -> str | None:
    for name in names:
        if value := values.get(name):
            return value
    return None


def acknowledgement(job_id: str, content_type: str, body: bytes) -> Reply:
    """A 200 whose body the provider dictates, which leaves only a header for the job id."""
    return Reply(200, content_type, body, (("Fanpost-Job-Id", job_id),))


def _is_label(text: str) -> bool:
    return len(text) <= _MAX_LABEL_CHARS and text.isprintable()
