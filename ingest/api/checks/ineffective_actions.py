"""Finds actions that could not do what they say, given their place in the list."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ingest.api.checks.ineffective_expressions import ExpressionChecker
from ingest.errors import Problem
from shared.actions.base import Step
from shared.actions.catalogue import step_for
from shared.actions.filter import Filter
from shared.actions.mask import Mask
from shared.actions.mask_gaps import cut_and_written_again, moved_out_of_reach
from shared.actions.reshape import Reshape
from shared.actions.template import Template
from shared.actions.transform import Transform
from shared.expressions.work_limit import ExpressionFailed, limited
from shared.model.action import Action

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


class ActionChecker:
    def __init__(self, expressions: ExpressionChecker, *, accepts_get: bool) -> None:
        self._expressions, self._accepts_get = expressions, accepts_get

    def problems(self, actions: Sequence[Action], before: Sequence[Step]) -> list[Problem]:
        """`before` has the pipeline's steps if the actions are a subscriber's."""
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

    def _step_problems(self, step: Step, earlier: Sequence[Step]) -> Iterator[Problem]:
        match step:
            case Filter():
                yield from (("when", each) for each in self._expressions.condition_problems(step.references, earlier))
            case Reshape() | Template():
                name = "expression" if isinstance(step, Reshape) else "template"
                yield from ((name, message) for message in self._expressions.problems(step.references, earlier))
            case Mask(fields=fields) | Transform(fields=fields):
                for index, field in enumerate(fields):
                    if self._accepts_get and isinstance(step, Mask) and (part := _ONE_COPY.search(field)):
                        yield f"fields[{index}]", f"{field!r} {_HIDES_ONE_COPY}; leave out {part[1]!r}"
                    for message in field_problems(field, is_mask=isinstance(step, Mask)):
                        yield f"fields[{index}]", message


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


def field_problems(field: str, *, is_mask: bool = False) -> Iterator[str]:
    for pattern, problem in (_NO_FIELD if is_mask else _NO_FIELD | _NO_PLAIN_FIELD).items():
        if re.search(pattern, field):
            yield f"{field!r} {problem}"
            return
