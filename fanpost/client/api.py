"""The API's client. It uses http.client, which loads in a fifth of aiohttp's time and follows no redirect."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

import click

from fanpost.client.calling_key import CallingKey
from fanpost.terminal import one_line
from shared.body.fields import find_spans
from shared.body.values import dump
from shared.bounds import LARGEST_PAGE
from shared.enums import KeyRole

Record = dict[str, Any]

_CONNECT_TIMEOUT_S = 5
_RESPONSE_TIMEOUT_S = 75  # The server gives its slowest writes a minute.
_CHANGED_MEANWHILE = (
    "Someone else changed this after the command had read it, so it was left as they saved it. "
    "Look at their change, and then run the command again."
)


class Failure(click.ClickException):
    """Ends the command with a one-line message that names the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(one_line(message))


class ServerUnavailable(Failure):
    """The server could not be reached or was not ready, so the call is worth trying again."""


class Refused(Failure):
    def __init__(self, status: int, message: str, details: list[Record]) -> None:
        super().__init__(message)
        self.status, self.details = status, details


class NotFanpost(Refused):
    """Something else answered, such as a proxy."""


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    job_id: str | None = None
    """From the header that names a webhook's job when the answer is not Fanpost's receipt."""

    @cached_property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    @cached_property
    def fields(self) -> Record:
        """Returns the body's JSON object, or an empty one. Numbers may lose digits, so read payloads with `exact`."""
        try:
            value = json.loads(self.text, parse_int=lambda digits: int(digits) if len(digits) < 1000 else digits)
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}

    @property
    def data(self) -> Any:
        return self.fields["pipeline" if "pipeline" in self.fields else "data"]

    def exact(self, name: str) -> str:
        start, end = find_spans(self.text, frozenset([f"data.{name}"]))[-1]
        return self.text[start:end]


@dataclass(frozen=True)
class Client:
    url: str
    key: str = field(repr=False)
    is_subscriber: bool = False
    """Whether `key` is a subscriber's secret, which lets it pull and acknowledge, and nothing else."""
    timeout_s: float = _RESPONSE_TIMEOUT_S

    def with_timeout(self, timeout_s: float) -> Client:
        return replace(self, timeout_s=timeout_s)

    @cached_property
    def calling_key(self) -> CallingKey:
        return CallingKey.of(self.get("/overview", minutes=1).data)

    def require(self, role: KeyRole, what: str = "This command", *, all_pipelines: bool = False) -> None:
        if not self.calling_key.has_role(role):
            raise Failure(f"{what} needs a key with the role {role}. This key's role is {self.calling_key.role}.")
        if all_pipelines and self.calling_key.pipeline_ids is not None:
            raise Failure(f"{what} needs an {role} key that is not limited to some pipelines.")

    def get(self, path: str, **query: Any) -> Response:
        given = urlencode({name: value for name, value in query.items() if value is not None}, errors="replace")
        return self.call("GET", f"{path}?{given}" if given else path)

    def call(
        self,
        method: str,
        path: str,
        body: Record | bytes | None = None,
        etag: str | None = None,
        idempotency_key: str | None = None,
    ) -> Response:
        """With the `etag` of what was read, the server refuses the call if that has changed since."""
        data = dump(body).encode(errors="backslashreplace") if isinstance(body, dict) else body
        headers = {"Content-Type": "application/json", "If-Match": etag, "Idempotency-Key": idempotency_key}
        response = self._with_key(method, path, data, {name: value for name, value in headers.items() if value})
        if response.status == 412:
            raise Failure(_CHANGED_MEANWHILE)
        if response.fields.get("success") is not True:
            raise self.failure_of(response)
        return response

    def download(self, path: str) -> bytes:
        if (response := self._with_key("GET", path, None, {})).status != 200:
            raise self.failure_of(response)
        return response.body

    def _with_key(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> Response:
        response = self.request(method, path, body, headers | {"Authorization": f"Bearer {self.key}"})
        if response.status == 401 and self.is_subscriber:
            raise Failure(f"{self.url} refused the secret: it is wrong or replaced, or no such subscriber pulls.")
        if response.status == 401:
            raise Failure(
                f"{self.url} refused the API key, which is wrong, revoked or expired. Set FANPOST_API_KEY to a valid "
                "one: an admin gets it from `fanpost keys create`, or from `fanpost key` on that server."
            )
        return response

    def everything(self, path: str, **query: Any) -> Iterator[Record]:
        """Yields the items of every page of a list, by cursor where the list has one."""
        place: Record = {}
        while True:
            response = self.get(path, limit=LARGEST_PAGE, **query, **place)
            yield from response.data
            if not (page := response.fields["pagination"])["hasMore"]:
                return
            place = {"cursor": page["nextCursor"]} if page["nextCursor"] else {"offset": page["offset"] + page["limit"]}

    def now(self) -> datetime:
        """Returns the time by the server's clock, because that clock dates the jobs."""
        response = self.request("GET", "/health")
        if "timestamp" not in response.fields:
            raise self.failure_of(response)
        return datetime.fromisoformat(response.fields["timestamp"])

    def request(
        self, method: str, path: str, body: bytes | None = None, headers: Mapping[str, str | bytes] | None = None
    ) -> Response:
        """Returns the response, whatever its status. It does not send the API key."""
        try:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.port == 0:
                raise ValueError
            kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
            with closing(kind(parts.netloc, timeout=_CONNECT_TIMEOUT_S)) as connection:
                connection.connect()
                connection.sock.settimeout(self.timeout_s)
                connection.request(method, parts.path + path, body, headers or {})
                received = connection.getresponse()
                return Response(received.status, received.read(), received.getheader("Fanpost-Job-Id"))
        except (OSError, HTTPException) as error:
            raise ServerUnavailable(
                f"No answer from {self.url} ({error}): start Fanpost, or correct FANPOST_URL."
            ) from None
        except ValueError:
            raise Failure("FANPOST_URL must look like https://hooks.example.com, and the key be one word.") from None

    def failure_of(self, response: Response) -> Failure:
        error = response.fields.get("error")
        if isinstance(error, dict) and {"message", "details"} <= error.keys():
            refusal = Refused(response.status, error["message"], error["details"])
        else:
            message = f"{self.url} answered {response.status}, but not as Fanpost does: check FANPOST_URL."
            refusal = NotFanpost(response.status, message, [])
        return ServerUnavailable(refusal.message) if response.status in (502, 503, 504) else refusal
