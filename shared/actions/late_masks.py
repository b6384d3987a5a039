"""Masks that were saved or removed after a job was accepted.

The job's stored bodies may still hold what these masks hide, so they are applied whenever a body is sent or shown.
A removed mask keeps applying to the jobs from before its removal, so that changing the actions reveals nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from pydantic import TypeAdapter

from shared.actions.base import Draft
from shared.actions.mask import Mask
from shared.actions.masked_values import conceal, conceal_derived, conceal_equal, values_hidden_by
from shared.actions.plan import Chain, Plan
from shared.actions.plugin import Plugin
from shared.actions.process import Run, Webhook, run_steps
from shared.body.reading import Body, read
from shared.body.syntax import Unreadable
from shared.model.base import Model
from shared.model.pipeline import Action

_ONLY_MASKS = Chain([Action(type="mask", config={"fields": ["any"]})])


class MaskPeriod(Model):
    """The pipeline's versions in which a mask was among its actions."""

    actions: list[Action]
    """A mask of one field or, for masks that follow a reshape or a plug-in, the actions up to the last of them."""
    since: int
    until: int | None = None


MASK_PERIODS = TypeAdapter(list[MaskPeriod])


def updated_periods(periods: Sequence[MaskPeriod], actions: list[Action], version: int) -> list[MaskPeriod]:
    """Returns a pipeline's periods once it has these actions, from this version on."""
    current = {each.model_dump_json(include={"actions"}): each for each in _periods_from(actions, version)}
    ended = []
    for period in periods:
        if (key := period.model_dump_json(include={"actions"})) not in current:
            ended.append(period.model_copy(update={"until": period.until or version}))
        elif period.until is None:
            current[key] = period
    return [*ended, *current.values()]


def _periods_from(actions: list[Action], version: int) -> Iterator[MaskPeriod]:
    steps = [step for _, step in Chain(actions).steps]
    first_move = next((index for index, step in enumerate(steps) if step.effect == "rebuilds"), len(steps))
    for step in steps[:first_move]:
        for field in step.fields if isinstance(step, Mask) else ():
            yield MaskPeriod(actions=[Action(type="mask", config={"fields": [field]})], since=version)
    if later := [index for index, step in enumerate(steps) if index > first_move and isinstance(step, Mask)]:
        writers = [
            action for action, step in zip(actions[: later[-1] + 1], steps, strict=False) if step.effect != "checks"
        ]
        yield MaskPeriod(actions=writers, since=version)


class Masked(NamedTuple):
    payload: Body
    result: Body | None
    values: set[str]
    """The values that were hidden, in the form of `values_hidden_by`."""
    is_certain: bool
    """False if the payload may still hold a value that was to be hidden."""


class LateMasks(NamedTuple):
    """Plain data, so that it can be handed to another process."""

    fields: tuple[str, ...]
    moving_plans: tuple[Plan, ...]
    """Actions that move values before they mask them."""
    in_force: bool
    """Whether the pipeline still has any of them."""

    @property
    def mask(self) -> Mask:
        return _mask(self.fields)

    def apply(self, webhook: Webhook, result: Body | None, *, has_run: bool = True) -> Masked | None:
        """Returns None for a body that cannot be masked, unless the masks have all been removed.

        `has_run` says whether the job's own actions ran to their end.
        """
        try:
            payload_text = _ONLY_MASKS.read(webhook.body).text
            result_text = result and read(result).text
        except Unreadable:
            return None if self.in_force else Masked(webhook.body, result, set(), True)
        runs = [_run_without_plugins(plan, webhook, payload_text) for plan in self.moving_plans]
        moved = set[str]().union(*(run.moved_values for run in runs))
        named = values_hidden_by(self.mask, payload_text)
        if result_text:
            moved |= values_hidden_by(self.mask, result_text) - named
        concealed, found = conceal_equal(payload_text, moved)
        concealed = conceal([self.mask], concealed)
        if result and result_text:
            masked = conceal_derived(conceal([self.mask], result_text), named | moved, concealed)
            result = result if masked == result_text else result.with_json(masked)
        payload = webhook.body if concealed == payload_text else webhook.body.with_json(concealed)
        return Masked(payload, result, named | moved, found and (has_run or all(run.found_all for run in runs)))


class MaskHistory:
    """A pipeline's mask periods, ready to be asked about many jobs."""

    def __init__(self, periods: Sequence[MaskPeriod]) -> None:
        self._periods = periods
        self._changed_in = max((period.until or period.since for period in periods), default=0)
        self._known: dict[tuple[int, ...], LateMasks] = {}

    def since(self, version: int) -> LateMasks | None:
        """Returns the masks that were saved or removed after this version of the pipeline."""
        if version >= self._changed_in:
            return None
        return self._masks(tuple(n for n, each in enumerate(self._periods) if (each.until or each.since) > version))

    def for_pending(self, version: int) -> LateMasks | None:
        """Also returns the masks that were there all along, since they have not run yet."""
        late = tuple(n for n, each in enumerate(self._periods) if each.until is None or each.until > version)
        return self._masks(late) if late else None

    def _masks(self, numbers: tuple[int, ...]) -> LateMasks:
        if numbers not in self._known:
            periods = [self._periods[number] for number in numbers]
            plans = [Plan.of(period.actions, {}) for period in periods]
            fields = {field for plan in plans for mask in plan.chain.masks for field in mask.fields}
            moving = tuple(plan for plan in plans if plan.chain.masks_moved_values)
            self._known[numbers] = LateMasks(tuple(sorted(fields)), moving, any(p.until is None for p in periods))
        return self._known[numbers]


@lru_cache(1000)
def mask_history(periods_json: str) -> MaskHistory:
    return MaskHistory(MASK_PERIODS.validate_json(periods_json))


@lru_cache(1000)
def _mask(fields: tuple[str, ...]) -> Mask:
    return Mask.model_construct(fields=list(fields))  # Together they may exceed one mask's limit.


def _run_without_plugins(plan: Plan, webhook: Webhook, text: str) -> Run:
    """Plug-ins are installed only beside ingest and splitters, and may have been removed since."""
    steps = [(name, step) for name, step in plan.chain.steps if not isinstance(step, Plugin)]
    run = run_steps(steps, Draft(webhook.job_id, text, webhook.context, True), follows_values=True)
    return run._replace(found_all=run.found_all and not plan.chain.has_plugin)
