"""The actions that a pipeline has had, from which follows which masks came too late for a job.

A removed mask keeps applying to the jobs from before its removal, so that changing the actions reveals nothing.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from shared.actions.late_masks import LateMasks
from shared.actions.mask import Mask
from shared.actions.plan import Plan
from shared.model.base import Model
from shared.model.pipeline import Action

JobStage = Literal["pending", "stopped", "split"]


class ActionsVersion(Model):
    version: int
    """The first version of the pipeline that had these actions."""
    actions: list[Action]


_VERSIONS = TypeAdapter(list[ActionsVersion])


class _Masks(NamedTuple):
    """The masks of one version."""

    plan: Plan
    fields: frozenset[str]
    """Of the masks that come before any reshape or plug-in."""
    moved_fields: dict[str, tuple[Action, ...]]
    """Of the later masks, each with the actions that change the body before it."""

    @classmethod
    def of(cls, actions: list[Action]) -> _Masks:
        plan, fields, moved_fields = Plan.of(actions, {}), set[str](), dict[str, tuple[Action, ...]]()
        before: list[Action] = []
        has_moved = False
        for action, (_, step) in zip(actions, plan.chain.steps, strict=True):
            if not isinstance(step, Mask):
                before += [] if step.effect == "checks" else [action]
                has_moved |= step.effect == "rebuilds"
            elif has_moved:
                moved_fields |= dict.fromkeys(step.fields, tuple(before))
            else:
                fields.update(step.fields)
        return cls(plan, frozenset(fields), moved_fields)


_NO_MASKS = _Masks(Plan.of([], {}), frozenset(), {})


class ActionHistory:
    def __init__(self, entries: Sequence[ActionsVersion]) -> None:
        self._entries = entries
        self._versions = [entry.version for entry in entries]
        self._masks = [_Masks.of(entry.actions) for entry in entries]
        self.has_masks = any(each.fields or each.moved_fields for each in self._masks)
        self._late_masks = cache(self._find_late_masks)

    @property
    def latest_version(self) -> int:
        return self._versions[-1] if self._versions else 0

    def differs_from(self, actions: list[Action]) -> bool:
        return not self._masks or Plan.of(_recorded(actions), {}) != self._masks[-1].plan

    def extended(self, actions: list[Action], version: int, oldest_needed: int | None) -> str:
        """Returns the history's JSON once the pipeline has these actions.

        `oldest_needed` is the version that accepted the oldest stored job. What came before that is dropped.
        """
        entry = ActionsVersion(version=version, actions=_recorded(actions))
        # One more is kept, since jobs are only roughly in the order of their versions.
        start = max(0, self._index(version if oldest_needed is None else oldest_needed) - 1)
        return _VERSIONS.dump_json([*self._entries[start:], entry]).decode()

    def late_masks(self, accepted: int, split: int | None, stage: JobStage = "split") -> LateMasks | None:
        """Returns the masks that a job's stored bodies may not have passed, or None if there are none.

        `accepted` is the pipeline's version at the job's acceptance, and `split` the one whose actions ran, if another.
        """
        if not self.has_masks or (stage == "split" and accepted >= self._versions[-1]):
            return None
        return self._late_masks(self._index(accepted), self._index(split or accepted), stage)

    def _index(self, version: int) -> int:
        """Returns -1 for a job from before the history began, as those of the first release are."""
        return bisect_right(self._versions, version) - 1

    def _find_late_masks(self, accepted: int, split: int, stage: JobStage) -> LateMasks | None:
        since = self._masks[max(accepted, 0) :]
        own = self._masks[split] if split >= 0 and stage != "pending" else _NO_MASKS
        at_ingest = self._masks[accepted] if accepted >= 0 else _NO_MASKS
        moved = {field: before for each in since for field, before in each.moved_fields.items()}
        moved = {field: before for field, before in moved.items() if field not in own.moved_fields}
        plain = frozenset[str]().union(*(each.fields for each in since))
        # A mask has done all of its work if ingest applied it to the headers, and the job's actions to the body.
        done = own.fields & at_ingest.fields if stage == "split" else frozenset()
        fields = (plain - done) | moved.keys() | (own.moved_fields.keys() - at_ingest.moved_fields.keys())
        if not fields:
            return None
        presumed = own if split >= 0 else self._masks[0]
        latest = self._masks[-1]
        return LateMasks(
            fields=tuple(sorted(fields)),
            result_fields=tuple(sorted((fields - presumed.fields) | moved.keys())),
            moving_plans=tuple(
                Plan.of([*before, Action(type="mask", config={"fields": [field]})], {})
                for field, before in moved.items()
            ),
            own_plan=presumed.plan,
            in_force=not fields.isdisjoint({*latest.fields, *latest.moved_fields}),
        )


def _recorded(actions: list[Action]) -> list[Action]:
    """A validation changes no body, and its schema may be large."""
    return [each for each in actions if each.type != "validate"]


@lru_cache(1000)
def read_history(stored: str) -> ActionHistory:
    """Raises ValidationError."""
    return ActionHistory(_VERSIONS.validate_json(stored, extra="ignore"))
