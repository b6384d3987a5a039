"""Turns what a client sent into a model, or into a 400 that names the field."""

from __future__ import annotations

import json
from collections.abc import Mapping
from decimal import MAX_PREC, Context, Decimal
from typing import Any, TypeVar

from pydantic import ValidationError

from ingest.errors import Detail, RequestError, invalid, invalid_field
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


def invalid_request(error: ValidationError, within: str = "") -> RequestError:
    return invalid(*(Detail(field=field, message=message) for field, message in problems_of(error, within)))


def parse_body(model: type[M], text: str) -> M:
    value = json.loads(text, parse_int=lambda digits: int(digits) if len(digits) < 1000 else float(digits))
    if not isinstance(value, dict):
        raise invalid_field("body", "must be a JSON object")
    if issubclass(model, NewPipeline):
        value = _without(value, _PIPELINE_READ_ONLY)
        if isinstance(subscribers := value.get("subscribers"), list):
            value["subscribers"] = [_without(each, _SUBSCRIBER_READ_ONLY) for each in subscribers]
    elif issubclass(model, SubscriberOptions):
        value = _without(value, _SUBSCRIBER_READ_ONLY | {"id"})
    for name, field in value.items():
        if not (issubclass(model, DryRun) and name == "payload"):
            _check_storable(name, field)
    for name in value.keys() & {"actions", "actionConfig"}:
        # Constants and schemas are applied to payloads, so they must not be rounded on the way in.
        if _exactly(json.dumps(value[name])) != _exactly(text)[name]:
            raise invalid_field(name, "holds a decimal with more digits than can be kept; write it as a string")
    try:
        return model.model_validate(value, strict=True, by_name=False)
    except ValidationError as error:
        raise invalid_request(error) from None


def parse_query(model: type[M], query: Mapping[str, str]) -> M:
    """A parameter that is left empty, as forms and shell variables leave them, counts as absent."""
    try:
        return model.model_validate({name: value for name, value in query.items() if value}, by_name=False)
    except ValidationError as error:
        raise invalid_request(error) from None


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
