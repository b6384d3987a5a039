"""The request and the answer of OAuth2's client credentials grant (RFC 6749, section 4.4)."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from notifier.destinations.http.request import Failure, Request, Response
from notifier.destinations.http.statuses import result_of
from notifier.destinations.http.tls import TlsConfig
from shared.basic_auth import basic_header
from shared.model.credentials import OAuth2, Tls
from shared.model.echoes import EchoBlanker
from shared.model.urls import basic_authorization, request_url

UNSTATED_LIFETIME_S = 300
_SHORTEST_USE_S = 0.5
_LONGEST_MARGIN_S = 30
_MOST_ANSWER_BYTES = 2**18
_HEADER_SAFE = re.compile(r"[ -~]+")
_MEANINGS = {
    "invalid_client": "the client id or secret is wrong",
    "invalid_request": "a parameter is missing or wrong",
    "invalid_grant": "the credentials are not valid",
    "unauthorized_client": "this client may not use the client credentials grant",
    "unsupported_grant_type": "it does not offer the client credentials grant",
    "invalid_scope": "the scope is wrong or missing",
    "invalid_target": "the audience is wrong or missing",
    "access_denied": "this client may not have the token",
}
"""Only these codes are quoted, since anything else in an answer may repeat the client secret."""


class Credentials(NamedTuple):
    """Subscribers with equal credentials share a token. A server may bind a token to the client certificate."""

    auth: OAuth2
    tls: Tls | None


@dataclass(frozen=True, slots=True)
class Token:
    text: str = field(repr=False)
    use_until: float
    echoes: EchoBlanker


def token_requests(credentials: Credentials, default_headers: dict[str, str]) -> list[Request]:
    """Returns a request for each way in which servers take a client's credentials, in the order to try them."""
    auth, tls = credentials
    grant = {"grant_type": "client_credentials", "scope": auth.scope, "audience": auth.audience}
    login = {"client_id": auth.client_id, "client_secret": auth.client_secret}

    def request(authorization: str | None, form: dict[str, str | None]) -> Request:
        headers = default_headers | {"accept": "application/json", "content-type": "application/x-www-form-urlencoded"}
        return Request(
            "POST",
            request_url(auth.token_url),
            headers | ({"authorization": authorization} if authorization else {}),
            urlencode({name: value for name, value in form.items() if value}).encode(),
            TlsConfig.of(tls, adds_to_system=True) if tls else None,
            _MOST_ANSWER_BYTES,
            needs_body=True,
        )

    if from_url := basic_authorization(auth.token_url):
        return [request(from_url, grant | login)]
    # Section 2.3.1 has the id and the secret escaped inside Basic, but some servers do not unescape them.
    escaped = basic_header(":".join(quote(each, safe="") for each in login.values()).encode())
    plain = basic_header(":".join(login.values()).encode())
    return [request(escaped, grant), request(None, grant | login), *([request(plain, grant)] * (plain != escaped))]


def token_in(response: Response, asked_at: float) -> Token | None:
    fields = _fields(response)
    text = fields.get("access_token")
    if not (200 <= response.status < 300 and isinstance(text, str) and _HEADER_SAFE.fullmatch(text := text.strip())):
        return None
    return Token(text, asked_at + usable_s(fields.get("expires_in")), EchoBlanker([text]))


def usable_s(expires_in: Any) -> float:
    """Returns for how long a token is used. Some servers send the number as a string, or 0 for no expiry."""
    with suppress(TypeError, ValueError, OverflowError):
        if 0 < (lifetime_s := float(expires_in)) < inf:
            return max(lifetime_s - min(lifetime_s / 4, _LONGEST_MARGIN_S), _SHORTEST_USE_S)
    return UNSTATED_LIFETIME_S


def may_want_another_way(response: Response) -> bool:
    """Servers that miss the credentials answer with anything from a 200 that holds an error to a 500."""
    return not (300 <= response.status < 400 or response.status in (404, 405, 408, 429) or response.status > 500)


def refusal_in(responses: list[Response], now: float) -> Failure:
    response = min(responses, key=_vagueness)
    result = result_of(response.status, now, 0, None, response.retry_after)
    cause = f"The token server answered {result.error or 'without a usable access_token in JSON'}"
    if code := _error_code(response):
        cause += f" ({code}: {_MEANINGS[code]})"
    return Failure(cause, result.retry_after_s if result.is_overloaded else 0)


def _vagueness(response: Response) -> int:
    """A server refuses the ways that it does not take as a bad client or request, so any other answer says more."""
    if not may_want_another_way(response):
        return 0
    return {"invalid_client": 1, "invalid_request": 2, None: 3}.get(_error_code(response), 0)


def _error_code(response: Response) -> str | None:
    code = _fields(response).get("error")
    return code if isinstance(code, str) and code in _MEANINGS else None


def _fields(response: Response) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(response.body_start), dict):
            return fields
    return {}
