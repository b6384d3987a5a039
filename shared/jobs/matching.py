"""Whether a webhook holds a text, in any case, and however its body escapes or encodes that text."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from unicodedata import normalize
from urllib.parse import quote, unquote_plus

from shared.body.content_headers import decode
from shared.body.reading import Body, encoding_of
from shared.body.syntax import Unreadable
from shared.store.history.selections import TextPattern

_MOST_PATTERN_CHARS = 60
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_ENTITY = r"(?:&|\\+u0026)#?\w+;"
_IN_CONTEXT = {":": ['":'], " ": ['"'], "=": ['":"']}
"""Headers and the query are stored as JSON, and people search for them as `name: value` and `name=value`."""
_USUAL_LEGACY_CHARSET = "cp1252"


def searched_text(typed: str) -> str:
    """Quotes around the whole text are dropped, since people put them around phrases and Idempotency-Keys."""
    return typed[1:-1] if len(typed) > 2 and typed[0] == typed[-1] == '"' else typed


def holds(text: str, body: Body | None, others: Iterable[str]) -> bool:
    wanted = _folded(text)
    return any(wanted in _folded(each) for each in others) or any(
        wanted in _folded(each) for each in (_readings(body) if body else ())
    )


def _folded(text: str) -> str:
    """The Turkish dotted I stays as it is, since its lower case would be two characters."""
    lowered = "İ".join(part.lower() for part in normalize("NFC", text).split("İ"))
    return lowered.replace("ς", "\N{GREEK SMALL LETTER SIGMA}")


def _readings(body: Body) -> Iterator[str]:
    """Yields the body's text, and then what it reads as once its escapes are undone."""
    charsets = ["utf-8", _USUAL_LEGACY_CHARSET]
    with suppress(Unreadable):
        decode(b"-", encoding := encoding_of(body), "replace")  # This refuses a charset that is unknown.
        charsets[0] = encoding
    for charset in charsets[: 1 if body.data.isascii() and b"%" not in body.data else 2]:
        text = body.data.decode(charset, "replace")
        for each in dict.fromkeys([text, unquote_plus(text, charset), html.unescape(text)]):
            yield each
            if "\\" in each:  # JSON may hold JSON in a string.
                yield (once := _without_json_escapes(each))
                yield _without_json_escapes(once)
                yield html.unescape(once)


def _without_json_escapes(text: str) -> str:
    return _JSON_ESCAPES.sub(lambda found: str(json.loads(f'"{found[0]}"')), text)


def pattern_of(text: str) -> TextPattern:
    """Returns what PostgreSQL looks for. It may match more than `holds` does, so a long text's start is enough."""
    start = _folded(text)[:_MOST_PATTERN_CHARS]
    word = max(re.findall("[a-z0-9]+", start), key=len, default="")
    return TextPattern(word, "".join(map(_any_spelling, start)))


def _any_spelling(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    cases = {character, character.upper(), *("ς" if character.upper() == "Σ" else "")}
    forms = cases | {normalize("NFD", each) for each in cases}
    spellings = {_in_escape_format(each) for form in forms for each in _spellings(form)}
    return f"(?:{'|'.join([*sorted(spellings), _ENTITY, *_IN_CONTEXT.get(character, ())])})"


def _spellings(form: str) -> Iterator[bytes]:
    units = form.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    in_json = {form, json.dumps(form)[1:-1], "".join(f"\\u{unit}" for unit in units), form.replace("/", "\\/")}
    for text in in_json | {json.dumps(each)[1:-1] for each in in_json}:
        for data in {text.encode(errors="replace"), text.encode(_USUAL_LEGACY_CHARSET, "ignore")} - {b""}:
            yield from (data, quote(data, safe="").encode(), "".join(f"%{byte:02x}" for byte in data).encode())
            yield data.replace(b" ", b"+")


def _in_escape_format(data: bytes) -> str:
    """Returns a regular expression for the bytes as PostgreSQL's `encode(…, 'escape')` writes them, in lower case."""
    text = "".join(f"\\{byte:03o}" if byte > 127 else "\\\\" if byte == ord("\\") else chr(byte) for byte in data)
    return re.sub(r"[^\w%]", r"\\\g<0>", text.lower())
