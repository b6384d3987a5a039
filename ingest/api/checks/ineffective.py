"""Finds settings that are valid but can never take effect, so that they are refused when they are saved.

The models do not check this, since they must still read what was saved before a rule existed. For the same reason a
request is refused only for a problem that it brings in.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from ingest.errors import Problem, refuse_any
from ingest.receiving.metadata import MetadataPolicy
from shared.actions.base import Step
from shared.actions.catalogue import step_for
from shared.actions.enrich import Enrich
from shared.actions.filter import Filter
from shared.actions.labels import hidden_labels
from shared.actions.mask import MASKED, Mask
from shared.actions.mask_gaps import cut_and_written_again, moved_out_of_reach
from shared.actions.plan import Chain
from shared.actions.reshape import Reshape
from shared.actions.template import Template
from shared.actions.transform import Transform
from shared.expressions.analysis import references
from shared.expressions.references import ROOTS, Comparison, Path, References, header_name
from shared.expressions.work_limit import ExpressionFailed, limited
from shared.model.action import Action
from shared.model.pipeline import PipelineSettings
from shared.model.subscriber import SubscriberSettings
from shared.model.urls import basic_authorization
from shared.store.configuration.pipelines import StoredPipeline

_NO_FIELD = {
    r"^[\s$.\[\]*,;'\"/]*$": "names no field",
    r"\[\s*(\?|-\d+]|\d*:\d*])|==|\|\|": "is an expression, but a field is a dotted path such as items[*].sku",
}
_ONE_COPY = re.compile(r"(?:^|[,;\s])(?:\$\.)?((?:query|body|payload)\.)", re.IGNORECASE)
_HIDES_ONE_COPY = "would hide only one copy, since acceptGet keeps a parameter in both the query and the body"
_NO_PLAIN_FIELD = {
    r"[,;\r\n]": "holds several fields; give each as an entry of its own",
    r"(?<!\[)\*|\.\.": "holds a wildcard, which only a mask takes; arrays are passed through without one",
    r"^['\"./]|\[['\"]|\.\"": "must be a dotted path without quotes, such as user.id",
}


def refuse_ineffective(
    old: StoredPipeline, new: StoredPipeline, fields: Mapping[str, str], *, short_form: bool = False
) -> None:
    """`fields` gives each subscriber's place in the request. `short_form` says that it has `actionConfig`."""
    before, after = _Checker(old.settings), _Checker(new.settings)
    problems = _new_among(after.pipeline_problems(), before.pipeline_problems())
    if short_form and len(new.settings.actions) == 1:
        problems = [(field.replace("actions[0].config", "actionConfig"), message) for field, message in problems]
    for id_, subscriber in new.subscribers.items():
        earlier = old.subscribers.get(id_)
        if found := list(after.subscriber_problems(subscriber.settings)):
            found = _new_among(found, before.subscriber_problems(earlier.settings) if earlier else ())
            within = fields.get(id_, f"subscribers[id={id_}].")
            problems += [(within + field, message) for field, message in found]
    refuse_any(problems)


def refuse_ineffective_actions(pipeline: PipelineSettings, actions: list[Action], name: str) -> None:
    """For a subscriber's actions, which the request has under this name."""
    refuse_any(
        [(field.replace("actions", name, 1), text) for field, text in _Checker(pipeline).own_action_problems(actions)]
    )


def _new_among(problems: Iterable[Problem], earlier: Iterable[Problem]) -> list[Problem]:
    known = {message for _, message in earlier}
    return [(field, message) for field, message in problems if message not in known]


class _Checker:
    def __init__(self, settings: PipelineSettings) -> None:
        self._settings, chain = settings, Chain(settings.actions)
        self._steps, self._masks = [step_for(each, ignore_unknown=True) for each in settings.actions], chain.masks
        self._is_text = bool(chain.template and not chain.template.is_json)
        self._metadata = MetadataPolicy("", settings, chain.masks)
        self._own_action_problems: dict[tuple[Action, ...], list[Problem]] = {}

    def pipeline_problems(self) -> Iterator[Problem]:
        for index, name in enumerate(self._settings.forward_headers):
            if not self._metadata.may_forward(name.lower()):
                yield f"forwardHeaders[{index}]", f"{name} is a secret or Fanpost's own, and is never passed on"
        yield from self._receiving_problems()
        yield from self._action_problems(self._settings.actions, [])

    def own_action_problems(self, actions: list[Action]) -> list[Problem]:
        """For a subscriber's actions. Many subscribers often have the same."""
        if (key := tuple(actions)) not in self._own_action_problems:
            self._own_action_problems[key] = self._action_problems(actions, self._steps)
        return self._own_action_problems[key]

    def _action_problems(self, actions: Sequence[Action], before: Sequence[Step]) -> list[Problem]:
        try:
            return limited(lambda: list(self._problems_of_each(actions, before)))
        except ExpressionFailed:
            return [("actions", "move too many values for the masks after them to be checked; put the masks first")]

    def _problems_of_each(self, actions: Sequence[Action], before: Sequence[Step]) -> Iterator[Problem]:
        steps = [step_for(each, ignore_unknown=True) for each in actions]
        earlier = list(before)
        for index, step in enumerate(steps):
            if texts := [each for each in earlier if isinstance(each, Template) and not each.is_json]:
                advice = "give that template to the subscribers instead" if texts[0] in before else "put it first"
                message = f"follows a template that writes {texts[0].content_type}, which has no fields; {advice}"
                yield f"actions[{index}].type", f"{actions[index].type} {message}"
            if isinstance(step, Mask):
                yield from ((f"actions[{index}].config.fields", each) for each in _mask_problems(step, before, steps))
            if isinstance(step, Template):
                for message in _template_problems(step, earlier, steps[index:]):
                    yield f"actions[{index}].config.template", message
                # The masks after a template also run before it.
                earlier += [each for each in steps[index:] if isinstance(each, Mask)]
            for field, message in self._step_problems(step, earlier):
                yield f"actions[{index}].config.{field}", message
            earlier.append(step)

    def _receiving_problems(self) -> Iterator[Problem]:
        settings, preset = self._settings, self._metadata.preset
        for field, expression in (("eventTypeFrom", settings.event_type_from), ("idFrom", settings.id_from)):
            for path in sorted(references(expression).paths) if expression else ():
                yield from ((field, message) for message in self._path_problems(path))
        if settings.id_from and references(settings.id_from).paths <= {("eventType",)}:
            yield "idFrom", "reads nothing that tells one webhook from another, so it could find no repeat"
        if settings.id_from and preset.signs_only_id:
            yield "idFrom", f"cannot replace the id of {preset.title}, which keeps a signature from being used twice"
        if settings.accept_get and not preset.verifies_get:
            yield "acceptGet", f"cannot work with {preset.title}, whose signature does not cover a GET's query"
        if settings.retention_days and (settings.body_retention_days or 0) > settings.retention_days:
            yield "bodyRetentionDays", "is longer than retentionDays, after which the whole job is deleted"

    def subscriber_problems(self, settings: SubscriberSettings) -> Iterator[Problem]:
        if settings.when:
            # After a template that writes no JSON, a condition sees the payload with the masks applied.
            earlier = self._masks if self._is_text else self._steps
            yield from (("when", message) for message in self._reading_problems(references(settings.when), earlier))
        yield from self.own_action_problems(settings.actions)
        if settings.event_types:
            yield from self._event_type_problems(settings.event_types)
        if settings.order_key:
            yield from (("orderKey", message) for message in _field_problems(settings.order_key))
            yield from (
                ("orderKey", message) for message in self._path_problems(tuple(settings.order_key.split(".", 1)))
            )
        names = Counter(name.lower() for name in settings.headers)
        yield from (("headers", f"has {name} twice") for name, count in names.items() if count > 1)
        if "authorization" in names and settings.url and basic_authorization(settings.url):
            yield "headers", "has Authorization, so the user and password in the URL would never be sent"

    def _event_type_problems(self, patterns: Sequence[str]) -> Iterator[Problem]:
        if self._hides_event_type:
            yield "eventTypes", "can match nothing, since one of the pipeline's masks hides the event type"
        for index, pattern in enumerate(patterns):
            if re.search(r"[,;] |\*[,;]|,\w+\.", pattern):
                yield f"eventTypes[{index}]", f"{pattern!r} holds several event types; give each as an entry of its own"

    @cached_property
    def _hides_event_type(self) -> bool:
        if expression := self._settings.event_type_from:
            fields = {".".join(path) for path in references(expression).paths}
        else:
            fields = set(self._metadata.preset.event_fields)
        return bool(fields) and fields <= hidden_labels(self._settings).event_type

    def _step_problems(self, step: Step, earlier: Sequence[Step]) -> Iterator[Problem]:
        match step:
            case Filter() | Reshape() | Template():
                name = "when" if isinstance(step, Filter) else "expression" if isinstance(step, Reshape) else "template"
                yield from ((name, message) for message in self._reading_problems(step.references, earlier))
            case Mask(fields=fields) | Transform(fields=fields):
                for index, field in enumerate(fields):
                    if self._settings.accept_get and isinstance(step, Mask) and (part := _ONE_COPY.search(field)):
                        yield f"fields[{index}]", f"{field!r} {_HIDES_ONE_COPY}; leave out {part[1]!r}"
                    for message in _field_problems(field, is_mask=isinstance(step, Mask)):
                        yield f"fields[{index}]", message

    def _reading_problems(self, found: References, earlier: Sequence[Step]) -> Iterator[str]:
        for path in sorted(found.paths):
            yield from self._path_problems(path)
        for comparison in found.comparisons:
            yield from self._comparison_problems(comparison, earlier)
        for root, *keys in sorted(found.operands):
            name = ".".join([root, *keys])
            if root != "body":
                yield f"calculates with {name}, which is always text; use to_number(), or float in a template"
            elif _is_masked(keys, earlier):
                yield f"calculates with {name}, which a mask has hidden by then"

    def _path_problems(self, path: Path) -> Iterator[str]:
        match path:
            case ("headers", name, *_) if not self._metadata.stores_header(header_name(name)):
                yield f"reads the header {name}, which is never kept, since it may hold a credential or a signature"
            case ("query", name, *_) if not self._metadata.stores_parameter(name):
                yield f"reads the parameter {name}, which is never kept, since its name suggests a credential"
            case ("headers" | "query", _, _, *_) | ("eventType", _, *_):
                yield f'reads {".".join(path)}, but that lies inside text; a name with a dot goes in "double quotes"'

    def _comparison_problems(self, comparison: Comparison, earlier: Sequence[Step]) -> Iterator[str]:
        (root, *keys), constant = comparison
        name = ".".join(comparison.path)
        if constant is None or constant == MASKED or root not in ROOTS:
            return
        if root != "body" and (keys or root == "eventType") and not isinstance(constant, str):
            yield f"compares {name}, which is always text, with something else; use 'single quotes' or to_number()"
        if root == "body":
            if _is_masked(keys, earlier):
                yield f"compares {name}, which a mask has hidden by then; test it in a filter that comes first"
        elif keys and any(mask.mask_text(root, keys[0], "") for mask in self._masks):
            yield f"compares {name}, which a mask hides as soon as the webhook arrives"


def _mask_problems(mask: Mask, before: Sequence[Step], own: Sequence[Step]) -> Iterator[str]:
    """`before` has the pipeline's steps if the mask is a subscriber's."""
    if gap := moved_out_of_reach([*before, *own], mask, len(before)):
        place, also = (f"`{gap.place}`", f"mask `{gap.place}` too, or ") if gap.place else ("the whole body", "")
        is_pipelines = any(step.flows for step in before)
        mover = "the pipeline's reshape or template" if is_pipelines else "a reshape"
        advice = (
            "mask it in the pipeline, or give that action to the subscribers" if is_pipelines else "put this mask first"
        )
        yield f"cannot hide `{gap.name}`, which {mover} has put into {place} by then; {also}{advice}"


def _template_problems(template: Template, earlier: Sequence[Step], later: Sequence[Step]) -> Iterator[str]:
    masks_before, masks_after = ([each for each in steps if isinstance(each, Mask)] for steps in (earlier, later))
    if masks_after and (gap := cut_and_written_again(template, masks_before, masks_after)):
        yield (
            f"cuts or calculates with {gap.name} for a masked field, and also writes it into `{gap.place}`, where "
            f"no mask could recognise it; mask `{gap.place}` too, or mask the value by its own name"
        )


def _is_masked(keys: Sequence[str], earlier: Sequence[Step]) -> bool:
    """A change to the body may fill a masked field again, so the masks before one count only through a template."""
    changes = [index for index, step in enumerate(earlier) if step.effect == "rebuilds" or isinstance(step, Enrich)]
    last = changes[-1] if changes else -1
    if any(isinstance(step, Mask) and step.hides(*keys) for step in earlier[last + 1 :]):
        return True
    if not (
        keys and changes and isinstance(earlier[last], Template) and any(isinstance(each, Mask) for each in earlier)
    ):
        return False
    sources = [each.source for each in earlier[last].flows if each.target == tuple(keys)]
    return bool(sources) and all(
        source[0] == "body" and source[-1] == keys[-1] and _is_masked(source[1:], earlier[:last]) for source in sources
    )


def _field_problems(field: str, *, is_mask: bool = False) -> Iterator[str]:
    for pattern, problem in (_NO_FIELD if is_mask else _NO_FIELD | _NO_PLAIN_FIELD).items():
        if re.search(pattern, field):
            yield f"{field!r} {problem}"
            return
