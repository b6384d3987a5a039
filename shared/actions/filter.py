"""Ends a job unless an expression holds."""

from __future__ import annotations

from shared.actions.base import Draft, Step, Stop
from shared.model.expressions import Expression, holds


class Filter(Step):
    when: Expression

    def apply(self, draft: Draft) -> str | Stop:
        return draft.text if holds(self.when, draft.scope) else Stop("filtered")
