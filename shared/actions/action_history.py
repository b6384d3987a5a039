"""A pipeline's or a subscriber's earlier actions, which tell what masks were saved after a job was accepted.

A removed mask keeps applying to the jobs from before its removal, so that changing the actions reveals nothing.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from shared.actions.late_masks import LateMasks
from shared.actions.mask import Mask
from shared.actions.plan import Plan
from shared.actions.subscriber_actions import ActionsRun
from shared.model.action import Action
from shared.model.base import Model

JobStage = Literal["pending", "stopped", "split"]


class ActionsVersion(Model):
    version: int
    """The first version of the pipeline that had these actions."""
    actions: list[Action]


_VERSIONS = TypeAdapter(list[ActionsVersion])


class _MovedField(NamedTuple):
    """A field of a mask that comes after a reshape or a plug-in."""

    field: str
    moves: Plan
    """The reshapes and plug-ins before the mask."""
    plan: Plan
    """All actions that change the body before the mask, followed by a mask of this field."""


class _Masks(NamedTuple):
    """The masks of one version."""

    plan: Plan
    moves: Plan
    leading_fields: frozenset[str]
    """The fields of the masks that come before any action that rebuilds the body."""
    moved_fields: frozenset[_MovedField]

    @classmethod
    @lru_cache(1000)  # Many pipelines have the same actions.
    def of(cls, plan: Plan) -> _Masks:
        leading, moved = set[str](), set[_MovedField]()
        changes, moves = list[Action](), list[Action]()
        for action, (_, step) in zip(plan.chain.actions_as_run, plan.chain.steps, strict=True):
            if not isinstance(step, Mask):
                changes += [] if step.effect == "checks" else [action]
                moves += [action] if step.effect == "rebuilds" else []
            elif moves:
                for field in step.fields:
                    mask = Action(type="mask", config={"fields": [field]})
                    moved.add(_MovedField(field, Plan.of(moves, {}), Plan.of([*changes, mask], {})))
            else:
                leading.update(step.fields)
        return cls(plan, Plan.of(moves, {}), frozenset(leading), frozenset(moved))

    @property
    def fields(self) -> frozenset[str]:
        return self.leading_fields | _names(self.moved_fields)


def _names(moved: Iterable[_MovedField]) -> set[str]:
    return {each.field for each in moved}


_NO_MASKS = _Masks.of(Plan.of([], {}))


class ActionHistory:
    __slots__ = ("_late_masks", "_masks", "_runs", "_versions", "has_masks")

    def __init__(self, entries: Sequence[ActionsVersion]) -> None:
        self._versions = [entry.version for entry in entries]
        self._masks = [_Masks.of(Plan.of(entry.actions, {})) for entry in entries]
        self.has_masks = any(each.leading_fields or each.moved_fields for each in self._masks)
        self._late_masks: dict[tuple[int, int, JobStage], LateMasks | None] = {}
        self._runs: dict[tuple[int, int], ActionsRun] = {}

    @property
    def latest_version(self) -> int:
        return self._versions[-1] if self._versions else 0

    @property
    def all_actions(self) -> list[Action]:
        return [action for each in self._masks for action in each.plan.chain.actions]

    def differs_from(self, actions: list[Action]) -> bool:
        return not self._masks or Plan.of(_recorded(actions), {}) != self._masks[-1].plan

    def extended(self, actions: list[Action], version: int, oldest_needed: int | None) -> str:
        """Returns the history's JSON once the pipeline has these actions.

        `oldest_needed` is the version that accepted the oldest stored job. What came before that is dropped.
        """
        entry = ActionsVersion(version=version, actions=_recorded(actions))
        # One more is kept, since jobs are only roughly in the order of their versions.
        start = max(0, self._index(version if oldest_needed is None else oldest_needed) - 1)
        kept = [
            ActionsVersion(version=version, actions=masks.plan.chain.actions)
            for version, masks in zip(self._versions[start:], self._masks[start:], strict=True)
        ]
        return _VERSIONS.dump_json([*kept, entry]).decode()

    def late_masks(self, accepted: int, split: int | None, stage: JobStage = "split") -> LateMasks | None:
        """Returns the masks that a job's stored bodies may not have passed, or None if there are none.

        `accepted` is the pipeline's version at the job's acceptance, and `split` the one whose actions ran, if another.
        """
        if not self.has_masks or (stage == "split" and accepted >= self._versions[-1]):
            return None
        if (key := (self._index(accepted), self._index(split or accepted), stage)) not in self._late_masks:
            self._late_masks[key] = self._find_late_masks(*key)
        return self._late_masks[key]

    def subscriber_run(
        self, accepted: int, actions_version: int | None, input_hash: str | None, body_hash: str | None
    ) -> ActionsRun:
        """For a subscriber's history. `actions_version` names the actions that ran for the job, if any did."""
        key = self._index(accepted), self._index(actions_version or 0)
        if key not in self._runs:
            since = self._masks[max(key[0], 0) :]
            ran = self._masks[key[1]] if key[1] >= 0 else None
            # A subscriber's masks are applied to the headers when its actions run, and not by ingest.
            masks = self._late_among(since, *[ran or _NO_MASKS] * 3, is_split=True, is_own_known=True)
            fields = tuple(sorted({field for each in since for field in each.fields}))
            self._runs[key] = ActionsRun(ran and ran.plan, None, None, masks, fields)
        return self._runs[key]._replace(input_hash=input_hash, body_hash=body_hash)

    def _index(self, version: int) -> int:
        """Returns -1 for a job from before the history began, as those of the first release are."""
        return bisect_right(self._versions, version) - 1

    def _find_late_masks(self, accepted_index: int, split_index: int, stage: JobStage) -> LateMasks | None:
        since = self._masks[max(accepted_index, 0) :]
        at_ingest = self._masks[accepted_index] if accepted_index >= 0 else _NO_MASKS
        applied = self._masks[split_index] if split_index >= 0 and stage != "pending" else _NO_MASKS
        own = applied if split_index >= 0 else self._masks[0]
        return self._late_among(
            since, at_ingest, applied, own, is_split=stage == "split", is_own_known=split_index >= 0
        )

    def _late_among(
        self,
        since: list[_Masks],
        at_ingest: _Masks,
        applied: _Masks,
        own: _Masks,
        *,
        is_split: bool,
        is_own_known: bool,
    ) -> LateMasks | None:
        # A mask has done all of its work if ingest applied it to the headers, and the job's actions to the body.
        done = applied.leading_fields & at_ingest.leading_fields if is_split else frozenset()
        leading = {field for each in since for field in each.leading_fields} - done
        moved = {field for each in since for field in each.moved_fields} - applied.moved_fields
        if not (fields := leading | _names(moved) | (_names(applied.moved_fields) - at_ingest.fields)):
            return None
        foreign = [each for each in moved if each.moves != own.moves]
        return LateMasks(
            fields=tuple(sorted(fields)),
            payload_fields=tuple(sorted(leading | (_names(foreign) - _names(own.moved_fields)))),
            result_fields=tuple(sorted((fields - own.leading_fields) | _names(moved))),
            moving_plans=tuple(each.plan for each in moved),
            foreign_plans=tuple(each.plan for each in foreign),
            own_plan=own.plan,
            is_own_plan_known=is_own_known,
            in_force=not fields.isdisjoint(self._masks[-1].fields),
        )


def _recorded(actions: list[Action]) -> list[Action]:
    """Leaves out `validate`, which changes no body, and whose schema may be large."""
    return [each for each in actions if each.type != "validate"]


@lru_cache(1000)
def read_history(stored: str) -> ActionHistory:
    """Raises ValidationError."""
    return ActionHistory(_VERSIONS.validate_json(stored, extra="ignore"))
