"""Applies a list of actions to a draft, and notes the values that they move into masked fields."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shared.actions.base import Draft, Step, Stop
from shared.actions.filter import Filter
from shared.actions.mask import MASKED, Mask
from shared.actions.masked_values import (
    mask_moved_values,
    parts_of,
    values_hidden_by,
    with_values_replaced,
)
from shared.actions.plan import Chain, Steps
from shared.body.spans import keep_elements
from shared.body.syntax import Unreadable
from shared.expressions.conditions import kept_elements
from shared.expressions.work_limit import ExpressionFailed, NeedsSandbox
from shared.model.causes import cause_of


class Run(NamedTuple):
    stop: Stop | None
    moved_values: set[str]
    """Masked values that may stand in the payload under other names."""
    found_all: bool
    """False if an action that moves values failed, so that some are unknown."""
    has_masked: bool
    """Whether a mask found one of its fields."""
    first_masks: int
    """How many masks ran before any other step."""
    after_first_masks: str


def run_steps(steps: Iterable[tuple[str, Step]], draft: Draft, *, follows_values: bool) -> Run:
    """Applies the steps in order. With `follows_values`, those after a stop run too, to find the values to mask."""
    stop, values, found_all, moved, has_masked = None, set[str](), True, False, False
    first_masks, after_first_masks = 0, draft.text
    for index, (name, step) in enumerate(steps):
        if moved and isinstance(step, Mask):
            values |= values_hidden_by(step, draft.text)
        moved |= follows_values and step.effect == "rebuilds"
        text = _apply(step, draft)
        if isinstance(text, str):
            # An earlier run of the actions may have masked the field already.
            has_masked |= isinstance(step, Mask) and (text != draft.text or (MASKED in text and bool(step.edits(text))))
            draft.rewrite(text)
            if isinstance(step, Mask) and index == first_masks:
                first_masks, after_first_masks = index + 1, text
            continue
        found_all &= step.effect != "rebuilds"
        stop = stop or Stop(text.status, text.cause and cause_of(name, text.cause))
        if not follows_values:
            break
    return Run(stop, values, found_all, has_masked, first_masks, after_first_masks)


def rerun(chain: Chain, original: Draft, masked: Draft, tails: Sequence[Steps] = ()) -> bool:
    """Runs the actions on both drafts, and returns whether they all succeeded.

    A filter decides by the original, so that both drafts keep the same elements of an array.

    A tail is a template and the actions after it. The values that its masks hide are also masked in the template's
    input, since the template may write them into other text too.
    """
    first_template = chain.from_template[0][1] if tails and chain.from_template else None
    for _, step in chain.steps:
        if step is first_template:
            _mask_template_input(masked, tails)
        try:
            kept = isinstance(step, Filter) and kept_elements(step.when, original.scope)
        except ExpressionFailed:
            return False
        for draft in (original, masked):
            if isinstance(kept, list):
                draft.rewrite(keep_elements(draft.text, kept))
            elif step.effect != "checks":
                if not isinstance(text := _apply(step, draft), str):
                    return False
                draft.rewrite(text)
    return True


def _mask_template_input(draft: Draft, tails: Sequence[Steps]) -> None:
    def trace(text: str, context: str = draft.context) -> set[str]:
        return moved_values_in(tails, draft.job_id, context, text)

    if not (hidden := trace(draft.text)):
        return
    parts = dict.fromkeys(parts_of(hidden, (draft.text, draft.context), trace), MASKED)
    text = mask_moved_values(draft.text, draft.context, hidden, [], trace)[0]
    draft.rewrite(with_values_replaced(text, parts), with_values_replaced(draft.context, parts))


def moved_values_in(chains: Iterable[Steps], job_id: str, context: str, payload: str) -> set[str]:
    """Returns the values that the chains move into masked fields, for a job with this context and payload."""
    runs = (run_steps(steps, Draft(job_id, payload, context, True), follows_values=True) for steps in chains)
    return set[str]().union(*(run.moved_values for run in runs))


def _apply(step: Step, draft: Draft) -> str | Stop:
    try:
        return step.apply(draft)
    except (ExpressionFailed, Unreadable) as error:
        return Stop("failed", str(error))
    except NeedsSandbox:
        raise
    except Exception as error:  # The error's message is left out: it might quote a masked value.
        return Stop("failed", f"the action raised {type(error).__name__}")
