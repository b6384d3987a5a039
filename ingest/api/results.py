"""What a handler returns, and how that becomes JSON."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from aiohttp import web

from shared.body.reading import Body
from shared.model.base import Model
from shared.model.filters import Page
from shared.model.secrecy import Reader
from shared.store.security.audit import AuditEvent


class Pagination(Model):
    limit: int
    offset: int
    total: int | None
    """For jobs and the audit log, null beyond 10,000. Also null until a search has come to its end."""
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


JsonResult = Model | Listing | WithRawJson | Saved
Result = JsonResult | web.Response


class Done(NamedTuple):
    """What the handler of an audited operation returns."""

    result: Result
    events: Sequence[AuditEvent]
    """Without any, the transaction is rolled back. So nothing can change without an entry in the audit log."""
    after_commit: Callable[[], object] | None = None


def response_fields(key: str, result: JsonResult, reader: Reader) -> dict[str, object]:
    def as_json(model: Model, exclude: set[str] | None = None) -> msgspec.Raw:
        return msgspec.Raw(model.model_dump_json(exclude=exclude, context=reader))

    if isinstance(result, Listing):
        return {key: list(map(as_json, result.items)), "pagination": as_json(result.pagination)}
    if isinstance(result, Saved):
        return {key: as_json(result.model), "changed": result.changed}
    if isinstance(result, WithRawJson):
        others = msgspec.json.decode(as_json(result.model, set(result.fields)), type=dict[str, msgspec.Raw])
        return {key: others | {name: msgspec.Raw(Body.of_json(text).data) for name, text in result.fields.items()}}
    return {key: as_json(result)}
