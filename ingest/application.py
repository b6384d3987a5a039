"""Ingest's routes, the check of the API key, and the conversion of exceptions into error responses."""

from __future__ import annotations

import hmac

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from ingest.api import (
    activity,
    bulk,
    bulk_operations,
    dry_run,
    job_list,
    jobs,
    metrics,
    overview,
    pipelines,
    subscribers,
)
from ingest.api.openapi import openapi_route
from ingest.dashboard import dashboard_routes
from ingest.errors import RequestError
from ingest.receiving.receiver import Receiver
from ingest.services import Services
from shared.store.database import DatabaseUnavailable

log = structlog.get_logger()

OPERATIONS = [
    operation
    for module in (pipelines, subscribers, job_list, jobs, bulk, bulk_operations, dry_run, activity, overview)
    for operation in module.operations
]
_PUBLIC_PATHS = {"/", "/ui", "/health", "/ready", "/openapi.json", "/favicon.ico"}


def build_application(services: Services) -> web.Application:
    @web.middleware
    async def authorize_and_handle(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _authorize(request, services.api_keys)
            return await handler(request)
        except RequestError as error:
            return error.response()
        except DatabaseUnavailable:
            return RequestError(
                503, "database_unavailable", "The database is unavailable. Try again shortly."
            ).response()
        except web.HTTPClientError as error:
            response = RequestError(error.status, error.reason.lower().replace(" ", "_"), f"{error.reason}.").response()
            response.headers.update({"Allow": error.headers["Allow"]} if "Allow" in error.headers else {})
            return response
        except web.HTTPException:
            raise
        except Exception:
            log.exception("request failed", method=request.method)
            return RequestError(500, "internal_error", "Fanpost failed. Its log says where.").response()

    application = web.Application(middlewares=[authorize_and_handle])
    receive = Receiver(services).receive
    webhooks = application.router.add_resource("/webhooks/{token}{slash:/?}")
    for method in ("POST", "PUT", "GET", "HEAD"):
        webhooks.add_route(method, receive)
    application.add_routes(
        [
            web.get("/health", services.replica.health),
            web.get("/ready", services.replica.ready),
            metrics.metrics_route(services),
            openapi_route(OPERATIONS),
            *dashboard_routes(),
            *(operation.route(services) for operation in sorted(OPERATIONS, key=lambda each: each.path)),
        ]
    )
    return application


def _authorize(request: web.Request, keys: tuple[str, ...]) -> None:
    path = request.path
    if path in _PUBLIC_PATHS or path.startswith("/ui/"):
        return
    if not keys:
        raise DatabaseUnavailable
    if path.startswith("/webhooks/"):
        return
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    key = offered.strip().encode(errors="surrogateescape")
    if scheme.lower() != "bearer" or not any(hmac.compare_digest(key, each.encode()) for each in keys):
        raise RequestError(
            401, "unauthorized", "Send the API key as `Authorization: Bearer KEY`. `fanpost key` prints it."
        )
