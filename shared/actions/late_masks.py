"""Applies masks that were saved or removed after a job was accepted, whenever its bodies are sent or shown.

The result is made again, by running the job's own actions on the masked payload. That finds a value wherever a reshape
has put it, and touches nothing else.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from shared.actions.base import Draft, Step
from shared.actions.mask import MASKED, Mask, mask_of
from shared.actions.masked_echoes import fragments_of
from shared.actions.masked_values import apply_masks, holds_any, mask_moved_values, values_hidden_by, values_lost
from shared.actions.plan import Chain, Plan
from shared.actions.plugin import Plugin
from shared.actions.process import Webhook
from shared.actions.steps import moved_values_in, rerun, run_steps
from shared.body.reading import Body, read
from shared.body.syntax import Unreadable
from shared.body.values import dump, parse
from shared.model.action import Action

_MASKING_CHAIN = Chain([Action(type="mask", config={"fields": ["any"]})])
"""Used only to read a body, since it refuses those that a mask could not cover in full."""


class Masked(NamedTuple):
    payload: Body | None
    """None if it may still hold a value that was to be hidden."""
    outgoing: Body | None
    """What may be sent. None if it may hold such a value, and cannot be made again without it."""
    fragments: frozenset[str] = frozenset()
    """An answer that holds one of these may repeat a hidden value."""
    context: str = ""
    """The headers, query and event type, as further actions may see them."""


class _MovedValues(NamedTuple):
    values: set[str]
    are_all: bool
    """False if an action that moves values failed or could not be run, so that some are unknown."""


class LateMasks(NamedTuple):
    """Plain data, so that it can be handed to another process.

    A moving plan holds actions that move values, followed by a mask of one field.
    """

    fields: tuple[str, ...]
    """Masked in the headers, the query, and the payload as it is shown."""
    payload_fields: tuple[str, ...]
    """Masked in the payload from which the result is made again."""
    result_fields: tuple[str, ...]
    """Masked in the result that has been made again."""
    moving_plans: tuple[Plan, ...]
    foreign_plans: tuple[Plan, ...]
    """Those moving plans that move values otherwise than the job's own actions did."""
    own_plan: Plan
    """The actions that made the job's result."""
    is_own_plan_known: bool
    """False for a job of the first release, which did not record its actions."""
    in_force: bool
    """Whether the pipeline still has any of these masks."""

    @property
    def mask(self) -> Mask:
        return mask_of(self.fields)

    def mask_context(self, context: str) -> str:
        return mask_context(self.mask, context)

    def apply(self, webhook: Webhook, result: Body | None, *, has_run: bool = True) -> Masked | None:
        """Returns None for a body that a mask cannot read. `has_run` says whether the actions ran to their end."""
        # A result is not stored if it equals the payload, and a job of the first release had no template.
        template = self.own_plan.chain.template if has_run and self.is_own_plan_known else None
        result = result or (webhook.body if template else None)
        try:
            payload = _MASKING_CHAIN.read(webhook.body).text
            result_text = (template.text_of(result) if template else read(result).text) if result else payload
        except Unreadable:
            return None
        moved = _moved_values(self.moving_plans, webhook, payload)
        in_payload = values_hidden_by(self.mask, payload)
        in_result = values_hidden_by(self.mask, result_text) if result else in_payload
        # What a mask hides in a rebuilt result came from somewhere in the payload, perhaps under another name.
        sources = moved.values | (in_result - in_payload if self.own_plan.chain.rebuilds else set())
        shown = self._mask_payload(webhook, payload, self.mask, self.moving_plans, sources)
        outgoing = self._outgoing(webhook, payload, result_text)
        in_context = values_lost(webhook.context, context := self.mask_context(webhook.context))
        if outgoing and template:
            sent: Body | None = template.body_of(outgoing)
        else:
            sent = _edited(result or webhook.body, result_text, outgoing) if outgoing else None
        return Masked(
            _edited(webhook.body, payload, shown) if shown and (has_run or moved.are_all) else None,
            sent,
            fragments_of(in_payload | in_result | in_context | moved.values),
            without_hidden_event_type(webhook, context, payload, shown or "null"),
        )

    def _mask_payload(
        self, webhook: Webhook, payload: str, mask: Mask, plans: Sequence[Plan], values: set[str]
    ) -> str | None:
        """Returns None unless the masked payload is certain to be free of the values, which the plans have moved."""
        trace = partial(moved_values_in, [_without_plugins(plan) for plan in plans], webhook.job_id, webhook.context)
        masked, is_free = mask_moved_values(payload, self.mask_context(webhook.context), values, [mask], trace)
        return masked if is_free else None

    def _outgoing(self, webhook: Webhook, payload: str, result: str) -> str | None:
        # A mask that finds its field in the stored result fits that result, and needs no help from values.
        # That does not hold after a template, which may have written the value into other text too.
        chain = self.own_plan.chain
        plans = [plan for plan in self.foreign_plans if chain.from_template or not plan.chain.masks[0].edits(result)]
        mask, moved = mask_of(self.payload_fields), _moved_values(plans, webhook, payload).values
        if (masked := self._mask_payload(webhook, payload, mask, plans, moved)) is None:
            return None
        own_plans = [plan for plan in self.moving_plans if plan not in self.foreign_plans]
        tails = [plan.chain.from_template for plan in own_plans if plan.chain.from_template and not chain.has_plugin]
        context = without_hidden_event_type(webhook, self.mask_context(webhook.context), payload, masked)
        # The stored payload may have such a field masked already, while the result has its value under another name.
        if not (moved or tails or context != dump(parse(webhook.context)) or mask.edits(payload)):
            return apply_masks([mask_of(self.result_fields)], result)
        if not chain.has_plugin:
            original, remade = (
                Draft(webhook.job_id, payload, webhook.context, True),
                Draft(webhook.job_id, masked, context, True),
            )
            has_succeeded = rerun(chain, original, remade, tails)
            is_certain = self.is_own_plan_known and chain.rebuilds
            if has_succeeded and (is_certain or original.text == result):
                return apply_masks([mask_of(self.result_fields)], remade.text)
            if is_certain or (chain.rebuilds and not has_succeeded):
                return None
        return self._masked_by_name(result, payload + webhook.context, masked + context)

    def _masked_by_name(self, result: str, original: str, public: str) -> str | None:
        """For a result that cannot be made again. It may go out if it has every hidden value under a masked name."""
        hidden, masked = values_lost(original, public), apply_masks([self.mask], result)
        if self.own_plan.chain.rebuilds and not hidden <= values_lost(result, masked):
            return None
        return None if holds_any(masked, hidden, unless_in=public) else masked


def mask_context(mask: Mask, context: str) -> str:
    parts = parse(context)
    for part in ("headers", "query"):
        parts[part] = {key: mask.mask_text(part, key, value) for key, value in parts[part].items()}
    return dump(parts)


def without_hidden_event_type(webhook: Webhook, masked_context: str, payload: str, masked_payload: str) -> str:
    """The event type may be a copy of a masked value, a piece of one, or a longer text that holds one."""
    parts = parse(masked_context)
    if not (event_type := (parts.get("eventType") or "").strip().casefold()):
        return masked_context
    hidden = values_lost(dump(parse(webhook.context) | {"eventType": None}), dump(parts | {"eventType": None}))
    hidden |= values_lost(payload, masked_payload)
    is_made_of_one = any(event_type in each for each in hidden) or holds_any(dump(event_type), hidden)
    return dump(parts | {"eventType": MASKED}) if is_made_of_one or webhook.hides_event_type else masked_context


def _edited(body: Body, text: str, edited: str) -> Body:
    return body if edited == text else body.with_json(edited)


def _moved_values(plans: Sequence[Plan], webhook: Webhook, payload: str) -> _MovedValues:
    runs = [
        run_steps(_without_plugins(plan), Draft(webhook.job_id, payload, webhook.context, True), follows_values=True)
        for plan in plans
    ]
    are_all = all(run.found_all for run in runs) and not any(plan.chain.has_plugin for plan in plans)
    return _MovedValues(set[str]().union(*(run.moved_values for run in runs)), are_all)


def _without_plugins(plan: Plan) -> list[tuple[str, Step]]:
    """Plug-ins are installed only beside ingest and splitters, and may have been removed since."""
    return [(name, step) for name, step in plan.chain.steps if not isinstance(step, Plugin)]
