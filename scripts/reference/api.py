"""Describes the API's calls and models, from the OpenAPI document."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator
from functools import cache
from typing import Any, get_args

from aiohttp.test_utils import make_mocked_request

from ingest.api.openapi import openapi_route
from ingest.application import ENDPOINTS
from scripts.reference.fields import Json, field_table, kind, meaning
from scripts.reference.markdown import blocks, escaped, listed, paragraph, table
from shared.enums import AuditAction
from shared.model.filters import JobCriteria

_DESCRIBED_ELSEWHERE = {
    "NewPipeline": "The body is a [pipeline](pipelines.md#pipeline).",
    "PipelineChange": "The body has the fields of a [pipeline](pipelines.md#pipeline) that are to change.",
    "NewSubscriber": "The body is a [subscriber](pipelines.md#subscriber).",
    "SubscriberChange": "The body has the fields of a [subscriber](pipelines.md#subscriber) that are to change.",
    "DryRun": "The body describes a [dry run](actions.md#dry-runs).",
    "Pull": "The body and the answer are described under [Pulling](pulling.md#fetching).",
    "Ack": "The body and the answer are described under [Pulling](pulling.md#acknowledging).",
}
_JOB_FILTERS: Json = JobCriteria.model_json_schema()["properties"]


@cache
def _document() -> Json:
    async def fetch() -> Any:
        handler: Any = openapi_route(ENDPOINTS).handler
        return await handler(make_mocked_request("GET", "/openapi.json"))

    return dict(json.loads(asyncio.run(fetch()).text))


def _model(name: str) -> Json:
    return dict(_document()["components"]["schemas"][name])


def _fields(model: Json) -> str:
    return field_table(model["properties"], model.get("required", ()))


def request_fields(name: str) -> str:
    return _fields(_model(name))


def action_config(name: str) -> str:
    return _fields(_document()["x-actions"][name])


def answer_fields(name: str, without: str = "") -> str:
    """Leaves out the fields of the model `without`. Those whose names say it all get no row."""
    known = _model(without)["properties"] if without else {}
    fields = {key: each for key, each in _model(name)["properties"].items() if key not in known}
    plain = [key for key, each in fields.items() if not each.keys() & {"description", "enum"}]
    rows = [(f"`{key}`", kind(each), meaning(each)) for key, each in fields.items() if key not in plain]
    others = paragraph(f"It also has {listed(plain, 'and')}.") if plain else ""
    return blocks([table(("Field", "Type", "Meaning"), rows), others])


def job_filters() -> str:
    return field_table(_JOB_FILTERS, head="Filter")


def audit_actions() -> str:
    return paragraph(f"The `action` is one of {listed(get_args(AuditAction), 'and')}.")


def calls() -> str:
    """Describes the calls that need a key, by resource."""
    by_resource: dict[str, list[str]] = {}
    for path, methods in _document()["paths"].items():
        for method, call in methods.items():
            if "x-role" in call:
                by_resource.setdefault(call["tags"][0], []).append(blocks(_call(f"{method.upper()} {path}", call)))
    return blocks(blocks([f"### {resource.title()}", *texts]) for resource, texts in by_resource.items())


def _call(name: str, call: Json) -> Iterator[str]:
    parameters = {each["name"]: each for each in call["parameters"]}
    fields = {key: each["schema"] | each for key, each in parameters.items() if each["in"] == "query"}
    sentences, required = [escaped(call["summary"]), _role(call)], []
    if "201" in call["responses"]:
        sentences.append("It answers 201.")
    if "offset" in fields:
        sentences.append("The answer comes in [pages](#lists).")
        del fields["offset"], fields["limit"]
    sentences += [f"It honours `{key}`." for key, each in parameters.items() if each["in"] == "header"]
    if "requestBody" in call:
        body = _body(call)
        if body["title"] in _DESCRIBED_ELSEWHERE:
            sentences.append(_DESCRIBED_ELSEWHERE[body["title"]])
        else:
            fields, required = body["properties"], body.get("required", [])
    if fields.keys() >= _JOB_FILTERS.keys():
        sentences.append("It also takes the [filters of jobs](jobs.md#filters).")
        fields = {key: each for key, each in fields.items() if key not in _JOB_FILTERS}
    yield f"#### `{name}`"
    yield paragraph(" ".join(sentences))
    if fields:
        yield field_table(fields, required, "Field" if "requestBody" in call else "Parameter")


def _body(call: Json) -> Json:
    return _model(call["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2])


def _role(call: Json) -> str:
    text = f"It needs the role `{call['x-role']}`" + (" for all pipelines" if call["x-all-pipelines"] else "")
    if roles := call["x-field-roles"]:
        fields = (
            listed(roles)
            if len(roles) == 1
            else f"any field but {listed(sorted(_body(call)['properties'].keys() - roles))}"
        )
        text += f", and {listed(sorted(set(roles.values())))} for {fields}"
    return f"{text}."
