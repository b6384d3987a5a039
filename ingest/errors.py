"""The error responses of ingest."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from aiohttp import web

from shared.model.base import Model

Problem = tuple[str, str]
"""A field of a request, and what is wrong with it."""


class Detail(Model):
    field: str
    message: str


class Error(Model):
    code: str
    message: str
    details: list[Detail]


class ErrorResponse(Model):
    success: Literal[False]
    error: Error


class RequestError(Exception):
    """A request that we will not serve. The message names the cause, and never quotes a secret or a body."""

    def __init__(self, status: int, code: str, message: str, details: list[Detail] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.details = status, code, message, details or []
        self.headers = {"Retry-After": "1"} if status == 503 else {}
        if code == "unauthorized":
            self.headers["WWW-Authenticate"] = "Bearer"

    def response(self) -> web.Response:
        failure = ErrorResponse(success=False, error=Error(code=self.code, message=self.message, details=self.details))
        return web.json_response(text=failure.model_dump_json(), status=self.status, headers=self.headers)


def invalid(*problems: Problem) -> RequestError:
    details = [Detail(field=field, message=message) for field, message in problems[:100]]
    message = "; ".join(f"{detail.field}: {detail.message}" for detail in details[:5])
    return RequestError(400, "invalid_request", message, details)


def invalid_field(field: str, message: str) -> RequestError:
    return invalid((field, message))


def refuse_any(problems: Iterable[Problem]) -> None:
    if found := list(problems):
        raise invalid(*found)


def database_unavailable() -> RequestError:
    return RequestError(503, "database_unavailable", "The database is unavailable. Try again shortly.")


def not_found(thing: str) -> RequestError:
    return RequestError(404, "not_found", f"There is no such {thing}.")
