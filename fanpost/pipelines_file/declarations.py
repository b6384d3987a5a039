"""What a pipelines file declares, checked with the API's own models."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from pydantic import ValidationError

from fanpost.client.api import Failure, Record
from fanpost.client.lookup import suggestion
from fanpost.pipelines_file.variables import Substitution, Variables
from fanpost.pipelines_file.yaml_reading import Document, Mistake, StandIn, read_documents
from fanpost.terminal import counted, note
from fanpost.views.labels import is_temporary, with_display_urls
from shared.actions.catalogue import step_for
from shared.model.apply import PipelinesFile
from shared.model.pipeline import NewPipeline
from shared.model.problems import field_name, problems_of
from shared.model.secrecy import HIDDEN

_MOST_MISTAKES_SHOWN = 20
_OWNER = r"pipelines\[\d+\](?:\.subscribers\[\d+\])?"
_SECRET = re.compile(
    rf"{_OWNER}\.(?:sourceToken|headers\..+|tls\.\w+|auth\.client(?:Id|Secret)|source\.verifyToken"
    r"|(?:source\.|signAs\.)?secret(?:\[\d+\])?)"
)
_URL = re.compile(rf"{_OWNER}\.(?:url|auth\.tokenUrl|subscriberUrls\[\d+\])")


@dataclass(frozen=True)
class Declaration:
    name: str
    written: Record
    document: Document
    field: str
    variables: Variables
    """Its fields are named from the pipeline down."""

    def mistake(self, field: str, message: str) -> Mistake:
        """Returns a mistake at the line in the file that the pipeline's `field` came from."""
        place = f"{self.field}.{field}"
        return Mistake(self.document.line_of(place), f"{place}: {self.variables.redacted(message, field)}")


def read_declarations(data: bytes) -> list[Declaration]:
    """Raises an ExceptionGroup of mistakes, or a single one."""
    return _without_conflicts([each for document in _documents(data) for each in _declared_in(document)])


def read_for_trial(data: bytes, name: str) -> Declaration:
    """Returns one pipeline. A trial of its actions needs no secret and no URL, so their variables may be missing."""
    names = []
    for document in _documents(data):
        entries = _top_level(document, {}, lambda _: "")["pipelines"]
        for index, entry in enumerate(entries if isinstance(entries, list) else ()):
            names.append(str(entry.get("name")).strip() if isinstance(entry, dict) else "")
            if names[-1] == name.strip():
                return _without_conflicts(_declared_in(document, only=index))[0]
    raise Failure(f"The file has no pipeline {name!r}. {suggestion(name, names)}".strip())


def refused(declarations: Sequence[Declaration], details: Sequence[Record]) -> list[Mistake]:
    """Returns the server's problems with `pipelines[…]` as mistakes in the file."""
    places = [(re.fullmatch(r"pipelines\[(\d+)\]\.(.*)", each["field"]), each) for each in details]
    return [
        declarations[int(place[1])].mistake(place[2], each["message"])
        if place
        else Mistake(1, f"{each['field']}: {each['message']}")
        for place, each in places
    ]


@contextmanager
def reporting_mistakes(file_name: str, outcome: str) -> Iterator[None]:
    """Prints the mistakes that the block raises, and ends the command."""
    try:
        yield
    except (Mistake, ExceptionGroup) as error:
        mistakes = cast("Sequence[Mistake]", error.exceptions) if isinstance(error, ExceptionGroup) else [error]
        for mistake in sorted(mistakes, key=lambda each: each.line)[:_MOST_MISTAKES_SHOWN]:
            note(f"{file_name}:{mistake.line}: {with_display_urls(mistake.message)}")
        raise Failure(f"{outcome}: correct {counted(len(mistakes), 'mistake')}.") from None


def _documents(data: bytes) -> list[Document]:
    if not (documents := read_documents(data)):
        raise Mistake(1, "the file is empty: `fanpost export` shows what it should look like")
    return documents


def _top_level(document: Document, expected: dict[str, str], stand_in: StandIn | None) -> Record:
    value = document.value(expected, stand_in)
    if not isinstance(value, dict) or "pipelines" not in value:
        raise Mistake(document.line_of(""), "expected `pipelines:` at the top, with a list of pipelines under it")
    # As in a Compose file, x- keys are a place for anchors.
    return {name: each for name, each in value.items() if not name.startswith("x-") and name != "$schema"}


def _stand_in_for_trial(index: int) -> StandIn:
    def stand_in(field: str) -> str | None:
        if _URL.fullmatch(field):
            return f"https://unset.invalid/{'/'.join(re.findall(r'[0-9]+', field))}"
        return HIDDEN if _SECRET.fullmatch(field) or not field.startswith(f"pipelines[{index}].") else None

    return stand_in


def _declared_in(document: Document, only: int | None = None) -> list[Declaration]:
    expected: dict[str, str] = {}
    while True:
        value = _top_level(document, expected, None if only is None else _stand_in_for_trial(only))
        if only is not None:  # The placeholders keep its index, by which its lines are found.
            value["pipelines"] = [{"name": "-"}] * only + [value["pipelines"][only]]
        pipelines, errors = _validated(value)
        if not errors:
            return _declarations(document, pipelines, value["pipelines"])[only:]
        found = {
            field_name(each["loc"], within): each["type"]
            for within, error in errors
            for each in reversed(error.errors())
        }
        if found.keys() <= expected.keys():
            problems = [problem for within, error in errors for problem in problems_of(error, within)]
            raise ExceptionGroup("invalid", [_mistake(document, *problem) for problem in problems[:1000]])
        expected = found | expected


def _declarations(document: Document, pipelines: list[NewPipeline], written: list[Record]) -> list[Declaration]:
    by_pipeline: defaultdict[str, dict[str, Substitution]] = defaultdict(dict)
    for field, substitution in document.substitutions.items():
        pipeline, _, inner = field.partition(".")
        by_pipeline[pipeline][inner] = substitution
    if mistakes := list(_unbraced_variables(document)):
        raise ExceptionGroup("unbraced", mistakes)
    return [
        Declaration(each.name, entry, document, field := f"pipelines[{index}]", Variables(by_pipeline[field]))
        for index, (each, entry) in enumerate(zip(pipelines, written, strict=True))
    ]


def _unbraced_variables(document: Document) -> Iterator[Mistake]:
    """`$NAME` would be saved as that text. The message does not quote it, since it may be a real secret."""
    advice = "write a variable as ${NAME}; a value that really holds $ and a word must come from a variable"
    for field, text in document.texts_with_dollar.items():
        names = re.findall(r"(?<![\w$])\$([A-Za-z_]\w*)(?![^\s/?&@:;,])", text)
        is_secret = bool(_SECRET.fullmatch(field))
        if (is_secret or _URL.fullmatch(field)) and any(
            (name.isupper() and name in os.environ) or (is_secret and (name.isupper() or text == f"${name}"))
            for name in names
        ):
            yield Mistake(document.line_of(field), f"{field}: {advice}")


def _validated(value: Any) -> tuple[list[NewPipeline], list[tuple[str, ValidationError]]]:
    try:
        pipelines = PipelinesFile.model_validate(value, strict=True, by_name=False).pipelines
    except ValidationError as error:
        return [], [("", error)]
    errors = []
    for number, pipeline in enumerate(pipelines):
        actions = {f"actions[{index}].config": action for index, action in enumerate(pipeline.actions)}
        for place, subscriber in enumerate(pipeline.subscribers):
            actions |= {f"subscribers[{place}].actions[{n}].config": each for n, each in enumerate(subscriber.actions)}
        if short := pipeline.short_form_action():
            actions["actionConfig"] = short
        for field, action in actions.items():
            try:
                step_for(action)
            except ValidationError as error:
                errors.append((f"pipelines[{number}].{field}", error))
    return pipelines, errors


def _without_conflicts(declarations: list[Declaration]) -> list[Declaration]:
    if mistakes := list(_conflicts(declarations)):
        raise ExceptionGroup("conflicts", mistakes)
    return declarations


def _conflicts(declarations: list[Declaration]) -> Iterator[Mistake]:
    firsts: dict[str, Declaration] = {}
    for each in declarations:
        if (first := firsts.setdefault(each.name, each)) is not each:
            yield each.mistake("name", f"is already used on line {first.document.line_of(f'{first.field}.name')}")
        for long, short in (("subscribers", "subscriberUrls"), ("actions", "actionType")):
            if {long, short} <= each.written.keys():
                yield each.mistake(long, f"cannot be combined with {short}")
        for place, entry in enumerate(each.written.get("subscribers", ())):
            if is_temporary(entry) and not entry.get("name"):
                needed = "is required with expiresAfterIdleSeconds, or each apply would add the subscriber again"
                yield each.mistake(f"subscribers[{place}].name", needed)
        if "dryRun" in each.written:
            yield each.mistake("dryRun", "is not a setting; pass --dry-run")


def _mistake(document: Document, field: str, message: str) -> Mistake:
    pipeline = f"{field.partition('.')[0]}."
    own = {place: each for place, each in document.substitutions.items() if place.startswith(pipeline)}
    return Mistake(document.line_of(field), f"{field}: {Variables(own).redacted(message, field)}")
