"""Values as they are typed on a command line. No error repeats one, since it may be secret."""

from __future__ import annotations

import os
import re
from datetime import UTC, datetime, time, timedelta
from typing import Any

import click

from fanpost.client.api import Record
from shared.body.values import dump, parse

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AMOUNT = r"(\d+(?:\.\d+)?) ?([smhdw])"
_DAYS_AGO = {"today": 0, "yesterday": 1}
_PEM_START = "-----BEGIN"


def moment(text: str) -> str:
    """Returns the time in RFC 3339. A time without a zone is local, like those that are printed."""
    return _time(text.strip().removesuffix(" ago"), -1, "90s, 2h, 7d, today, yesterday, 2027-01-31")


def future_moment(text: str) -> str:
    """Is like `moment`, but counts a duration forward from now."""
    return _time(text.strip().removeprefix("in "), 1, "12h, 30d, 2027-01-31")


def _time(words: str, direction: int, examples: str) -> str:
    now = datetime.now(UTC)
    try:
        if re.fullmatch(f"(?:{_AMOUNT})+", words):
            duration_s = sum(float(amount) * _UNITS_S[unit] for amount, unit in re.findall(_AMOUNT, words))
            return (now + direction * timedelta(seconds=duration_s)).isoformat()
        if words in _DAYS_AGO:
            local = datetime.combine(now.astimezone().date() - timedelta(days=_DAYS_AGO[words]), time())
        else:
            local = datetime.fromisoformat(words)
        return local.astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        raise click.BadParameter(f"write {examples} or 2027-01-31T12:00:00Z") from None


def not_empty(text: str) -> str:
    """An empty text is refused, since an unset shell variable would otherwise widen a replay, an erasure or a key."""
    if not text.strip():
        raise click.BadParameter("must not be empty")
    return text


def number(text: str) -> float:
    """Reads a number. Unlike click's float, it refuses nan and inf."""
    if not re.fullmatch(r"\d{1,9}(\.\d*)?|\.\d+", text := str(text)):
        raise click.BadParameter("write a number such as 5 or 0.5")
    return float(text)


def header(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([!-9;-~]+):([^\r\n]*)", text)):
        raise click.BadParameter("write it as 'Name: value'")
    return match[1], match[2].strip()


def given_body(text: str) -> bytes:
    """Returns the text itself, or the file after an @, or standard input for a dash."""
    if text != "-" and not text.startswith("@"):
        return os.fsencode(text)
    try:
        with click.open_file(text.removeprefix("@"), "rb") as file:
            return bytes(file.read())
    except OSError as error:
        raise click.BadParameter(f"cannot read {text.removeprefix('@')!r}: {error.strerror}") from None


def given_text(text: str) -> str:
    """Is like `given_body`, for a setting that is text."""
    try:
        return given_body(text).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise click.BadParameter("this is not UTF-8: save the file in that encoding") from None


def given_secret(text: str) -> str:
    """Is like `given_text`, but names no file, since a secret that starts with @ would be taken for one."""
    try:
        return not_empty(given_text(text)).strip()
    except click.BadParameter:
        raise click.BadParameter("give the secret, or @FILE or - for UTF-8 text that holds it") from None


def given_pem(text: str) -> str:
    """Returns the text of a file, or of standard input for a dash. PEM text may also be given directly."""
    if _PEM_START in text:
        return text
    try:
        pem = given_text(text if text == "-" else f"@{text.removeprefix('@')}")
    except click.BadParameter:
        pem = None  # The text may be a key without its first line, so the error must not repeat it.
    if pem is None or _PEM_START not in pem:
        raise click.BadParameter(f"name a readable file of PEM text, which has a line that starts with {_PEM_START}")
    return pem


def action(text: str) -> Record:
    type_, _, config = text.partition("=")
    try:
        return {"type": type_, "config": _json(config or "{}")}
    except ValueError:
        raise click.BadParameter("""write TYPE or TYPE=JSON, as in 'mask={"fields": ["password"]}'""") from None


def setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter("write FIELD=VALUE, as in retry.maxAttempts=5")
    try:
        return name, _json(value)
    except ValueError:
        return name, value


def _json(text: str) -> Any:
    """Numbers keep their digits, so the server can refuse one that it would round."""
    try:
        dump(value := parse(text))
    except TypeError:
        raise ValueError("NaN and Infinity are not JSON") from None
    return value
