"""The requests that `fanpost listen` gets or forwards, and the answers to them."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Iterable
from datetime import UTC, datetime

import click

from fanpost.client.api import Record
from fanpost.terminal import block, counted, json_text, local_time, one_line, say

_MOST_BODY_CHARS = 20_000


def request_line(subject: str, outcome: str) -> None:
    """`outcome` may be styled, so the caller escapes it."""
    at = local_time(datetime.now(UTC).isoformat())
    click.echo(f"{at}  {click.style(one_line(subject), bold=True)}  {outcome}")


def headers_and_body(headers: Iterable[tuple[str, str]], body: bytes) -> None:
    for name, value in headers:
        say(f"  {name}: {value}")
    text = body.decode(errors="backslashreplace")
    if (unshown := len(text) - _MOST_BODY_CHARS) > 0:
        text = f"{text[:_MOST_BODY_CHARS]}\n… and {counted(unshown, 'more character')}. --json prints all."
    block(f"{text}\n")


def json_line(fields: Record) -> None:
    json_text(json.dumps({"at": datetime.now(UTC).isoformat()} | fields))


def body_fields(body: bytes) -> Record:
    try:
        return {"bodyEncoding": "text", "body": body.decode()}
    except UnicodeDecodeError:
        return {"bodyEncoding": "base64", "body": b64encode(body).decode()}
