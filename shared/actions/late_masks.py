"""Applies masks that were saved or removed after a job was accepted, whenever its bodies are sent or shown.

The result is made again, by running the job's own actions on the masked payload. That finds a value wherever a reshape
has put it, and touches nothing else.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from shared.actions.base import Draft
from shared.actions.filter import Filter
from shared.actions.mask import Mask
from shared.actions.masked_values import (
    conceal,
    conceal_equal,
    holds_any,
    telltale_words,
    values_hidden_by,
    values_lost,
)
from shared.actions.plan import Chain, Plan
from shared.actions.plugin import Plugin
from shared.actions.process import Run, Webhook, apply_step, run_steps
from shared.body.reading import Body, read
from shared.body.spans import keep_elements
from shared.body.syntax import Unreadable
from shared.body.values import dump, parse
from shared.model.expressions import ExpressionFailed, kept_elements
from shared.model.pipeline import Action

_A_MASK = Chain([Action(type="mask", config={"fields": ["any"]})])


class Masked(NamedTuple):
    payload: Body | None
    """None if it may still hold a value that was to be hidden."""
    outgoing: Body | None
    """What may be sent. None if it may hold such a value, and cannot be made again without it."""
    telltale_words: frozenset[str] = frozenset()
    """An answer that holds one of these may repeat a hidden value."""


class LateMasks(NamedTuple):
    """Plain data, so that it can be handed to another process."""

    fields: tuple[str, ...]
    """To be masked in the payload, the headers and the query."""
    result_fields: tuple[str, ...]
    """To be masked in a result that has been made again."""
    moving_plans: tuple[Plan, ...]
    """Each moves values, and then masks one field."""
    own_plan: Plan
    """The actions that made the job's result. For a job of the first release this is a guess, which is checked."""
    in_force: bool
    """Whether the pipeline still has any of these masks."""

    @property
    def mask(self) -> Mask:
        return _mask(self.fields)

    def mask_context(self, context: str) -> str:
        parts = parse(context)
        for part in ("headers", "query"):
            parts[part] = {key: self.mask.mask_text(part, key, value) for key, value in parts[part].items()}
        return dump(parts)

    def apply(self, webhook: Webhook, result: Body | None, *, has_run: bool = True) -> Masked | None:
        """Returns None for a body that a mask cannot read, unless the masks have all been removed.

        `has_run` says whether the job's own actions ran to their end.
        """
        try:
            payload = _A_MASK.read(webhook.body).text
            result_text = read(result).text if result else payload
        except Unreadable:
            return None if self.in_force else Masked(webhook.body, result or webhook.body)
        context = self.mask_context(webhook.context)
        runs = [_run_without_plugins(plan, webhook, payload) for plan in self.moving_plans]
        # A mask that finds its field in the stored result was written for that result, and needs no help from values.
        foreign = [
            run for plan, run in zip(self.moving_plans, runs, strict=True) if not plan.chain.masks[0].edits(result_text)
        ]
        to_send, to_show = _moved_values(foreign), _moved_values(runs)
        in_result = values_hidden_by(self.mask, result_text) if result else set()
        in_payload = values_hidden_by(self.mask, payload)
        if self.own_plan.chain.has_reshape or self.own_plan.chain.has_plugin:
            to_show |= in_result - in_payload
        masked, is_safe_to_send = self._mask_payload(payload, context, to_send)
        shown, is_safe_to_show = (
            (masked, is_safe_to_send) if to_show == to_send else self._mask_payload(payload, context, to_show)
        )
        hidden = in_payload | in_result | to_show
        hidden |= values_lost(webhook.context, context)
        if result:
            original = Draft(webhook.job_id, payload, webhook.context, True)
            outgoing = self._mask_result(result_text, original, Draft(webhook.job_id, masked, context, True), hidden)
        else:
            outgoing = masked
        is_safe_to_show &= has_run or all(run.found_all for run in runs)
        return Masked(
            _edited(webhook.body, payload, shown) if is_safe_to_show else None,
            _edited(result or webhook.body, result_text, outgoing) if is_safe_to_send and outgoing else None,
            telltale_words(hidden),
        )

    def _mask_payload(self, payload: str, context: str, moved: set[str]) -> tuple[str, bool]:
        """Returns the masked payload, and whether it is certain to be free of the values that an action moved."""
        masked, found = conceal_equal(payload, moved)
        masked = conceal([self.mask], masked)
        return masked, found and not holds_any(masked + context, moved)

    def _mask_result(self, result: str, original: Draft, masked: Draft, hidden: set[str]) -> str | None:
        public = masked.text + masked.context
        if (
            not self.own_plan.chain.has_plugin
            and _rerun(self.own_plan.chain, original, masked)
            and original.text == result
        ):
            return conceal([_mask(self.result_fields)], masked.text)
        # The result cannot be made again. It may go out if its own fields' names cover all that is hidden.
        result = conceal([self.mask], result)
        return None if holds_any(result, hidden, unless_in=public) else result


@lru_cache(1000)
def _mask(fields: tuple[str, ...]) -> Mask:
    return Mask.model_construct(fields=list(fields))  # Together they may exceed one mask's limit.


def _moved_values(runs: list[Run]) -> set[str]:
    return set[str]().union(*(run.moved_values for run in runs))


def _edited(body: Body, text: str, edited: str) -> Body:
    return body if edited == text else body.with_json(edited)


def _rerun(chain: Chain, original: Draft, masked: Draft) -> bool:
    """Runs the actions on both drafts, and returns whether they all succeeded.

    A filter decides by the original, so that both drafts keep the same elements of an array.
    """
    for _, step in chain.steps:
        try:
            kept = isinstance(step, Filter) and kept_elements(step.when, original.scope)
        except ExpressionFailed:
            return False
        for draft in (original, masked):
            if isinstance(kept, list):
                draft.rewrite(keep_elements(draft.text, kept))
            elif step.effect != "checks":
                if not isinstance(text := apply_step(step, draft), str):
                    return False
                draft.rewrite(text)
    return True


def _run_without_plugins(plan: Plan, webhook: Webhook, text: str) -> Run:
    """Plug-ins are installed only beside ingest and splitters, and may have been removed since."""
    steps = [(name, step) for name, step in plan.chain.steps if not isinstance(step, Plugin)]
    run = run_steps(steps, Draft(webhook.job_id, text, webhook.context, True), follows_values=True)
    return run._replace(found_all=run.found_all and not plan.chain.has_plugin)
