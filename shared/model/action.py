"""An action, as a pipeline or a subscriber declares it."""

from __future__ import annotations

from typing import Any

from shared.model.base import Model

MAX_ACTIONS = 50


class Action(Model):
    type: str
    """validate, mask, transform, enrich, filter, reshape, template, or a plug-in's name."""
    config: dict[str, Any] = {}
    """The settings of that type of action."""

    def __eq__(self, other: object) -> bool:
        """Compares as JSON, since Python takes 1, 1.0 and true in a config for equal."""
        return isinstance(other, Action) and self.model_dump_json() == other.model_dump_json()

    def __hash__(self) -> int:
        return hash(self.model_dump_json())
