"""A pipeline: a source URL, actions and subscribers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints

from shared.bounds import MOST_RETENTION_DAYS
from shared.enums import RejectionKind
from shared.expressions.checks import Expression
from shared.model.action import MAX_ACTIONS, Action
from shared.model.base import HeaderName, Model, Name
from shared.model.headers import OWN_HEADERS, is_credential
from shared.model.health import PipelineHealth
from shared.model.respond import Respond
from shared.model.secrecy import HIDDEN, Secrecy, ShownFrom
from shared.model.setting import setting
from shared.model.source import Source
from shared.model.subscriber import NewSubscriber, Retry, Subscriber, Url
from shared.providers import PRESETS

MAX_SUBSCRIBERS = 20_000
SOURCE_TOKEN = re.compile(r"[A-Za-z0-9_-]{1,128}")
_SHORTEST_TOKEN_CHARS = 24


def _checked_token(token: str) -> str:
    if token != HIDDEN and not (SOURCE_TOKEN.fullmatch(token) and len(token) >= _SHORTEST_TOKEN_CHARS):
        raise ValueError("must be 24 to 128 random letters, digits, - or _, such as `openssl rand -hex 20` prints")
    return token


_SourceToken = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_checked_token)]


def _forwardable(name: str) -> str:
    if name.lower() in OWN_HEADERS:
        raise ValueError(f"{name} is set by Fanpost")
    if is_credential(name.lower()):
        raise ValueError(f"{name} may hold the sender's credentials, which are never passed on")
    return name


class PipelineSettings(Model):
    name: Name = setting("Name", ..., has_own_input=True)
    """The API lets two pipelines share a name, but apply tells pipelines apart by it."""
    actions: list[Action] = setting("Actions", [], has_own_input=True, max_length=MAX_ACTIONS)
    """They run in order, once for each job, before any subscriber gets it."""
    source: Source | None = setting("Source", has_own_input=True)
    """The provider that sends the webhooks. Without it, no signature is checked."""
    retry: Retry | None = setting("Retries")
    """The retry schedule of the subscribers that do not set their own."""
    forward_headers: list[Annotated[HeaderName, AfterValidator(_forwardable)]] = setting(
        "Headers to pass on", [], metavar="HEADER", max_length=50
    )
    """Names, or patterns such as X-Shopify-*. The provider's event type and delivery id are always passed on."""
    forward_query: bool = setting("Pass the query on", False)
    """Whether the sender's query is added to each subscriber's URL. Credentials in it are not."""
    accept_get: bool = setting("Accept GET", False)
    """Whether a GET with a query makes a job, whose body is that query as JSON."""
    event_type_from: Expression | None = setting("Event type from", placeholder="body.type", metavar="JMESPATH")
    """A JMESPath that gives a webhook's event type, for a sender without a preset."""
    id_from: Expression | None = setting("Delivery id from", placeholder="body.eventId", metavar="JMESPATH")
    """A JMESPath that gives a webhook's id. A webhook with the id of an earlier one is a repeat, and makes no job."""
    respond: Respond | None = setting("Answer")
    """The answer to an accepted webhook, in place of the usual receipt."""
    alerts: bool = setting("Takes Fanpost's alerts", False)
    """Whether Fanpost's own alerts enter this pipeline."""
    retention_days: float | None = setting(
        "Keep jobs (days)", placeholder="As the server", gt=0, le=MOST_RETENTION_DAYS
    )
    """A job is deleted this long after it ended. The default is the server's FANPOST_RETENTION_DAYS."""
    body_retention_days: float | None = setting(
        "Keep bodies (days)", placeholder="As long as the job", ge=0, le=MOST_RETENTION_DAYS
    )
    """A job's bodies are dropped this long after it ended. With 0, a failed or cancelled job keeps them."""

    @property
    def batch_type_path(self) -> str | None:
        """Where each event of a mixed batch has its type, unless `eventTypeFrom` replaces the provider's types."""
        return PRESETS[self.source.provider].batch_type_path if self.source and not self.event_type_from else None

    def without_secrets(self) -> Self:
        """Returns the settings to keep after deletion."""
        source = self.source and self.source.without_secrets()
        return self.model_copy(update={"source": source})


class NewPipeline(PipelineSettings):
    action_type: str | None = None
    """With `actionConfig`, a short form of `actions` for a single action."""
    action_config: dict[str, Any] | None = None
    """The config of the action that `actionType` names."""
    subscribers: list[NewSubscriber] = Field([], max_length=MAX_SUBSCRIBERS)
    """Those who get the pipeline's webhooks."""
    subscriber_urls: list[Url] = Field([], max_length=MAX_SUBSCRIBERS)
    """A short form of `subscribers`, for subscribers that need only a URL."""
    source_token: Annotated[_SourceToken | None, Secrecy()] = None
    """The end of the source URL: 24 to 128 letters, digits, - or _. If left out, it is generated once, and kept."""
    dry_run: bool = False
    """Check everything and respond as usual, but store nothing."""

    def short_form_action(self) -> Action | None:
        return Action(type=self.action_type, config=self.action_config or {}) if self.action_type else None


def short_form_subscribers(urls: Sequence[str]) -> dict[str, str]:
    """Returns the field that names each subscriber of `subscriberUrls`, by URL. A repeated URL is one subscriber."""
    fields: dict[str, str] = {}
    for index, url in enumerate(urls):
        fields.setdefault(url, f"subscriberUrls[{index}]")
    return fields


class PipelineChange(NewPipeline):
    """Fields that are left out stay as they are. A list of subscribers replaces the set."""

    name: Name = Field(default_factory=str)


class Pipeline(PipelineSettings):
    id: str
    etag: str
    """For `If-Match`. It changes with the pipeline, and with any of its subscribers."""
    settings_error: str | None
    """Why the stored settings cannot be read. Such a pipeline accepts nothing, and can only be deleted."""
    status: Literal["active", "failing"]
    """It is failing if its actions fail, if it refuses a run of signatures, or if a subscriber is failing or down."""
    health: PipelineHealth
    """Whether its actions or signatures are failing, and how many subscribers are in trouble."""
    source_token: Annotated[str | None, ShownFrom("admin")]
    """The end of the source URL. It is null unless the key is an admin's."""
    source_url: Annotated[str | None, ShownFrom("admin")]
    """The URL to give to the sender. It is null unless the key is an admin's."""
    action_type: str | None
    """Set if there is exactly one action."""
    action_config: dict[str, Any] | None
    subscriber_count: int
    """The number of its subscribers."""
    subscribers: list[Subscriber] | None = Field(None, exclude_if=lambda value: value is None)
    """The list of pipelines leaves this out if there are over 100."""
    created_at: datetime
    updated_at: datetime


class Rejection(Model):
    """A request to the source URL that made no job. Its body is not kept."""

    kind: RejectionKind = "refusal"
    rejected_at: datetime
    status: int
    code: str
    message: str
    content_type: str | None
    user_agent: str | None
    remote_address: str | None
