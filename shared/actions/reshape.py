"""The `reshape` action, which builds a new body from an expression."""

from __future__ import annotations

from functools import cached_property

from shared.actions.base import Draft, Step, Stop
from shared.body.values import dump
from shared.expressions.analysis import references
from shared.expressions.checks import Expression
from shared.expressions.evaluation import evaluate
from shared.expressions.flows import flows_of
from shared.expressions.references import Flow, References
from shared.model.setting import setting


class Reshape(Step):
    """Builds a new body."""

    effect = "rebuilds"
    expression: Expression = setting("Expression", ..., placeholder="{id: body.id, text: body.message}")
    """JMESPath over body, headers, query and eventType. Its value becomes the body."""

    @property
    def references(self) -> References:
        return references(self.expression)

    @cached_property
    def flows(self) -> set[Flow]:
        return flows_of(self.expression)

    def apply(self, draft: Draft) -> str | Stop:
        body = evaluate(self.expression, draft.scope)
        if body is None:
            return Stop("failed", "the expression gave null, so there is nothing to send")
        return draft.text if body is draft.scope["body"] else dump(body)
