"""The content types that a template can write, and how a value is escaped at each place in them.

The template's own text decides the place, such as inside a JSON string. An escaped value never leaves its place, so
the place of every value is known when the template is compiled.
"""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable, Mapping
from json.encoder import encode_basestring
from typing import Any, NamedTuple
from urllib.parse import quote_plus
from xml.parsers import expat

from jinja2 import nodes

from shared.actions.templating.text import JsonText, UrlText, as_json, as_text, present
from shared.body.spans import STRING
from shared.body.syntax import Unreadable, check_json
from shared.expressions.work_limit import ExpressionFailed, spend

Writer = Callable[[Any], str]

_MEDIA_TYPE = re.compile(r"""([\w.+-]+/[\w.+-]+)(?: *; *[\w-]+=(?:[\w.+/-]+|"[ !#-\[\]-~]*"))*""", re.ASCII)
_OTHER_CHARSET = re.compile(r'; *charset=(?!"?utf-?8\b)', re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")
_URL_CHARS_PER_STEP = 8
_SCRIPT_URL = re.compile(r"(?:javascript|vbscript|data(?!:image/(?!svg))):", re.IGNORECASE)

# These marks stand in a result until it is finished. No value holds one, since values' control characters are escaped.
JSON_FIELD = "\x01"
"""Begins the value of a form's field that holds JSON."""
_NO_ELEMENTS = "\x02"
_NO_STRINGS = "\x03"

JSON_IN_FIELD = rf'(?:{STRING}|[^&"])*+'
_FIELD = re.compile(rf"([^&{JSON_FIELD}]*)(?:{JSON_FIELD}({JSON_IN_FIELD}))?")
_NOT_URL_ENCODED = re.compile(r"%(?![0-9a-fA-F]{2})|[^\w%+.~-]+", re.ASCII)


class Place(NamedTuple):
    name: str
    """For messages."""
    writer: Writer | None
    """None if no escaping makes a value safe here."""
    exits: Mapping[str, str] = {}
    """Patterns in the template's own text, each with the place that follows it."""


class Format(NamedTuple):
    places: Mapping[str, Place]
    """A template begins at `start`."""
    finish: Callable[[str], str] = lambda text: text
    """Returns the result as it is sent. Raises ExpressionFailed for a malformed one."""

    def follow(self, place: str, text: str) -> tuple[str, list[tuple[str, str]]]:
        """Returns the place after some of the template's own text, and its pieces as written, each after its place."""
        pieces, position = [], 0
        while True:
            exits = self.places[place].exits
            pattern = "|".join(f"({each})" for each in exits) or "(?!)"
            found = re.compile(pattern, re.IGNORECASE | re.DOTALL).search(text, position)
            piece = text[position : found.end() if found else None]
            if self.places[place].writer is in_string:  # People break a long message into lines.
                piece = _CONTROL_CHARACTER.sub(lambda control: in_string(control[0]), piece)
            pieces.append((place, piece))
            if not found:
                return place, pieces
            place, position = list(exits.values())[(found.lastindex or 1) - 1], found.end()


def json_value(value: Any) -> str:
    return as_text(value) if type(value) is JsonText else as_json(value)


def in_string(value: Any) -> str:
    return encode_basestring(as_text(value))[1:-1]


def whole_string(value: Any) -> str:
    """For a value that fills a JSON string alone. There, `"{{ text | tojson }}"` means the same as without quotes."""
    if type(value) is JsonText and _ONE_STRING.fullmatch(as_text(value)):
        return value[1:-1]
    return in_string(value)


def elements(values: Any, separator: str) -> JsonText:
    """For a join that stands among the elements of an array."""
    return JsonText(separator.join(map(json_value, present(values))) or _NO_ELEMENTS)


def strings(values: Any, separator: str) -> str:
    """For a join whose separator ends one string of an array and begins the next."""
    return separator.join(map(in_string, values)) if present(values) else _NO_STRINGS


def _in_html(value: Any) -> str:
    return html.escape(as_text(value))


def url_start(value: Any) -> str:
    """For a value that begins a link. Browsers ignore white space and control characters in its scheme."""
    if _SCRIPT_URL.match(_CONTROL_CHARACTER.sub("", as_text(value)).lstrip()):
        raise ExpressionFailed("a link would run a script, since its scheme is javascript, vbscript or data.")
    return _in_html(value)


def _in_xml(value: Any) -> str:
    """A parser would turn a carriage return into a line feed, and white space in an attribute into spaces."""
    return _in_html(value).replace("\r", "&#13;").replace("\n", "&#10;").replace("\t", "&#9;")


def url_encoded(text: str) -> str:
    spend(len(text) / _URL_CHARS_PER_STEP)
    return quote_plus(text, errors="backslashreplace")


def _in_form(value: Any) -> str:
    return as_text(value) if type(value) is UrlText else url_encoded(as_text(value))


def is_ampersand(value: nodes.Node) -> bool:
    """Finds {{ '&' if not loop.last }}, which separates a form's fields."""
    if not isinstance(value, nodes.CondExpr):
        return False
    branches = (each.value if isinstance(each, nodes.Const) else None for each in (value.expr1, value.expr2) if each)
    return {each for each in branches if each != ""} == {"&"}


def _finish_form(text: str) -> str:
    """Drops the white space around each field, and encodes the template's own text."""
    fields = []
    for plain, json_text in _FIELD.findall(text):
        if plain.strip():
            parts = (
                _NOT_URL_ENCODED.sub(lambda raw: url_encoded(raw[0]), each) for each in plain.strip().split("=", 1)
            )
            fields.append("=".join(parts) + (json_text and url_encoded(_finish_json(json_text.strip()))))
    return "&".join(fields)


def _finish_json(text: str) -> str:
    """An empty join takes one comma with it."""
    first, *others = text.replace(f'"{_NO_STRINGS}"', _NO_ELEMENTS).replace(_NO_STRINGS, "").split(_NO_ELEMENTS)
    pieces = [first]
    for after in others:
        if (before := pieces[-1].rstrip()).endswith(","):
            pieces[-1:] = before[:-1], after
        else:
            pieces.append(after.lstrip().removeprefix(","))
    text = "".join(pieces)
    try:
        check_json(text.encode(errors="backslashreplace"))
    except Unreadable as error:
        raise ExpressionFailed(f"the result {_json_problem(text, error)}.") from None
    return text


def _json_problem(text: str, refusal: Unreadable) -> str:
    if refusal.code == "too_deep":
        return "is nested too deeply"
    try:
        json.loads(text, parse_int=len)
    except json.JSONDecodeError as error:
        return f"is not valid JSON: {error.msg.removesuffix(' at')} at its line {error.lineno}, column {error.colno}"
    return str(refusal).removeprefix("The body ").removesuffix(".")


def _finish_xml(text: str) -> str:
    """XML allows nothing before its declaration."""
    text = text.lstrip() if text.lstrip().startswith("<?xml") else text
    parser = expat.ParserCreate("utf-8")
    parser.EntityDeclHandler = _refuse_entities
    try:
        parser.Parse(text.encode(errors="backslashreplace"), True)
    except expat.ExpatError as error:
        cause = f"{expat.ErrorString(error.code)} at its line {error.lineno}, column {error.offset + 1}"
        raise ExpressionFailed(f"the result is not valid XML: {cause}.") from None
    return text


def _refuse_entities(*_: Any) -> None:
    raise ExpressionFailed("the result declares an XML entity, whose expansion has no limit.")


_ONE_STRING = re.compile(STRING)
_STRING_EXITS = {r"\\.": "string", r"\\\Z": "escape"}
_AFTER_BACKSLASH = Place("after a backslash", None, {".": "string"})

JSON = Format(
    {
        "start": Place("outside quotes", json_value, {'"': "string"}),
        "string": Place("inside quotes", in_string, _STRING_EXITS | {'"': "start"}),
        "escape": _AFTER_BACKSLASH,
    },
    _finish_json,
)
XML = Format(
    {
        "start": Place("outside CDATA", _in_xml, {r"<!\[CDATA\[": "cdata"}),
        # Nothing can be escaped inside CDATA, so the section is closed for the value.
        "cdata": Place("inside CDATA", lambda value: f"]]>{_in_xml(value)}<![CDATA[", {"]]>": "start"}),
    },
    _finish_xml,
)
_HANDLER = r"(?<![\w-])(?:on\w+|srcdoc)\s*=\s*"
HTML = Format(
    {
        "start": Place(
            "outside tags",
            _in_html,
            {"<!--": "comment", r"<(?:script|style)\b": "code", r"<[a-z/]|<\Z": "tag"},
        ),
        "tag": Place(
            "inside a tag, outside quotes",
            None,
            {f'{_HANDLER}"': 'code"', f"{_HANDLER}'": "code'", '"': '"', "'": "'", ">": "start"},
        ),
        **{quote: Place("inside an attribute", _in_html, {quote: "tag"}) for quote in "\"'"},
        **{f"code{quote}": Place("inside an attribute that holds code", None, {quote: "tag"}) for quote in "\"'"},
        "code": Place("inside a script or a style sheet", None, {r"</(?:script|style)\b": "tag"}),
        "comment": Place("inside a comment", None, {"-->": "start"}),
    }
)
# A form's field may hold JSON, as in payload={"text": "…"}. It is written as JSON, and encoded whole at the end.
FORM = Format(
    {
        "start": Place("in a field", _in_form, {JSON_FIELD: "json"}),
        "json": Place("outside quotes", json_value, {'"': "string", "&": "start"}),
        "string": Place("inside quotes", in_string, _STRING_EXITS | {'"': "json"}),
        "escape": _AFTER_BACKSLASH,
    },
    _finish_form,
)
TEXT = Format({"start": Place("in text", as_text)})

_FORMATS = {
    r".*[/+]json": JSON,
    r".*[/+]xml": XML,
    r"text/html": HTML,
    r"application/x-www-form-urlencoded": FORM,
    r"text/(plain|markdown)": TEXT,
}


def format_of(content_type: str) -> Format:
    """Raises ValueError."""
    if not (parsed := _MEDIA_TYPE.fullmatch(content_type)):
        raise ValueError("must be a content type, such as application/json")
    if _OTHER_CHARSET.search(content_type):
        raise ValueError("may name only the charset utf-8, which is what a template writes")
    for pattern, found in _FORMATS.items():
        if re.fullmatch(pattern, parsed[1].lower()):
            return found
    raise ValueError(
        "must be JSON, XML, text/html, application/x-www-form-urlencoded, text/plain or text/markdown, "
        "since values are escaped only for those"
    )
