"""Finds values that a mask names but would not hide, because a reshape or a template has put them somewhere else."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shared.actions.base import Step
from shared.actions.mask import Mask, mask_of
from shared.actions.mask_fields import ANY_DEPTH, Paths, after, normalize
from shared.actions.template import Template
from shared.expressions.references import ANY_NAME, Flow, Path
from shared.expressions.work_limit import spend

_PATHS_PER_STEP = 20


class Gap(NamedTuple):
    name: str
    """The mask's field, or what the template reads."""
    place: str
    """The field of the result in which the value would go out. It is empty for the whole body."""


def moved_out_of_reach(steps: Sequence[Step], mask: Mask, first_own: int = 0) -> Gap | None:
    """`mask` is one of the steps. For a subscriber, the steps before `first_own` are its pipeline's."""
    position = next(index for index, step in enumerate(steps) if step is mask)
    if not (any(step.flows for step in steps[:position]) and _exposed(mask.paths, steps, position, first_own)):
        return None
    for field in mask.fields:
        if exposed := _exposed(mask_of((field,)).paths, steps, position, first_own):
            return Gap(field, min(".".join(path) for path in exposed))
    return None


def _exposed(named: Paths, steps: Sequence[Step], position: int, first_own: int) -> Paths:
    """Follows the named values of each body before the mask, and returns where they stand unmasked in the last one."""
    exposed, applied = Paths(), list[Mask]()
    # A path that holds at every depth is still in force wherever the value around it is moved to.
    deep = frozenset(path for path in named if path[0] == ANY_DEPTH)
    for index, step in enumerate(steps):
        if isinstance(step, Mask):
            applied.append(step)
        if step.effect != "rebuilds":
            continue
        if isinstance(step, Template):  # The masks after a template also run before it.
            applied += _masks(steps[index : first_own if index < first_own else None])
        # Headers and the query are masked before any action runs, so only a subscriber's masks come too late.
        from_context = [each for each in step.flows if each.source[:1] != ("body",) and index < first_own]
        from_body = [each._replace(source=each.source[1:]) for each in step.flows if each.source[:1] == ("body",)]
        exposed = _moved(exposed, from_body, applied)
        if index < position:
            exposed |= _moved(named, _unless_named_anew(named, from_body), applied, deep)
            exposed |= _moved(named, from_context, _masks(steps[:first_own]), deep)
        applied = []
    return frozenset(path for path in exposed if not _is_hidden(path, applied))


def _unless_named_anew(named: Paths, flows: Sequence[Flow]) -> list[Flow]:
    """After `{order: body}`, the path `order.email` means the new body, and not a field `order` of the old one."""
    rooted = frozenset(path for path in named if path[0] != ANY_DEPTH)
    is_named_anew = any(each.target and _rest(rooted, each.target) for each in flows)
    return [each for each in flows if each.source or not is_named_anew]


def _moved(paths: Paths, flows: Iterable[Flow], applied: Sequence[Mask], ignored: Paths = frozenset()) -> Paths:
    """Returns where the flows take the values at these paths, unless a mask has been applied to them."""
    paths = frozenset(tuple(map(normalize, path)) for path in paths)
    return frozenset(
        (*target, *rest)
        for source, target, _ in (flows if paths else ())
        for rest in _rest(paths, source) - ignored
        if not (_is_hidden((*source, *rest), applied) or (ANY_NAME in source and _all_hidden(paths, applied)))
    )


def _rest(paths: Paths, source: Path) -> Paths:
    """Returns what is left of the paths inside the value at `source`. The empty path stands for the whole value."""
    spend(1 + len(paths) / _PATHS_PER_STEP)
    for index, name in enumerate(source):
        if name != ANY_NAME or () in paths:
            paths = after(paths, name)
            continue
        # Values that have lost their names may be those of any field, and so of one that is masked at every depth.
        deep = {path for path in paths if path[0] == ANY_DEPTH}
        unnamed = {path[2:] for path in deep} if index == len(source) - 1 else set()
        paths = frozenset({path[1:] for path in paths - deep} | deep | unnamed)
    return frozenset([()]) if () in paths else paths


def cut_and_written_again(template: Template, earlier: Sequence[Mask], later: Sequence[Mask]) -> Gap | None:
    """A masked field's value is hidden in the rest of the result too, unless it was cut or calculated with."""
    masks = [*earlier, *later]
    clear = sorted(each for each in template.flows if not _is_hidden(each.source[1:], masks))
    visible = [each for each in clear if not _is_hidden(each.target, later)]
    cut = {each.source for each in set(clear) - set(visible) if not each.is_whole}
    return next((Gap(".".join(source), ".".join(target)) for source, target, _ in visible if source in cut), None)


def _masks(steps: Iterable[Step]) -> list[Mask]:
    return [step for step in steps if isinstance(step, Mask)]


def _is_hidden(path: Path, masks: Iterable[Mask]) -> bool:
    return any(mask.hides(*path) or () in after(mask.paths, ".".join(path)) for mask in masks)


def _all_hidden(paths: Paths, masks: Sequence[Mask]) -> bool:
    return all(_is_hidden(path, masks) for path in paths)
