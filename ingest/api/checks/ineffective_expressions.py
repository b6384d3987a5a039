"""Finds what an expression or a template reads that it can never see."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ingest.receiving.metadata import MetadataPolicy
from shared.actions.base import Step
from shared.actions.enrich import Enrich
from shared.actions.mask import MASKED, Mask
from shared.actions.template import Template
from shared.expressions.references import ROOTS, Comparison, Path, References, header_name


class ExpressionChecker:
    def __init__(self, metadata: MetadataPolicy, masks: Sequence[Mask], batch_type_path: str | None) -> None:
        self._metadata, self._masks, self._batch_type_path = metadata, masks, batch_type_path

    def condition_problems(self, found: References, earlier: Sequence[Step]) -> Iterator[str]:
        """For a filter or a subscriber's `when`."""
        yield from self.problems(found, earlier)
        if self._batch_type_path and ("eventType",) in found.paths:
            field = self._batch_type_path.rpartition(".")[2]
            yield (
                f"reads eventType, which is null if {self._metadata.preset.title} sends several types of event in one "
                f"batch; use a subscriber's eventTypes, or test the events' own field {field}"
            )

    def problems(self, found: References, earlier: Sequence[Step]) -> Iterator[str]:
        """`earlier` has the steps that run before the expression."""
        for path in sorted(found.paths):
            yield from self.path_problems(path)
        for comparison in found.comparisons:
            yield from self._comparison_problems(comparison, earlier)
        for root, *keys in sorted(found.operands):
            name = ".".join([root, *keys])
            if root != "body":
                yield f"calculates with {name}, which is always text; use to_number(), or float in a template"
            elif _is_masked(keys, earlier):
                yield f"calculates with {name}, which a mask has hidden by then"

    def path_problems(self, path: Path) -> Iterator[str]:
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
