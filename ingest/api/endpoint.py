"""An endpoint is declared once, for its route, the check of its caller, and the OpenAPI document."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from ingest.access.caller import Caller, Permission
from ingest.api.results import Done, Result
from ingest.errors import RequestError
from ingest.services import Services
from shared.model.base import Model
from shared.model.filters import Page
from shared.store.database import Database, Session
from shared.store.security.audit import Actor

E = TypeVar("E", Database, Session)
ReadHandler = TypeVar("ReadHandler", bound=Callable[..., Awaitable[Result]])
AuditedHandler = TypeVar("AuditedHandler", bound=Callable[..., Awaitable[Done]])


@dataclass(frozen=True, slots=True)
class Call(Generic[E]):
    services: Services
    caller: Caller
    actor: Actor
    """The caller, as the audit log names it."""
    db: E
    """It sees only the caller's pipelines. What lies outside them does not exist for it."""
    id: str
    """The id in the URL's path."""
    text: str
    """The request's body as JSON text, for values that must be passed on exactly as they were written."""
    if_match: str | None
    idempotency_key: str | None
    """A hash of the header, which may hold any bytes."""
    is_still_wanted: Callable[[], Awaitable[bool]]
    """For a call that waits: returns whether its client is still there. Raises 401 if its key no longer holds."""

    def require_unchanged(self, etag: str) -> None:
        """Raises 412 unless If-Match allows the ETag. Weak ETags count, since a compressing proxy makes ours weak."""
        offered = [each.strip().removeprefix("W/").strip('"') for each in (self.if_match or "*").split(",")]
        if "*" not in offered and etag.strip('"') not in offered:
            raise RequestError(
                412, "changed_meanwhile", "This was changed after it was read. Read it again, and try again."
            )


Read = Call[Database]
Audited = Call[Session]
"""Its `db` is a transaction, which also writes the audit log."""


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    needs: Permission
    answer: type[Model] | str
    """A model, or the media type of an answer that is not JSON."""
    handler: Callable[..., Awaitable[Any]]
    is_audited: bool
    body: type[Model] | None = None
    query: type[Model] | None = None
    fields_need: Mapping[str, Permission] = field(default_factory=dict)
    """What a request needs besides, if it gives one of these fields."""
    prepare: Callable[..., Awaitable[Any]] | None = None
    """Slow work to do before the transaction. It is called as a read, and the handler takes its result for the body."""
    status: int = 200
    key: Literal["data", "pipeline"] = "data"
    reports_change: bool = False
    """Whether the result is `Saved`."""
    is_conditional: bool = False
    """Whether it honours If-Match."""
    outlasts_database: bool = False
    """Whether it still answers while the database is away."""
    is_for_subscriber: bool = False
    """Whether the secret of the subscriber in its path serves as a key."""
    answers_array: bool = False
    """Whether `data` is an array, without pagination."""

    @property
    def is_list(self) -> bool:
        return bool(self.query and issubclass(self.query, Page))


class Endpoints(list[Endpoint]):
    """A handler takes the call, and then the parsed body or query. Its docstring is the summary."""

    def read(
        self, path: str, needs: Permission, answer: type[Model] | str, **options: Any
    ) -> Callable[[ReadHandler], ReadHandler]:
        """For an endpoint that changes nothing, or only makes attempts, which have their own log.

        It is a GET, or a POST if it takes a body.
        """

        def register(handler: ReadHandler) -> ReadHandler:
            self.append(
                Endpoint("POST" if "body" in options else "GET", path, needs, answer, handler, False, **options)
            )
            return handler

        return register

    def audited(
        self, method: str, path: str, needs: Permission, answer: type[Model], **options: Any
    ) -> Callable[[AuditedHandler], AuditedHandler]:
        """For an endpoint that changes something, or reveals a secret."""

        def register(handler: AuditedHandler) -> AuditedHandler:
            self.append(Endpoint(method, path, needs, answer, handler, True, **options))
            return handler

        return register
