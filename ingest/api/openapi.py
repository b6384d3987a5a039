"""/openapi.json, generated from the endpoints and their models."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from aiohttp import web
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from ingest.api.endpoint import Endpoint
from ingest.api.results import Pagination
from ingest.errors import ErrorResponse
from ingest.receiving.answers import Receipt
from shared.actions.catalogue import BUILT_IN
from shared.body.reading import JSON
from shared.model.apply import SCHEMA_PATH
from shared.model.base import Model
from shared.model.bulk import BulkCall
from shared.runtime.endpoints import Health, Readiness

Json = dict[str, Any]


def openapi_route(endpoints: Sequence[Endpoint]) -> web.RouteDef:
    text = cache(lambda: json.dumps(_Document(endpoints).build()))

    async def openapi(_: web.Request) -> web.Response:
        # Building the document takes long enough to delay webhooks, and every dashboard asks for it.
        return web.json_response(text=await asyncio.to_thread(text))

    return web.get("/openapi.json", openapi)


def _path_parameter(name: str, **schema: str) -> Json:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string", **schema}}


class _Document:
    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self._endpoints = endpoints
        responses: list[type[Model]] = [
            ErrorResponse,
            Pagination,
            Receipt,
            Health,
            Readiness,
            *(each.answer for each in endpoints if not isinstance(each.answer, str)),
        ]
        models: list[tuple[type[Model], JsonSchemaMode]] = [(model, "serialization") for model in responses]
        models += [(each.body, "validation") for each in endpoints if each.body]
        self._references, self._schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")

    def build(self) -> Json:
        paths = self._other_paths()
        for endpoint in self._endpoints:
            paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = self._describe(endpoint)
        return {
            "openapi": "3.1.0",
            "info": {"title": "Fanpost", "version": version("fanpost")},
            "security": [{"apiKey": []}],
            "paths": paths,
            "x-actions": {name: step.model_json_schema() for name, step in BUILT_IN.items()},
            "components": {
                "schemas": self._schemas["$defs"],
                "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}},
            },
        }

    def _response(self, description: str, schema: type[Model] | Json) -> Json:
        found = schema if isinstance(schema, dict) else self._references[schema, "serialization"]
        return {"description": description, "content": {JSON: {"schema": found}}}

    def _failures(self, *statuses: int) -> Json:
        return {
            str(status): self._response("Refused. The error names the cause.", ErrorResponse) for status in statuses
        }

    def _success(self, endpoint: Endpoint) -> Json:
        if isinstance(endpoint.answer, str):
            return {"description": "Done.", "content": {endpoint.answer: {}}}
        item = self._references[endpoint.answer, "serialization"]
        fields: Json = {"success": {"const": True}, endpoint.key: item}
        if endpoint.is_list or endpoint.answers_array:
            fields |= {"data": {"type": "array", "items": item}}
        if endpoint.is_list:
            fields |= {"pagination": self._references[Pagination, "serialization"]}
        if endpoint.reports_change:
            fields |= {"changed": {"type": "boolean", "description": "Whether anything differs, secrets included."}}
        return self._response("Done.", {"type": "object", "required": list(fields), "properties": fields})

    def _describe(self, endpoint: Endpoint) -> Json:
        query = endpoint.query.model_json_schema()["properties"] if endpoint.query else {}
        parameters = [
            {
                "name": name,
                "in": "query",
                "description": schema.get("description", ""),
                "schema": schema["anyOf"][0] if "anyOf" in schema else schema,  # A parameter is left out, never null.
            }
            for name, schema in query.items()
        ]
        failures = self._failures(400, 401, 403, 404, 409, 503)
        if endpoint.body and issubclass(endpoint.body, BulkCall):
            parameters.append({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}})
        if endpoint.is_conditional:
            parameters.append({"name": "If-Match", "in": "header", "schema": {"type": "string"}})
            failures |= self._failures(412)
        entry = {
            "operationId": endpoint.handler.__name__,
            "summary": endpoint.handler.__doc__,
            "tags": [endpoint.path.split("/")[1]],
            "x-role": endpoint.needs.role,
            "x-all-pipelines": endpoint.needs.needs_all_pipelines,
            "x-field-roles": {to_camel(name): each.role for name, each in sorted(endpoint.fields_need.items())},
            "x-audited": endpoint.is_audited,
            "parameters": [_path_parameter("id", format="uuid")] * ("{id}" in endpoint.path) + parameters,
            "responses": {str(endpoint.status): self._success(endpoint), **failures},
        }
        if not endpoint.body:
            return entry
        required = any(field.is_required() for field in endpoint.body.model_fields.values())
        content = {JSON: {"schema": self._references[endpoint.body, "validation"]}}
        entry["responses"] |= self._failures(408, 413, 415)  # type: ignore[operator]
        return entry | {"requestBody": {"required": required, "content": content}}

    def _other_paths(self) -> Json:
        def public(summary: str, responses: Json, **more: Any) -> Json:
            return {"summary": summary, "security": [], "responses": responses, **more}

        no_job = {"200": {"description": "A probe or a provider's handshake, or the answer that a provider wants."}}
        accepted = {"202": self._response("The job is committed.", Receipt)}
        refused = self._failures(400, 401, 403, 404, 405, 408, 413, 415, 503)
        receive = public(
            "Send a webhook.", no_job | accepted | refused, requestBody={"content": {JSON: {"schema": {}}}}
        )
        probe = public(
            "Probe a source URL. With a query, this sends a webhook to a pipeline that has `acceptGet`.",
            no_job | accepted | refused,
        )
        ready = {"200": self._response("It can.", Readiness), "503": self._response("It cannot.", Readiness)}
        return {
            "/webhooks/{sourceToken}": {
                "parameters": [_path_parameter("sourceToken")],
                "post": receive,
                "put": receive,
                "get": probe,
            },
            SCHEMA_PATH: {"get": public("The JSON Schema of a pipelines file.", {"200": self._response("Done.", {})})},
            "/health": {"get": public("Whether the process lives.", {"200": self._response("It does.", Health)})},
            "/ready": {"get": public("Whether it can accept webhooks, and which services it reaches.", ready)},
        }
