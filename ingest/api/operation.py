"""An operation is declared once, and that gives both its route and its entry in the OpenAPI document."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal, NamedTuple

import msgspec
from aiohttp import web

from ingest.api.requests import parse_body, parse_query
from ingest.errors import RequestError, not_found
from ingest.services import Services
from shared.body.reading import JSON, Body
from shared.ids import is_id
from shared.model.base import Model
from shared.model.filters import Page
from shared.signatures import wire_bytes
from shared.store.database import DatabaseUnavailable

BYTES = "application/octet-stream"
_TRIES_ON_DEADLOCK = 3


class Call(NamedTuple):
    services: Services
    id: str
    """The id in the URL's path."""
    text: str
    """The request's body as JSON text, for values that must be passed on exactly as they were written."""
    if_match: str | None
    idempotency_key: str | None
    """A hash of the header, which may hold any bytes."""

    def require_unchanged(self, etag: str) -> None:
        """Raises 412 unless If-Match allows the ETag. Weak ETags count, since a compressing proxy makes ours weak."""
        offered = [each.strip().removeprefix("W/").strip('"') for each in (self.if_match or "*").split(",")]
        if "*" not in offered and etag.strip('"') not in offered:
            raise RequestError(
                412, "changed_meanwhile", "This was changed after it was read. Read it again, and try again."
            )


class Pagination(Model):
    limit: int
    offset: int
    total: int | None
    """For jobs, null beyond 10,000, and until a search has come to its end."""
    has_more: bool
    next_cursor: str | None = None


class Listing(NamedTuple):
    items: Sequence[Model]
    pagination: Pagination

    @classmethod
    def of(cls, items: Sequence[Model], page: Page, total: int) -> Listing:
        more = page.offset + page.limit < total
        return cls(items, Pagination(limit=page.limit, offset=page.offset, total=total, has_more=more))

    @classmethod
    def cut_from(cls, everything: Sequence[Model], page: Page) -> Listing:
        return cls.of(everything[page.offset : page.offset + page.limit], page, len(everything))


class WithRawJson(NamedTuple):
    """A model, and JSON text for some of its fields. The text goes into the response unchanged."""

    model: Model
    fields: dict[str, str]


class Saved(NamedTuple):
    model: Model
    changed: bool


class Deleted(Model):
    id: str


class Download(NamedTuple):
    """Bytes that a sender wrote. They are not given their own content type, since a browser might run them."""

    data: bytes
    filename: str

    def response(self) -> web.Response:
        headers = {
            "Cache-Control": "no-store",
            "Content-Disposition": f'attachment; filename="{self.filename}"',
            "Content-Security-Policy": "default-src 'none'; sandbox",
            "X-Content-Type-Options": "nosniff",
        }
        return web.Response(body=self.data, content_type=BYTES, headers=headers)


Result = Model | Listing | WithRawJson | Saved | Download
Handler = Callable[..., Awaitable[Result]]


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    answer: type[Model] | None
    """None for a download."""
    body: type[Model] | None = None
    query: type[Model] | None = None
    status: int = 200
    key: Literal["data", "pipeline"] = "data"
    reports_change: bool = False
    """Whether the handler returns `Saved`."""

    @property
    def is_conditional(self) -> bool:
        """Whether the operation honours If-Match."""
        return self.method in ("PATCH", "DELETE") and not self.path.startswith("/operations")

    @property
    def is_list(self) -> bool:
        return bool(self.query and issubclass(self.query, Page))

    def route(self, services: Services) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            id_ = request.match_info.get("id", "").lower()
            if "{id}" in self.path and not is_id(id_):
                raise not_found(self.path.split("/")[1].removesuffix("s"))
            text, given = "", []
            if self.body:
                with services.bodies.upload(request) as upload:
                    data = await upload.inflate(await upload.receive())
                    text = (await services.bodies.read(Body(data, JSON))).text
                given.append(parse_body(self.body, text))
            if self.query:
                given.append(parse_query(self.query, request.query))
            key = (sent := request.headers.get("idempotency-key")) and sha256(wire_bytes(sent)).hexdigest()
            result = await self._run(Call(services, id_, text, request.headers.get("if-match"), key or None), given)
            if isinstance(result, Download):
                return result.response()
            # A response may be megabytes long, and this event loop also receives the webhooks.
            body = msgspec.json.encode({"success": True, **await asyncio.to_thread(_response_fields, self.key, result)})
            headers = {"Cache-Control": "no-store"}
            if etag := getattr(result.model if isinstance(result, Saved) else result, "etag", None):
                headers["ETag"] = etag
            return web.Response(body=body, status=self.status, content_type=JSON, headers=headers)

        return web.route(self.method, self.path, handle)

    async def _run(self, call: Call, given: list[Model]) -> Result:
        for _ in range(_TRIES_ON_DEADLOCK - 1):
            try:
                return await self.handler(call, *given)
            except DatabaseUnavailable as error:
                if not error.is_deadlock:
                    raise
        return await self.handler(call, *given)


def _response_fields(key: str, result: Model | Listing | WithRawJson | Saved) -> dict[str, object]:
    if isinstance(result, Listing):
        return {key: [_as_json(item) for item in result.items], "pagination": _as_json(result.pagination)}
    if isinstance(result, Saved):
        return {key: _as_json(result.model), "changed": result.changed}
    if isinstance(result, WithRawJson):
        others = msgspec.json.decode(
            result.model.model_dump_json(exclude=set(result.fields)), type=dict[str, msgspec.Raw]
        )
        return {key: others | {name: msgspec.Raw(Body.of_json(text).data) for name, text in result.fields.items()}}
    return {key: _as_json(result)}


def _as_json(model: Model) -> msgspec.Raw:
    return msgspec.Raw(model.model_dump_json())


class Operations(list[Operation]):
    def add(self, method: str, path: str, answer: type[Model] | None, **options: Any) -> Callable[[Handler], Handler]:
        """The handler takes the call, and then the parsed body or query. Its docstring is the summary."""

        def register(handler: Handler) -> Handler:
            self.append(Operation(method, path, handler, answer, **options))
            return handler

        return register
