"""Ingest's routes, and the conversion of exceptions into error responses."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from ingest.access.authentication import Authenticator
from ingest.api import audit, keys, pull
from ingest.api.bulk import operations, verbs
from ingest.api.dry_run import handlers as dry_run
from ingest.api.file_schema import file_schema_route
from ingest.api.jobs import job, job_list
from ingest.api.monitoring import activity, metrics, overview
from ingest.api.openapi import openapi_route
from ingest.api.pipelines import apply, pipelines, signing, subscribers
from ingest.api.serving import route_of
from ingest.dashboard import dashboard_routes
from ingest.drain import Drain
from ingest.errors import RequestError, database_unavailable
from ingest.readiness import ready
from ingest.receiving.receiver import Receiver
from ingest.services import Services
from shared.model.apply import SCHEMA_PATH
from shared.store.database import DatabaseUnavailable

log = structlog.get_logger()

_HANDLER_MODULES = (
    pipelines,
    apply,
    signing,
    subscribers,
    pull,
    job_list,
    job,
    verbs,
    operations,
    dry_run,
    activity,
    overview,
    metrics,
    keys,
    audit,
)
ENDPOINTS = [endpoint for module in _HANDLER_MODULES for endpoint in module.endpoints]
_PUBLIC_PATHS = {"/", "/ui", "/health", "/ready", "/openapi.json", SCHEMA_PATH, "/favicon.ico"}


def build_application(services: Services, receiver: Receiver) -> web.Application:
    endpoints = [route_of(endpoint, services) for endpoint in sorted(ENDPOINTS, key=lambda each: each.path)]
    routes = [
        *_routes_for_senders(services, receiver),
        openapi_route(ENDPOINTS),
        file_schema_route(),
        *dashboard_routes(),
        *endpoints,
    ]
    return _application(routes, services.drain, services.authenticator)


def build_webhook_application(services: Services, receiver: Receiver) -> web.Application:
    """For FANPOST_WEBHOOK_PORT. It lacks the other routes, so no spelling of a path can reach them."""
    return _application(_routes_for_senders(services, receiver), services.drain, None)


def _routes_for_senders(services: Services, receiver: Receiver) -> list[web.RouteDef]:
    return [
        web.route("*", "/webhooks/{token}{rest:(/.*)?}", receiver.receive),
        web.get("/health", services.replica.health),
        web.get("/ready", partial(ready, services)),
    ]


def _application(
    routes: Iterable[web.AbstractRouteDef], drain: Drain, authenticator: Authenticator | None
) -> web.Application:
    @web.middleware
    async def handle(request: web.Request, handler: Handler) -> web.StreamResponse:
        drain.requests_begun += 1
        try:
            if authenticator:
                await _admit(request, authenticator)
            response = await handler(request)
        except RequestError as error:
            response = error.response()
        except DatabaseUnavailable:
            response = database_unavailable().response()
        except web.HTTPClientError as error:
            response = RequestError(error.status, error.reason.lower().replace(" ", "_"), f"{error.reason}.").response()
            response.headers.update({"Allow": error.headers["Allow"]} if "Allow" in error.headers else {})
        except web.HTTPException:
            raise
        except Exception:
            log.exception("request failed", method=request.method)
            response = RequestError(500, "internal_error", "Fanpost failed. Its log says where.").response()
        finally:
            drain.requests_ended += 1
        if drain.has_begun:
            response.force_close()
        return response

    application = web.Application(middlewares=[handle])
    application.add_routes(routes)
    return application


async def _admit(request: web.Request, authenticator: Authenticator) -> None:
    """Every route is either public or an endpoint, which checks the key itself. An unknown path needs a key too."""
    if request.path in _PUBLIC_PATHS or request.path.startswith(("/ui/", "/webhooks/")):
        return
    if not authenticator.is_open:  # The database has not been reached and migrated yet.
        raise DatabaseUnavailable
    if request.match_info.http_exception:
        await authenticator.caller_of(request.headers.get("authorization", ""))
