"""The `filter` action, which ends a job unless a condition is true. In an array, it keeps the matching elements."""

from __future__ import annotations

from shared.actions.base import Draft, Step, Stop
from shared.body.spans import keep_elements
from shared.expressions.analysis import references
from shared.expressions.checks import Expression
from shared.expressions.conditions import kept_elements
from shared.expressions.references import References
from shared.model.setting import setting


class Filter(Step):
    """Goes on only if a condition holds."""

    effect = "checks"
    when: Expression = setting("Condition", ..., placeholder="body.status == 'paid'")
    """JMESPath over body, headers, query and eventType. Text goes in 'single quotes', and numbers in `backticks`."""

    @property
    def references(self) -> References:
        return references(self.when)

    def apply(self, draft: Draft) -> str | Stop:
        if not (kept := kept_elements(self.when, draft.scope)):
            return Stop("filtered", f"the condition {self.when} did not hold")
        return keep_elements(draft.text, kept) if isinstance(kept, list) else draft.text
