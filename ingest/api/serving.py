"""Serves an endpoint. This is the one place that checks a caller, narrows the store and audits a change."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from hashlib import sha256
from typing import Any

import msgspec
from aiohttp import web
from pydantic.alias_generators import to_camel

from ingest.access.caller import Caller
from ingest.api.endpoint import Call, Endpoint
from ingest.api.requests import parse_body, parse_query
from ingest.api.results import Done, JsonResult, Result, Saved, response_fields
from ingest.bodies import SMALL_BYTES
from ingest.errors import invalid_field, not_found
from ingest.services import Services
from shared.body.reading import JSON, Body
from shared.ids import is_id
from shared.model.base import Model
from shared.signatures import wire_bytes
from shared.store.database import Database, DatabaseUnavailable, Session
from shared.store.security.audit import Actor, write_audit_entries
from shared.store.timeouts import TRANSACTION_TIMEOUT_S

_TRIES_ON_DEADLOCK = 3


def route_of(endpoint: Endpoint, services: Services) -> web.RouteDef:
    async def serve(request: web.Request) -> web.Response:
        return await _serve(endpoint, services, request)

    return web.route(endpoint.method, endpoint.path, serve)


async def _serve(endpoint: Endpoint, services: Services, request: web.Request) -> web.Response:
    authorization = request.headers.get("authorization", "")
    id_ = request.match_info.get("id", "").lower()
    subscriber_id = id_ if endpoint.is_for_subscriber and is_id(id_) else None
    authenticate = partial(services.authenticator.caller_of, authorization, subscriber_id)
    caller = await authenticate(outlasts_database=endpoint.outlasts_database)
    caller.require(endpoint.needs)
    if "{id}" in endpoint.path and not is_id(id_):
        raise not_found(endpoint.path.split("/")[1].removesuffix("s"))
    reads_body = bool(endpoint.body) or (endpoint.is_audited and request.can_read_body)
    text, given = await _parse(endpoint, services, request, reads_body=reads_body)
    for name in sorted(endpoint.fields_need.keys() & {name for each in given for name in each.model_fields_set}):
        caller.require(endpoint.fields_need[name], f"`{to_camel(name)}`")
    if reads_body:  # A slow upload must not carry a key past its revocation.
        caller = await authenticate()
    key = (sent := request.headers.get("idempotency-key")) and sha256(wire_bytes(sent)).hexdigest()

    async def is_still_wanted() -> bool:
        await authenticate()
        return bool(request.transport and not request.transport.is_closing())

    actor = Actor(caller.key_id, caller.name, request.remote)

    def call_on(db: Any) -> Call[Any]:
        return Call(
            services, caller, actor, db, id_, text, request.headers.get("if-match"), key or None, is_still_wanted
        )

    def handle(db: Any) -> Awaitable[Any]:
        return endpoint.handler(call_on(db), *given)

    database = services.replica.admin_pool.narrowed_to(caller.scope)
    if endpoint.prepare:
        given = [await endpoint.prepare(call_on(database), *given)]
    result = await (_audited(database, actor, handle) if endpoint.is_audited else handle(database))
    return result if isinstance(result, web.Response) else await _json_response(endpoint, result, caller)


async def _parse(
    endpoint: Endpoint, services: Services, request: web.Request, *, reads_body: bool
) -> tuple[str, list[Model]]:
    """Returns the body's text, and the models of the body and the query.

    A change refuses whatever it does not declare, since an ignored filter or `dryRun` would make it do more.
    """
    text, given = "", []
    if reads_body:
        with services.bodies.upload(request) as upload:
            data = await upload.inflate(await upload.receive())
            text = (await services.bodies.read(Body(data, JSON))).text
        parse = partial(parse_body, endpoint.body or Model, text)
        body = parse() if len(text) <= SMALL_BYTES else await asyncio.to_thread(parse)
        given += [body] if endpoint.body else []
    if endpoint.query:
        given.append(parse_query(endpoint.query, request.query))
    elif (endpoint.is_audited or endpoint.is_for_subscriber) and request.query:
        hint = "; give it in the JSON body" if endpoint.body else ""
        raise invalid_field(ascii(next(iter(request.query)))[1:-1][:100], f"is not taken in this call's URL{hint}")
    return text, given


async def _audited(database: Database, actor: Actor, handle: Callable[[Session], Awaitable[Done]]) -> Result:
    for _ in range(_TRIES_ON_DEADLOCK - 1):
        try:
            return await _in_transaction(database, actor, handle)
        except DatabaseUnavailable as error:
            if not error.is_deadlock:
                raise
    return await _in_transaction(database, actor, handle)


async def _in_transaction(database: Database, actor: Actor, handle: Callable[[Session], Awaitable[Done]]) -> Result:
    async with database.transaction(TRANSACTION_TIMEOUT_S, may_idle=True) as session:
        result, events, after_commit = await handle(session)
        await (write_audit_entries(session, actor, events) if events else session.undo())
    if events and after_commit:
        after_commit()
    return result


async def _json_response(endpoint: Endpoint, result: JsonResult, caller: Caller) -> web.Response:
    # A response may be megabytes long, and this event loop also receives the webhooks.
    fields = await asyncio.to_thread(response_fields, endpoint.key, result, caller)
    headers = {"Cache-Control": "no-store"}
    if etag := getattr(result.model if isinstance(result, Saved) else result, "etag", None):
        headers["ETag"] = etag
    body = msgspec.json.encode({"success": True, **fields})
    return web.Response(body=body, status=endpoint.status, content_type=JSON, headers=headers)
