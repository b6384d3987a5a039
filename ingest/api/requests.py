"""Turns what a client sent into a model, or into a 400 that names the field."""

from __future__ import annotations

import json
from collections.abc import Mapping
from decimal import MAX_PREC, Context, Decimal
from typing import Any, TypeVar

from pydantic import ValidationError

from ingest.errors import RequestError, invalid, invalid_field
from shared.model.apply import Apply
from shared.model.base import Model
from shared.model.dry_run import DryRun
from shared.model.pipeline import NewPipeline, Pipeline
from shared.model.problems import problems_of
from shared.model.subscriber import NewSubscriber, SubscriberDetail, SubscriberOptions

M = TypeVar("M", bound=Model)


def _read_only(view: type[Model], given: type[Model]) -> set[str]:
    return {field.alias or name for name, field in view.model_fields.items() if name not in given.model_fields}


# Read-only fields are ignored, so that a response can be sent back.
_PIPELINE_READ_ONLY = _read_only(Pipeline, NewPipeline)
_SUBSCRIBER_READ_ONLY = _read_only(SubscriberDetail, NewSubscriber)
_APPLIED_TO_PAYLOADS = {"actions", "actionConfig"}


def invalid_request(error: ValidationError, within: str = "") -> RequestError:
    return invalid(*problems_of(error, within))


def parse_body(model: type[M], text: str) -> M:
    value = json.loads(text, parse_int=lambda digits: int(digits) if len(digits) < 1000 else float(digits))
    if not isinstance(value, dict):
        raise invalid_field("body", "must be a JSON object")
    if issubclass(model, NewPipeline):
        value = _without_echoes(value)
    elif issubclass(model, SubscriberOptions):
        value = _without(value, _SUBSCRIBER_READ_ONLY | {"id"})
    for name, field in value.items():
        if not (issubclass(model, DryRun) and name == "payload"):
            _check_storable(name, field)
    if issubclass(model, Apply) and isinstance(pipelines := value.get("pipelines"), list):
        value["pipelines"] = [_without_echoes(each) for each in pipelines]
        for index, exact in enumerate(_exactly(text)["pipelines"]):
            _check_exact(pipelines[index], exact, f"pipelines[{index}].")
    elif value.keys() & _APPLIED_TO_PAYLOADS:
        _check_exact(value, _exactly(text), "")
    try:
        return model.model_validate(value, strict=True, by_name=False)
    except ValidationError as error:
        raise invalid_request(error) from None


def parse_query(model: type[M], query: Mapping[str, str]) -> M:
    """A parameter that is left empty, as forms and shell variables leave them, counts as absent."""
    given: dict[str, str] = {}
    for name, value in query.items():
        if value and given.setdefault(name, value) != value:
            raise invalid_field(ascii(name)[1:-1][:100], "is given twice, and takes only one value")
    try:
        return model.model_validate(given, by_name=False)
    except ValidationError as error:
        raise invalid_request(error) from None


def _without_echoes(pipeline: Any) -> Any:
    """Drops what only repeats an answer.

    That includes a `sourceToken` beside its own `sourceUrl`. A copy must get a token of its own, and an answer that is
    sent back late must not bring back a token that was rotated.
    """
    if not isinstance(pipeline, dict):
        return pipeline
    is_echo = str(pipeline.get("sourceUrl")).endswith(f"/{pipeline.get('sourceToken')}")
    given = _without(pipeline, _PIPELINE_READ_ONLY | {"sourceToken"} if is_echo else _PIPELINE_READ_ONLY)
    if isinstance(subscribers := given.get("subscribers"), list):
        given["subscribers"] = [_without(each, _SUBSCRIBER_READ_ONLY) for each in subscribers]
    return given


def _check_exact(value: Any, exact: Any, within: str) -> None:
    """Constants and schemas are applied to payloads, so they must not be rounded on the way in."""
    for name in value.keys() & _APPLIED_TO_PAYLOADS if isinstance(value, dict) else ():
        if _exactly(json.dumps(value[name])) != exact[name]:
            raise invalid_field(
                within + name, "holds a decimal with more digits than can be kept; write it as a string"
            )


def _exactly(text: str) -> Any:
    return json.loads(text, parse_int=Decimal, parse_float=Context(MAX_PREC, traps=[]).create_decimal)


def _without(value: Any, names: set[str]) -> Any:
    return {name: field for name, field in value.items() if name not in names} if isinstance(value, dict) else value


def _check_storable(name: str, value: Any) -> None:
    try:
        json.dumps([name, value], ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise invalid_field(
            ascii(name)[1:-1], "holds half of a surrogate pair, or a number that is too large"
        ) from None
